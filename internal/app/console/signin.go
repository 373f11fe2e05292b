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
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// LinkLifetime is how long a sign-in link stays valid.
	LinkLifetime = 15 * time.Minute
	sessionLife  = 12 * time.Hour

	// A ticket is a header, which is its time of creation and a nonce, followed by a truncated HMAC of the header.
	ticketHeaderSize = 8 + 8
	ticketSize       = ticketHeaderSize + 16
)

// Link returns a URL that signs in once to the console at base. The URL holds a ticket instead of a token, so a log or
// a browser's history reveals nothing that lasts. In a cluster, each gateway accepts the ticket once.
func Link(key *token.Key, base string, now time.Time) string {
	head := make([]byte, ticketHeaderSize)
	binary.BigEndian.PutUint64(head, uint64(now.UnixMilli()))
	rand.Read(head[8:])
	return base + "/#ticket=" + base64.RawURLEncoding.EncodeToString(signTicket(key, head))
}

// signTicket returns the ticket for a header.
func signTicket(key *token.Key, head []byte) []byte {
	mac := hmac.New(sha256.New, key.Derive("console tickets"))
	mac.Write(head)
	return mac.Sum(head[:ticketHeaderSize:ticketHeaderSize])[:ticketSize]
}

// A ticketChecker accepts each ticket once. It remembers used tickets only in memory, so it refuses all
// that were made before it started.
type ticketChecker struct {
	key   *token.Key
	since time.Time

	mu   sync.Mutex
	used map[string]time.Time // when each was made
}

// redeem checks a ticket, marks it as used, and returns when it was made.
func (t *ticketChecker) redeem(now time.Time, text string) (made time.Time, _ error) {
	ticket, err := base64.RawURLEncoding.DecodeString(text)
	signs := func(key *token.Key) bool { return hmac.Equal(ticket, signTicket(key, ticket[:ticketHeaderSize])) }
	if err != nil || len(ticket) != ticketSize || !slices.ContainsFunc(t.key.All(), signs) {
		return made, unauthorized("the link is cut short, or from another cluster; `mooring console` prints a new one")
	}
	made = time.UnixMilli(int64(binary.BigEndian.Uint64(ticket)))
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.used, func(_ string, made time.Time) bool { return now.Sub(made) > LinkLifetime })
	_, used := t.used[string(ticket)]
	tooOld := now.Sub(made) > LinkLifetime || made.UnixMilli() < t.since.UnixMilli()
	if used || tooOld {
		return made, unauthorized("the link has been used, or is too old; `mooring console` prints a new one")
	}
	t.used[string(ticket)] = made
	return made, nil
}

func unauthorized(format string, args ...any) error {
	return newAPIError(http.StatusUnauthorized, "refused", format, args...)
}

// adminClaims returns the claims of the request's bearer token, or an error if that is not a valid admin token.
func (c *Console) adminClaims(r *apiRequest) (*wire.Claims, error) {
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, unauthorized("there is no token; send the header \"Authorization: Bearer TOKEN\", " +
			"with one from `mooring token NAME --admin`")
	}
	t, failure := c.options.CheckToken(text)
	if failure != nil {
		return nil, unauthorized("%v", failure)
	}
	if !t.Claims.Admin {
		return nil, newAPIError(http.StatusForbidden, "forbidden",
			"the token of %q is not an admin's; issue one with --admin", t.Claims.Name)
	}
	return t.Claims, nil
}

// forAdmins wraps a handler so that it needs an admin token, and counts against maxCalls.
func (c *Console) forAdmins(handler apiHandler) apiHandler {
	return func(r *apiRequest) (any, error) {
		claims, err := c.adminClaims(r)
		if err != nil {
			return nil, err
		}
		select {
		case c.calls <- struct{}{}:
			defer func() { <-c.calls }()
		default:
			return nil, newAPIError(http.StatusTooManyRequests, "busy",
				"%d calls are in progress; try again when some have ended", maxCalls)
		}
		r.admin = claims.Name
		return handler(r)
	}
}

// signIn exchanges a ticket or an admin token for a short-lived token, so that no browser has to store a long-lived one.
func (c *Console) signIn(r *apiRequest) (any, error) {
	var given struct {
		Ticket string `json:"ticket"`
	}
	if err := r.decode(&given, maxRequestBody); err != nil {
		return nil, err
	}
	now := time.Now()
	claims := &wire.Claims{Name: name.Console, Admin: true, Temporary: true, Expires: now.Add(sessionLife).UnixMilli()}
	var issued time.Time
	if given.Ticket != "" {
		var err error
		// The token counts as issued when the ticket was made, so that any revocation since then covers it.
		issued, err = c.tickets.redeem(now, given.Ticket)
		if err != nil {
			return nil, err
		}
	} else {
		presented, err := c.adminClaims(r)
		if err != nil {
			return nil, err
		}
		// The new token has the same name and time of issue, so a revocation of the old one covers it too.
		claims.Name = presented.Name
		issued = time.UnixMilli(presented.Issued)
		if presented.Expires != 0 {
			claims.Expires = min(claims.Expires, presented.Expires)
		}
	}
	t, err := c.options.Key.Issue(claims, issued)
	if err != nil {
		return nil, err
	}
	c.options.Logger.Info("signed in to the console", "admin", claims.Name, "from", r.RemoteAddr)
	return object{"token": t.Text(), "name": claims.Name, "expires": time.UnixMilli(claims.Expires).UTC()}, nil
}
