package console

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// LinkLife is how long a link can be used.
	LinkLife    = 15 * time.Minute
	sessionLife = 12 * time.Hour

	ticketHead = 8 + 8 // the time of its making, and a nonce
	ticketSize = ticketHead + 16
)

// Link returns an address that signs in once to the console at base. It holds a ticket
// and no token, so a log or a history gives away nothing that lasts. In a cluster, each gateway takes it once.
func Link(key *token.Key, base string, now time.Time) string {
	head := binary.BigEndian.AppendUint64(nil, uint64(now.UnixMilli()))
	head = append(head, make([]byte, 8)...)
	rand.Read(head[8:])
	return base + "/#ticket=" + base64.RawURLEncoding.EncodeToString(signed(key, head))
}

func signed(key *token.Key, head []byte) []byte {
	mac := hmac.New(sha256.New, key.Derive("console tickets"))
	mac.Write(head)
	return mac.Sum(head[:ticketHead:ticketHead])[:ticketSize]
}

// tickets knows which have been used. It refuses those from before its own start, of which it cannot know.
type tickets struct {
	key   *token.Key
	since time.Time

	mu   sync.Mutex
	used map[string]time.Time
}

// redeem returns when the ticket was made.
func (t *tickets) redeem(now time.Time, text string) (made time.Time, _ error) {
	ticket, err := base64.RawURLEncoding.DecodeString(text)
	signs := func(key *token.Key) bool { return hmac.Equal(ticket, signed(key, ticket[:ticketHead])) }
	if err != nil || len(ticket) != ticketSize || !slices.ContainsFunc(t.key.All(), signs) {
		return made, unauthorized("the link is cut short, or from another cluster; `mooring console` prints a new one")
	}
	made = time.UnixMilli(int64(binary.BigEndian.Uint64(ticket)))
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.used, func(_ string, made time.Time) bool { return now.Sub(made) > LinkLife })
	if _, used := t.used[string(ticket)]; used || now.Sub(made) > LinkLife || made.UnixMilli() < t.since.UnixMilli() {
		return made, unauthorized("the link has been used, or is too old; `mooring console` prints a new one")
	}
	t.used[string(ticket)] = made
	return made, nil
}

func unauthorized(format string, args ...any) error {
	return refuse(http.StatusUnauthorized, "refused", format, args...)
}

// admin returns the claims of the request's token, if those are an admin's.
func (c *Console) admin(r *http.Request) (*wire.Claims, error) {
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, unauthorized("there is no token; send the header \"Authorization: Bearer TOKEN\", with one from `mooring token NAME --admin`")
	}
	t, err := c.options.CheckToken(text)
	if err != nil {
		return nil, unauthorized("%v", err)
	}
	if !t.Claims.Admin {
		return nil, refuse(http.StatusForbidden, "forbidden", "the token of %q is not an admin's; issue one with --admin", t.Claims.Name)
	}
	return t.Claims, nil
}

func (c *Console) forAdmins(answer endpoint) endpoint {
	return func(r *call) (any, error) {
		claims, err := c.admin(r.Request)
		if err != nil {
			return nil, err
		}
		select {
		case c.calls <- struct{}{}:
			defer func() { <-c.calls }()
		default:
			return nil, refuse(http.StatusTooManyRequests, "busy", "%d calls are in progress; try again when some have ended", maxCalls)
		}
		r.admin = claims.Name
		return answer(r)
	}
}

// signIn trades a ticket or an admin token for a token that soon expires, so that no browser has to keep a lasting one.
func (c *Console) signIn(r *call) (any, error) {
	var given struct {
		Ticket string `json:"ticket"`
	}
	if err := r.decode(&given, maxOrder); err != nil {
		return nil, err
	}
	now := time.Now()
	claims := &wire.Claims{Name: ownName, Admin: true, Temporary: true, Expires: now.Add(sessionLife).UnixMilli()}
	var issued time.Time
	if given.Ticket != "" {
		var err error
		if issued, err = c.tickets.redeem(now, given.Ticket); err != nil { // so a revocation since then covers it
			return nil, err
		}
	} else {
		shown, err := c.admin(r.Request)
		if err != nil {
			return nil, err
		}
		// With the same name and time of issue, whatever ends the one token ends the other.
		claims.Name, issued = shown.Name, time.UnixMilli(shown.Issued)
		if shown.Expires != 0 {
			claims.Expires = min(claims.Expires, shown.Expires)
		}
	}
	t, err := c.options.Key.Issue(claims, issued)
	if err != nil {
		return nil, err
	}
	c.log.Info("signed in to the console", "admin", claims.Name, "from", r.RemoteAddr)
	return object{"token": t.Text(), "name": claims.Name, "expires": time.UnixMilli(claims.Expires).UTC()}, nil
}
