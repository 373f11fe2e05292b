package tenants

import (
	"context"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// trackerRows are about places, SOS calls, frames and bridges. The topics of events and of unknown frames are among fleetTopics.
func trackerRows() []row {
	const report = "devices report van --lat {latitude} --lon 1"
	acknowledge := func(p *probe, a *agent.Agent) error { return a.AcknowledgeSOS(p.ctx, p.site.tracker, 0) }
	who := func(p *probe, a *agent.Agent) error { return p.result(a.Who(p.ctx, p.site.tracker)) }
	reportPosition := withAgent(func(p *probe, a *agent.Agent) error {
		return a.ReportPosition(p.ctx, &wire.BridgedPosition{Id: "van", Position: &wire.Position{Lat: p.asker.latitude, Lon: 1, Valid: true}})
	})
	selecting := func(where string) func(*probe) error {
		return withAgent(func(p *probe, a *agent.Agent) error { return showAll(p, a.Select(p.ctx, where)) })
	}
	type options = agent.SubscribeOptions
	return []row{
		{"Agent Who has a tracker's place", named, staff, "lat:{latitude}", withAgent(who)},
		{"Agent Select sos", listing, staff, "lat:{latitude}", selecting("sos")},
		{"Agent Select by place", listing, staff, "lat:{latitude}", selecting("located AND lat > 0")},
		mooring(named, staff, "position +{latitude}", "who {tracker}"),
		api(named, staff, `"lat":{latitude}`, "GET /api/terminal", "name={tracker}"),
		api(listing, staff, `"sos_open":true`, "GET /api/fleet", "where=sos&limit=500"),
		api(listing, staff, `"lat":{latitude}`, "GET /api/positions", "since=0"),
		api(named, staff, `"sos"`, "GET /api/history", "name={tracker}&kind=event"),
		api(live, staff, "{trackers}", "GET /api/events", "topics=events"),
		api(listing, only(admin), "8888888888", "GET /api/refused", ""),

		{"Agent AcknowledgeSOS", destructive, only(operator), "success", withAgent(acknowledge)},
		mooring(destructive, only(operator), "success", "devices acknowledge {tracker}"),
		api(destructive, only(operator), "success", "POST /api/acknowledge", `{"name": "{tracker}"}`),

		{"Agent Subscribe to {frames}", named, only(operator), "success", withAgent(subscribe("{frames}", options{}))},
		// No pattern reaches frames, even for an admin. The second pattern gives the admin something to see.
		{"Agent Subscribe to all frames", live, nil, "", withAgent(subscribe("topic:mooring/frames/*", options{Topics: []string{"topic:*"}}))},
		{"Agent Subscribe to all unknown frames", live, nil, "", withAgent(subscribe("topic:mooring/unk*", options{}))},
		{"Agent SendSync to {frames}", unnamed, senders, "forbidden", withAgent(send("{frames}", agent.Message{}))},
		whileReporting(mooring(named, only(operator), "7878", "devices watch {tracker} --count 1")),

		{"Agent ReportPosition", unnamed, readers, "forbidden", reportPosition},
		asBridge(row{"Agent ReportPosition", unnamed, only(operator), "success", reportPosition}),
		asBridge(row{"Agent Who", named, nil, "success", withAgent(who)}),
		mooring(unnamed, readers, "forbidden", report),
		asBridge(mooring(unnamed, only(operator), "success", report)),
	}
}

// asBridge has the operator of a row use the customer's bridge token.
func asBridge(r row) row {
	do := r.do
	r.name += " as a bridge"
	r.do = func(p *probe) error {
		if p.actor == operator {
			p.token = p.asker.bridge
		}
		return do(p)
	}
	return r
}

// whileReporting keeps the asker's own tracker sending frames during a row.
func whileReporting(r row) row {
	do := r.do
	r.do = func(p *probe) error {
		var reporter sync.WaitGroup
		defer reporter.Wait()
		ctx, stop := context.WithCancel(p.ctx)
		defer stop()
		reporter.Go(func() {
			for await.Sleep(ctx, 20*time.Millisecond) {
				p.asker.door.report()
			}
		})
		return do(p)
	}
	return r
}
