package admin

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// maxPeersChecked limits the peers in one request of type "peers".
const maxPeersChecked = 128

// revoke refuses a name's tokens from now on. Each gateway's Monitor closes the name's connections,
// login servers hear of it in their receipts, and Agents ask about their peers.
func (s Service) revoke(c call) *wire.Failure {
	r := new(wire.Revocation)
	if failure := cmp.Or(c.needAdmin(), c.decode(r)); failure != nil {
		return failure
	}
	if err := s.checkRevocation(r); err != nil {
		return wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	return c.askMesh(func() (proto.Message, *wire.Failure) {
		if failure := s.revokeUntil(r.Name, r.Time); failure != nil {
			return nil, failure
		}
		s.Logger.Info("revoked a name's tokens", "name", r.Name, "admin", c.Client.Name())
		c.Audit("revoked", r.Name, "")
		return r, nil
	})
}

// revokeUntil stores the revocation of a name's tokens that were issued up to a time, in Unix milliseconds.
func (s Service) revokeUntil(holder string, until int64) *wire.Failure {
	auth := s.Broker.Auth()
	if !auth.Revoked.HasCapacity(holder) {
		return wire.Fail(wire.Code_CODE_INVALID, "%d names are revoked, which is the limit; to shut out more, replace the cluster key", revocation.MaxNames)
	}
	if err := auth.Revoke(&wire.Revocation{Name: holder, Time: until}); err != nil {
		return wire.Fail(wire.Code_CODE_BUSY, "the revocation may not have been stored (%v); try again", err)
	}
	return nil
}

func (s Service) checkRevocation(r *wire.Revocation) error {
	auth := s.Broker.Auth()
	now := time.Now()
	switch {
	case name.IsTemporary(r.Name) && name.KindOf(r.Name) == name.Agent:
		return fmt.Errorf("%q is one instance of a shared token; revoke %q, which ends them all", r.Name, name.Base(r.Name))
	case auth.IsDevice(r.Name):
		return fmt.Errorf("%q is a device, which has no token; take its id out of its listener's allow, in the setting devices, "+
			"or remove it from the registry with `mooring fleet remove`", r.Name)
	case strings.HasPrefix(r.Name, name.ServerPrefix) && r.Name != name.Console:
		return fmt.Errorf("%q makes its tokens from the cluster key; to shut it out, replace the key", r.Name)
	case now.Sub(time.UnixMilli(r.Time)).Abs() > noise.MaxSkew:
		return fmt.Errorf("this machine's clock is over %v from the gateway's, which says %s; set the clocks",
			noise.MaxSkew, now.UTC().Format(time.RFC3339))
	}
	return name.Check(r.Name)
}

func (s Service) listRevocations(c call) *wire.Failure {
	after := new(wire.RevocationCursor)
	if failure := cmp.Or(c.needAdmin(), c.decode(after)); failure != nil {
		return failure
	}
	return c.reply(s.Broker.Auth().Revoked.Page(after))
}

// checkPeers tells an Agent which of its peers have been revoked, so that it can hang up on them.
// A direct connection passes no server, and the revoked side cannot be trusted to end it.
func (s Service) checkPeers(c call) *wire.Failure {
	asked := new(wire.Standings)
	if failure := c.decode(asked); failure != nil {
		return failure
	}
	if len(asked.Peers) > maxPeersChecked {
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "%d peers, limit %d; ask in several requests", len(asked.Peers), maxPeersChecked)
	}
	auth := s.Broker.Auth()
	for i, peer := range asked.Peers {
		tokenName := name.Base(peer.Name)
		if claims := auth.Key.CheckVoucher(peer.Voucher, peer.Fingerprint); claims != nil && claims.Name == tokenName {
			peer.Issued = claims.Issued
		}
		revoked := token.Sees(c.Client.Claims(), tokenName) && auth.Revoked.Check(tokenName, peer.Issued) != nil
		asked.Peers[i] = &wire.Standing{Issued: peer.Issued, Revoked: revoked}
	}
	return c.reply(asked)
}

// renew issues a new token with the claims that the connection has proved. The claims in the request only
// say which secret the Agent has by now, since the new token is encrypted with that. The Agent is told when
// to ask, so the gateway needs no timer for it, and keeps no secret.
func (s Service) renew(c call) *wire.Failure {
	key := s.Broker.Auth().Key
	claims := c.Client.Claims()
	now := time.Now()
	asked := new(wire.RenewalQuery)
	if failure := cmp.Or(c.Client.CheckToken(now), c.decode(asked)); failure != nil {
		return failure
	}
	held, failure := s.openHeld(c, asked.Claims)
	if failure != nil {
		return failure
	}
	renewed, err := key.Renew(claims, now)
	if err != nil {
		return wire.Fail(wire.Code_CODE_HANDLER, "%v", err)
	}
	sealed, err := held.Seal(renewed)
	if err != nil {
		return wire.Fail(wire.Code_CODE_HANDLER, "%v", err)
	}
	c.Client.ExtendToken(renewed.Claims.Expires)
	return c.reply(&wire.Renewal{Sealed: sealed, RenewIn: key.RenewIn(renewed.Claims, now)})
}

// tokenSaved notes that an Agent has saved its renewed token, so that an operator can tell when an old cluster key is no longer needed.
func (s Service) tokenSaved(c call) *wire.Failure {
	saved := new(wire.Saved)
	if failure := c.decode(saved); failure != nil {
		return failure
	}
	s.Broker.Mesh().KeySaved(time.Now(), c.Client.Name(), saved.KeyId)
	return c.reply(saved)
}
