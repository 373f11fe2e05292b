package broker

import (
	"cmp"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// The Welcome tells an Agent when to ask for a new token, so a link needs no timer and keeps no secret.

// answerRenew renews the claims that the link has proved. Those in the request only say which secret its Agent has by now.
func (g *Broker) answerRenew(r *request, body []byte) *wire.Failure {
	var asked wire.RenewalQuery
	l, key, now := r.caller, g.options.Key, time.Now()
	if failure := cmp.Or(l.checkStanding(now), unpack(body, &asked)); failure != nil {
		return failure
	}
	held, err := key.Open(asked.Claims)
	if err != nil || held.Claims.Name != l.claims.Name || held.Claims.Issued != l.claims.Issued {
		return wire.Fail(wire.Code_CODE_INVALID, "a link renews only its own token; send that token's claims")
	}
	renewed, err := key.Renew(l.claims, now)
	if err != nil {
		return wire.Fail(wire.Code_CODE_HANDLER, "%v", err)
	}
	sealed, err := held.Seal(renewed)
	if err != nil {
		return wire.Fail(wire.Code_CODE_HANDLER, "%v", err)
	}
	l.expires.Store(renewed.Claims.Expires)
	r.succeed(&wire.Renewal{Sealed: sealed, RenewIn: key.RenewIn(renewed.Claims, now)})
	return nil
}

func (g *Broker) answerSaved(r *request, body []byte) *wire.Failure {
	saved := new(wire.Saved)
	failure := unpack(body, saved)
	if failure == nil {
		g.roll.KeySaved(time.Now(), r.caller.name, saved.KeyId)
		r.succeed(saved)
	}
	return failure
}
