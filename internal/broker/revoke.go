package broker

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// The doors ask the list of revocations, and the Monitor asks it for every link. Login
// servers get it with their receipts, and Agents ask about their peers.

const (
	// ledgerPatience is how long a cluster's ledger may take, which is more than an election does.
	ledgerPatience = 25 * time.Second
	followEvery    = time.Second
	maxStandings   = 128 // in one question
)

// loadRevocations is part of New, so that no door opens before the list is known.
func (g *Broker) loadRevocations() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*ledgerPatience)
	defer cancel()
	g.ledger = (queue.RevocationStore{Store: g.options.Store})
	if g.options.Cluster != nil {
		if g.ledger, err = g.options.Cluster.Revocations(ctx); err != nil {
			return err
		}
	}
	return g.ledger.Load(ctx, &g.revoked)
}

// followRevocations learns of those that other gateways have recorded, until ctx ends.
func (g *Broker) followRevocations(ctx context.Context) {
	for g.options.Cluster != nil && await.Sleep(ctx, followEvery) {
		try, cancel := context.WithTimeout(ctx, ledgerPatience)
		if err := g.ledger.Load(try, &g.revoked); err != nil && ctx.Err() == nil {
			g.log.Warn("cannot learn of new revocations", "cause", err)
		}
		cancel()
	}
}

func (g *Broker) answerRevoke(r *request, body []byte) *wire.Failure {
	order := new(wire.Revocation)
	if failure := cmp.Or(r.caller.checkAdmin("revoke"), unpack(body, order)); failure != nil {
		return failure
	}
	if err := g.checkRevocation(order); err != nil {
		return wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	return g.inquire(r, func() *wire.Failure {
		ctx, cancel := context.WithTimeout(context.Background(), ledgerPatience)
		defer cancel()
		if err := g.ledger.Record(ctx, order); err != nil {
			return wire.Fail(wire.Code_CODE_BUSY, "the revocation may not have been stored (%v); try again", err)
		}
		g.revoked.Merge(order)
		g.log.Info("revoked a name's tokens", "name", order.Name, "admin", r.caller.name)
		r.succeed(order)
		return nil
	})
}

func (g *Broker) checkRevocation(order *wire.Revocation) error {
	switch who, now := order.Name, time.Now(); {
	case name.IsTemporary(who) && name.KindOf(who) == name.Agent:
		return fmt.Errorf("%q is one instance of a shared token; revoke %q, which ends them all", who, name.Base(who))
	case g.isDevice(who):
		return fmt.Errorf("%q is a device, which has no token; take its id out of its listener's allow, in the setting devices", who)
	case strings.HasPrefix(who, name.ServerPrefix) && who != name.Console:
		return fmt.Errorf("%q makes its tokens from the cluster key; to shut it out, replace the key", who)
	case now.Sub(time.UnixMilli(order.Time)).Abs() > noise.MaxSkew:
		return fmt.Errorf("this machine's clock is over %v from the gateway's, which says %s; set the clocks", noise.MaxSkew, now.UTC().Format(time.RFC3339))
	case !g.revoked.HasRoom(who):
		return fmt.Errorf("%d names are revoked, which is the limit; to shut out more, replace the cluster key", revocation.MaxNames)
	}
	return name.Check(order.Name)
}

func (g *Broker) answerRevocations(r *request, body []byte) *wire.Failure {
	var after wire.RevocationCursor
	failure := cmp.Or(r.caller.checkAdmin("revocations"), unpack(body, &after))
	if failure == nil {
		r.succeed(g.revoked.Page(&after))
	}
	return failure
}

// answerPeers tells an Agent which of its peers to hang up on. A direct connection
// passes no server, and the revoked side cannot be trusted to end it.
func (g *Broker) answerPeers(r *request, body []byte) *wire.Failure {
	var asked wire.Standings
	if failure := unpack(body, &asked); failure != nil {
		return failure
	}
	if len(asked.Peers) > maxStandings {
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "%d peers, limit %d; ask in several requests", len(asked.Peers), maxStandings)
	}
	for i, p := range asked.Peers {
		who := name.Base(p.Name)
		if claims := g.options.Key.Vouched(p.Voucher, p.Fingerprint); claims != nil && claims.Name == who {
			p.Issued = claims.Issued
		}
		asked.Peers[i] = &wire.Standing{Issued: p.Issued, Revoked: g.revoked.Check(who, p.Issued) != nil}
	}
	r.succeed(&asked)
	return nil
}
