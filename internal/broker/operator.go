package broker

import (
	"cmp"
	"time"

	"github.com/mooring/mooring/internal/common/meter"
	"github.com/mooring/mooring/pkg/wire"
)

// Status returns the servers with their load and totals, and the size of the fleet.
// In a cluster it waits for the other gateways.
func (g *Broker) Status() *wire.ServerList {
	if g.mesh != nil {
		return g.mesh.Status()
	}
	list := &wire.ServerList{Servers: append([]*wire.Server{g.ServerInfo()}, g.fleet.LoginServers()...)}
	list.Known, list.Online = g.fleet.Census()
	return list
}

// ServerInfo returns this gateway's entry in Status.
func (g *Broker) ServerInfo() *wire.Server {
	by := &g.metrics.messages // a staged message shares the counter of a kept one
	messages := meter.Sum(by[wire.KindNotify], by[wire.KindRequest], by[wire.KindReply], by[wire.KindKept], by[wire.KindRelay])
	return &wire.Server{
		Role: "gateway", Address: g.options.Advertised, Load: uint64(g.registered.Load()), KeyId: g.options.Key.ID(),
		Counts: &wire.Counts{Time: time.Now().UnixMilli(), Messages: messages},
	}
}

func (g *Broker) answerDisconnect(r *request, body []byte) *wire.Failure {
	var query wire.WhoQuery
	if failure := cmp.Or(r.caller.checkAdmin("disconnect"), unpack(body, &query)); failure != nil {
		return failure
	}
	return g.inquire(r, func() *wire.Failure {
		if !g.Disconnect(query.Name) && (g.mesh == nil || !g.mesh.Disconnect(query.Name)) {
			return wire.Fail(wire.Code_CODE_NOBODY, "%q has no link to close; check the name", query.Name)
		}
		r.succeed(new(wire.WhoPage))
		return nil
	})
}

// Disconnect cuts a name's link, and reports whether it had one here. The other side is free to connect again.
func (g *Broker) Disconnect(who string) bool {
	links := g.links.Peek(who)
	for _, l := range links {
		l.close(wire.Fail(wire.Code_CODE_CUT, "an operator disconnected it"))
	}
	return len(links) > 0
}
