package console

import (
	"context"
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
	// checkEvery is how often a long call checks that it may go on.
	checkEvery = time.Second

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

// callerClaims returns the claims of a request's bearer token, or an error if that is not a valid token of an admin or with a role.
func (c *Console) callerClaims(header http.Header) (*wire.Claims, error) {
	scheme, text, _ := strings.Cut(header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, unauthorized("there is no token; send the header \"Authorization: Bearer TOKEN\", " +
			"with one from `mooring token NAME --admin` or `mooring token NAME --role viewer`")
	}
	t, failure := c.options.CheckToken(text)
	if failure != nil {
		return nil, unauthorized("%v", failure)
	}
	if !token.MayView(t.Claims) {
		return nil, newAPIError(http.StatusForbidden, "forbidden",
			"the token of %q is not an admin's, an operator's or a viewer's; issue one with --admin or --role", t.Claims.Name)
	}
	return t.Claims, nil
}

// whileSignedIn returns a context for a long call. It ends once the caller's token has expired or been revoked, with that as its cause.
func (c *Console) whileSignedIn(r *apiRequest) (_ context.Context, stop func()) {
	header := r.Header
	ctx, cancel := context.WithCancelCause(r.Context())
	var checker sync.WaitGroup
	checker.Go(func() {
		for ticks := time.Tick(checkEvery); ; {
			select {
			case <-ticks:
				if _, err := c.callerClaims(header); err != nil {
					cancel(err)
					return
				}
			case <-ctx.Done():
				return
			}
		}
	})
	return ctx, func() {
		cancel(nil)
		checker.Wait()
	}
}

// A signInRequest is the JSON body of the route session.
type signInRequest struct {
	Ticket string `json:"ticket"`
}

// signIn exchanges a ticket or a token for a short-lived token, so that no browser has to store a long-lived one.
// A ticket signs in as an admin. A token keeps its role and its scope.
func (c *Console) signIn(r *apiRequest, given *signInRequest) (any, error) {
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
		presented, err := c.callerClaims(r.Header)
		if err != nil {
			return nil, err
		}
		// The new token has the same name and time of issue, so a revocation of the old one covers it too.
		claims.Name = presented.Name
		claims.Admin = presented.Admin
		claims.Role = presented.Role
		claims.Scope = presented.Scope
		claims.OnBehalfOf = presented.OnBehalfOf
		issued = time.UnixMilli(presented.Issued)
		if presented.Expires != 0 {
			claims.Expires = min(claims.Expires, presented.Expires)
		}
	}
	t, err := c.options.Key.Issue(claims, issued)
	if err != nil {
		return nil, err
	}
	c.options.Logger.Info("signed in to the console", "admin", claims.Name, "role", token.RoleName(claims), "from", r.RemoteAddr)
	return object{
		"token": t.Text(), "name": claims.Name, "expires": time.UnixMilli(claims.Expires).UTC(),
		"role": token.RoleName(claims), "scope": append([]string{}, claims.Scope...),
	}, nil
}
