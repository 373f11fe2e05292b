// Package auth decides who may connect to a gateway. Its [Authenticator] checks credentials for
// every front end, and gives back the claims that the broker then checks each action against.
//
// The packages below this one are shared with the UDP tiers and the Agent:
//
//   - token issues and parses tokens, and holds the cluster key and the grants.
//   - revocation is the list of names whose tokens no longer count.
//   - noise encrypts and signs the datagrams of login sessions.
package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// StoreTimeout is how long the store of revocations may take. In a cluster that must cover a leader election.
	StoreTimeout = 25 * time.Second
	// reloadInterval is how soon a gateway learns of a revocation that another has recorded.
	reloadInterval = time.Second
)

// ErrWrongSecret refuses a token whose public part is good, and whose secret is not.
var ErrWrongSecret = refusal("the token's secret is wrong; copy the whole token again, or issue a new one")

func refusal(cause any) *wire.Failure { return wire.Fail(wire.Code_CODE_REFUSED, "%v", cause) }

// An Authenticator checks tokens against the cluster key and the revocations. It is safe for concurrent use.
type Authenticator struct {
	Key     *token.Key
	Revoked revocation.List
	// OnRefusal is told when a token with a known name is refused, so that `mooring who` can show why.
	OnRefusal func(name, reason string)

	store    revocation.Store
	reserved []string // prefixes of device names
}

// New loads the revocations first, so that no client can connect before they are known.
func New(ctx context.Context, key *token.Key, store revocation.Store) (*Authenticator, error) {
	a := &Authenticator{Key: key, store: store, OnRefusal: func(string, string) {}}
	return a, store.Load(ctx, &a.Revoked)
}

// Follow loads the revocations that other gateways record, until ctx ends.
func (a *Authenticator) Follow(ctx context.Context, log *slog.Logger) {
	for await.Sleep(ctx, reloadInterval) {
		try, cancel := context.WithTimeout(ctx, StoreTimeout)
		if err := a.store.Load(try, &a.Revoked); err != nil && ctx.Err() == nil {
			log.Warn("cannot learn of new revocations", "cause", err)
		}
		cancel()
	}
}

// Revoke stores a revocation and applies it. The broker's Monitor then closes the name's connections.
func (a *Authenticator) Revoke(r *wire.Revocation) error {
	ctx, cancel := context.WithTimeout(context.Background(), StoreTimeout)
	defer cancel()
	if err := a.store.Record(ctx, r); err != nil {
		return err
	}
	a.Revoked.Merge(r)
	return nil
}

// ReserveForDevices refuses all tokens whose names have this prefix. Call it before any client connects.
func (a *Authenticator) ReserveForDevices(prefix string) { a.reserved = append(a.reserved, prefix) }

// IsDevice reports whether a name is reserved for devices, which log in by their own protocols and have no token.
func (a *Authenticator) IsDevice(name string) bool {
	return slices.ContainsFunc(a.reserved, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// CheckToken checks a whole token, secret included, as a client gives it for a password.
func (a *Authenticator) CheckToken(password string) (*token.Token, *wire.Failure) {
	given, err := token.Parse(password)
	if err != nil {
		return nil, refusal(err)
	}
	genuine, err := a.Key.Open(given.Public)
	if err != nil {
		return nil, refusal(err)
	}
	failure := ErrWrongSecret
	if hmac.Equal(given.Secret, genuine.Secret) {
		failure = a.CheckProved(genuine.Claims)
	}
	if failure == nil && genuine.Claims.Enrolment != nil { // Only an Agent can enrol.
		failure = refusal(token.ErrOnlyEnrols.Text)
	}
	if failure != nil {
		a.OnRefusal(genuine.Claims.Name, failure.Text)
		return nil, failure
	}
	return given, nil
}

// CheckProved says why a token is refused although the client has proved that it holds the secret, if so.
func (a *Authenticator) CheckProved(claims *wire.Claims) *wire.Failure {
	if failure := a.CheckStillValid(claims, claims.Expires, time.Now()); failure != nil || !a.IsDevice(claims.Name) {
		return failure
	}
	return refusal(fmt.Sprintf("the name %q belongs to a device protocol; issue a token whose name starts otherwise", claims.Name))
}

// CheckStillValid says whether a token has expired or been revoked. A renewal may have moved its expiry.
func (a *Authenticator) CheckStillValid(claims *wire.Claims, expires int64, now time.Time) *wire.Failure {
	if err := cmp.Or(token.CheckExpiry(expires, now), a.Revoked.Check(claims.Name, claims.Issued)); err != nil {
		return refusal(err)
	}
	return nil
}
