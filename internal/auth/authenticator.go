// Package auth decides who may connect to a gateway. Its [Authenticator] checks credentials for
// every front end, and gives back the claims that the broker then checks each action against.
// A credential is a token, a name with a generated password, or a client certificate.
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
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/name"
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

// An Authenticator checks credentials against the cluster key, the registry and the revocations. It is safe for concurrent use.
type Authenticator struct {
	Key     *token.Key
	Revoked revocation.List
	// Set Registry and Certificates before any client connects.
	Registry     Registry
	Certificates CertificatePolicy
	// OnRefusal is told when a credential that has a name is refused, so that `mooring who` can show why.
	OnRefusal func(name, reason string)

	store    revocation.Store
	reserved []string      // prefixes of device names
	lookUps  chan struct{} // holds a value for each password that is being looked up
}

// New loads the revocations first, so that no client can connect before they are known.
func New(ctx context.Context, key *token.Key, store revocation.Store) (*Authenticator, error) {
	a := &Authenticator{Key: key, store: store, lookUps: make(chan struct{}, maxLookUps), OnRefusal: func(string, string) {}}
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

// ReserveForDevices refuses all credentials whose names have this prefix. Call it before any client connects.
func (a *Authenticator) ReserveForDevices(prefix string) { a.reserved = append(a.reserved, prefix) }

// IsDevice reports whether a name is reserved for devices, which log in by their own protocols and have no token.
func (a *Authenticator) IsDevice(name string) bool {
	return slices.ContainsFunc(a.reserved, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// checkHolder says why a name cannot have a password or a certificate, if so.
func (a *Authenticator) checkHolder(terminal string) error {
	if _, reserved := name.Reserved(terminal); reserved || a.IsDevice(terminal) {
		return fmt.Errorf("%.140q belongs to a server or a device protocol; choose a name that starts otherwise", terminal)
	}
	return name.Check(terminal)
}

// CheckToken checks a whole token, secret included. It takes no other kind of credential.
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
		return nil, a.refuse(genuine.Claims.Name, failure)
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

// CheckStillValid says whether a credential has expired or been revoked. A renewal may have moved a token's expiry.
func (a *Authenticator) CheckStillValid(claims *wire.Claims, expires int64, now time.Time) *wire.Failure {
	err := cmp.Or(token.CheckExpiry(expires, now), a.Revoked.Check(claims.Name, claims.Issued))
	switch {
	case err == nil:
		return nil
	case claims.KeyId != 0: // Only a token is made with a cluster key.
		return refusal(err)
	case errors.Is(err, token.ErrExpired):
		return refusal(fmt.Sprintf("the password or certificate has expired: it was allowed until %s; issue a new one",
			time.UnixMilli(expires).UTC().Format(time.RFC3339)))
	}
	return refusal("the password or certificate has been revoked; issue a new password, or a certificate whose validity starts after the revocation")
}
