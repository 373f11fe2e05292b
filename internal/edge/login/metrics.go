package login

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/common/meter"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

// A dropReason says why a datagram was not served.
type dropReason int

const (
	served dropReason = iota
	dropMalformed
	dropVersion
	dropUnpadded
	dropForged
	dropReplayed
	dropNoSession
	dropBusy
	dropLoginRate
	dropSTUNRate
	dropUnsent
	dropReasons // how many there are
)

var dropLabels = [dropReasons]string{
	dropMalformed: "malformed", dropVersion: "version", dropUnpadded: "unpadded", dropForged: "forged", dropReplayed: "replayed",
	dropNoSession: "no_session", dropBusy: "busy", dropLoginRate: "login_rate", dropSTUNRate: "stun_rate", dropUnsent: "unsent",
}

// maxIncrease bounds what one heartbeat can add to a total, so that one faulty terminal cannot drown the fleet's figures.
const maxIncrease = 10_000

type byState [loginstate.Heartbeating + 1]prometheus.Counter

// totals are the counts that a session's terminal last reported. Index 0 is the state Locating.
type totals struct {
	retries, timeouts [loginstate.Heartbeating]uint32
	ignored           uint32
}

type metrics struct {
	logins, heartbeats, missed, moves, ignored, stun, reportFailures prometheus.Counter

	retried, retries, timeouts byState
	dropped                    [dropReasons]prometheus.Counter
	refusals                   map[wire.RefusalReason]prometheus.Counter
	logouts                    *prometheus.CounterVec
	sessions                   [nat.Kinds]prometheus.Gauge
	proxied, secondAddress     prometheus.Gauge
	rtt                        prometheus.Histogram
}

func newMetrics(reg prometheus.Registerer) *metrics {
	set := meter.NewSet(reg, "mooring_")
	states := func(from loginstate.State, name, help string) (c byState) {
		of := set.Counters(name, help, "state").WithLabelValues
		for state := from; state <= loginstate.Heartbeating; state++ {
			c[state] = of(state.String())
		}
		return c
	}
	m := &metrics{
		logins:         set.Counter("login_logins_total", "Sessions begun."),
		heartbeats:     set.Counter("login_heartbeats_total", "Heartbeats answered."),
		missed:         set.Counter("login_missed_heartbeats_total", "Heartbeats that got no answer, as terminals report them."),
		moves:          set.Counter("login_moves_total", "Sessions that followed their terminal to a new address."),
		stun:           set.Counter("login_stun_answers_total", "STUN requests answered."),
		reportFailures: set.Counter("login_report_failures_total", "Session reports that did not reach a gateway."),
		ignored: set.Counter("terminal_ignored_answers_total",
			"Answers that were late, repeated or meant for another state, as terminals report them."),
		retried: states(loginstate.LoggingIn, "login_retried_requests_total",
			"Requests that arrived and were not a first try, by the terminal's state."),
		retries: states(loginstate.Locating, "terminal_retries_total",
			"Tries after the first, lost ones included, by state, as terminals report them."),
		timeouts: states(loginstate.Locating, "terminal_timeouts_total",
			"Times that tries ran out, by state, as terminals report them."),
		refusals: make(map[wire.RefusalReason]prometheus.Counter),
		logouts:  set.Counters("login_logouts_total", "Sessions ended, by reason.", "reason"),
		proxied: set.Gauge("login_proxied_sessions",
			"Sessions that seem to come from a private network's router; many mean that a proxy hides source addresses."),
		secondAddress: set.Gauge("login_second_address", "1 while alt-host or a partner gives NAT tests a second address."),
		rtt: set.Histogram("login_heartbeat_rtt_seconds", "Round trips, as terminals report them in heartbeats.",
			[]float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5}),
	}
	dropped := set.Counters("login_dropped_total", "Datagrams that were not served, by reason.", "reason").WithLabelValues
	for reason := served + 1; reason < dropReasons; reason++ {
		m.dropped[reason] = dropped(dropLabels[reason])
	}
	refusals := set.Counters("login_refusals_total", "Logins refused, by reason.", "reason").WithLabelValues
	for reason := wire.RefusalReason_REFUSAL_REASON_FOREIGN; reason <= wire.RefusalReason_REFUSAL_REASON_REVOKED; reason++ {
		m.refusals[reason] = refusals(strings.ToLower(strings.TrimPrefix(reason.String(), "REFUSAL_REASON_")))
	}
	for _, reason := range endReasons {
		m.logouts.WithLabelValues(reason.label)
	}
	sessions := set.Gauges("login_sessions", "Sessions, by kind of NAT.", "kind")
	for kind := range nat.Kinds {
		m.sessions[kind] = sessions.WithLabelValues(kind.String())
	}
	return m
}

// countPulse updates the metrics from a Pulse. A heartbeat carries running totals, so only their
// increase over those of the session's last heartbeat is added.
func (m *metrics) countPulse(p *wire.Pulse, before *totals) {
	var state loginstate.State
	switch p.Purpose {
	case wire.Purpose_PURPOSE_FILTERING:
		state = loginstate.DetectingFirewall
	case wire.Purpose_PURPOSE_MAPPING:
		state = loginstate.DetectingNAT
	case wire.Purpose_PURPOSE_HEARTBEAT:
		state = loginstate.Heartbeating
		m.heartbeats.Inc()
		if p.RttMicros > 0 {
			m.rtt.Observe(float64(p.RttMicros) / 1e6)
		}
		m.advance(&m.retries, before.retries[:], p.Retries)
		m.advance(&m.timeouts, before.timeouts[:], p.Timeouts)
		if p.Ignored > before.ignored {
			m.ignored.Add(increase(&before.ignored, p.Ignored))
		}
	default:
		return
	}
	if p.Try > 1 {
		m.retried[state].Inc()
	}
}

// advance adds the increase of each state's total to that state's counter.
func (m *metrics) advance(counters *byState, before, now []uint32) {
	for i := range min(len(before), len(now)) {
		if now[i] > before[i] {
			state := loginstate.Locating + loginstate.State(i)
			n := increase(&before[i], now[i])
			counters[state].Add(n)
			if state == loginstate.Heartbeating { // each retry, and each time-out, follows one missed answer
				m.missed.Add(n)
			}
		}
	}
}

// increase returns by how much a total has risen, at most maxIncrease, and stores the new total.
func increase(before *uint32, now uint32) float64 {
	n := min(now-*before, maxIncrease)
	*before = now
	return float64(n)
}
