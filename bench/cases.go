//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"text/tabwriter"
	"time"
)

// A side is a server under test.
type side string

const (
	ours       side = "mooring"
	nats       side = "nats"
	natsSynced side = "nats-synced" // JetStream with sync_interval: always
	coturn     side = "coturn"
	mosquitto  side = "mosquitto"
	tenth      side = "mooring/10" // our own, with a tenth of the links or sessions
)

// figures are what one round found, by name.
type figures map[string]float64

// A trial is one piece of work. Several cases may take their figures from it.
type trial struct {
	name    string
	measure func(context.Context, *round) (figures, error)
	cost    cost
	length  time.Duration // of a round, unless it is the usual one
	extra   bool          // outside the default run
	cases   []benchCase
}

// A cost says how many rounds a trial can afford.
type cost int

const (
	light cost = iota
	heavy      // one round under --quick
	huge       // one round, and under --quick a small one
)

// A benchCase is one line of the report.
type benchCase struct {
	name, figure, unit string
	peer               side // or none
	goal               goal
	work               string
}

// A goal bounds the ratio, or our own figure where there is no peer.
type goal struct {
	AtLeast float64 `json:"at_least,omitempty"`
	AtMost  float64 `json:"at_most,omitempty"`
}

func atLeast(x float64) goal { return goal{AtLeast: x} }
func atMost(x float64) goal  { return goal{AtMost: x} }

// memoryBound is the bound of docs/limits.md for a gateway with so many messages of so many bytes in memory.
// It leaves out what that allows for links and buffers, and so is stricter.
func memoryBound(messages, each float64) float64 { return 1.75 * (100<<20 + messages*each) }

var trials = []trial{
	{name: "notify", measure: notify(setup{}, 50), cases: []benchCase{
		{"notify-rate", "rate", "/s", nats, atLeast(2), "Notifications, 50 pairs"},
		{"notify-cpu", "cpu", "µs", nats, atMost(0.4), "Server CPU a notification"},
	}},
	{name: "notify-tls", measure: notify(setup{tls: true}, 50), cases: []benchCase{
		{"notify-tls", "rate", "/s", nats, atLeast(1.5), "Notifications with TLS"},
	}},
	{name: "request", measure: request(setup{}), cases: []benchCase{
		{"request-p50", "p50", "µs", nats, atMost(0.7), "Round trip, median"},
		{"request-p99", "p99", "µs", nats, atMost(1), "Round trip, 99th percentile"},
	}},
	{name: "fanout", measure: fanout(setup{}), cases: []benchCase{
		{"fanout", "rate", "/s", nats, atLeast(1.5), "Deliveries to 1,000 subscribers"},
	}},
	{name: "durable", measure: durable(setup{store: true}), cases: []benchCase{
		{"durable", "rate", "/s", nats, atLeast(1), "Synced sends; the peer does not sync"},
		{"durable-synced", "rate", "/s", natsSynced, goal{}, "Synced sends; the peer syncs too"},
	}},
	{name: "idle", measure: idle(setup{}), cost: heavy, length: 5 * time.Second, cases: []benchCase{
		{"idle-memory", "memory", "B", nats, atMost(0.07), "Memory an idle link, of 15,000"},
	}},
	{name: "idle-tls", measure: idle(setup{tls: true}), cost: heavy, length: 5 * time.Second, cases: []benchCase{
		{"idle-memory-tls", "memory", "B", nats, atMost(0.4), "Memory an idle link with TLS"},
	}},
	{name: "heartbeat", measure: heartbeat(100_000), cost: heavy, cases: []benchCase{
		{"heartbeat", "per-core", "/s", coturn, atLeast(1.25), "Heartbeats a CPU second, 100,000 sessions"},
		{"heartbeat-paced", "paced-cpu", "µs", coturn, goal{}, "Server CPU a heartbeat, at one in 16 s from each"},
		{"login-cpu", "login-cpu", "µs", "", goal{}, "Server CPU a login"},
	}},
	{name: "notify-copied", measure: notify(setup{copies: true}, 50), cases: []benchCase{
		{"notify-rate-copied", "rate", "/s", nats, goal{}, "Notifications without ReuseMessages"},
	}},
	{name: "fanout-copied", measure: fanout(setup{copies: true}), extra: true, cases: []benchCase{
		{"fanout-copied", "rate", "/s", nats, goal{}, "Deliveries without ReuseMessages"},
	}},
	{name: "mosquitto-notify", measure: notify(setup{}, 50), extra: true, cases: []benchCase{
		{"mosquitto-cpu", "cpu", "µs", mosquitto, goal{}, "Server CPU a notification"},
	}},
	{name: "mosquitto-idle", measure: idle(setup{}), cost: heavy, length: 5 * time.Second, extra: true, cases: []benchCase{
		{"mosquitto-memory", "memory", "B", mosquitto, goal{}, "Memory an idle link, of 15,000"},
	}},
	{name: "restart", measure: restart, cost: heavy, extra: true, cases: []benchCase{
		{"restart", "seconds", "s", "", atMost(15), "15,000 Agents back after a gateway's restart"},
	}},
	{name: "peer-direct", measure: peerStream(true), cases: []benchCase{
		{"peer-direct", "rate", "B/s", "", goal{}, "One stream between peers, direct"},
	}},
	{name: "peer-relayed", measure: peerStream(false), cases: []benchCase{
		{"peer-relayed", "rate", "B/s", "", goal{}, "One stream between peers, relayed"},
	}},
	{name: "drain", measure: drain, cases: []benchCase{
		{"durable-drain", "rate", "/s", "", goal{}, "Synced sends to 1,000 queues, consumed and acknowledged"},
	}},
	{name: "notify-growth", measure: notify(setup{}, 500), cases: []benchCase{
		{"notify-growth", "cpu", "µs", tenth, goal{}, "Server CPU a notification, 500 pairs against 50"},
	}},
	{name: "million", measure: heartbeat(1_000_000), cost: huge, extra: true, cases: []benchCase{
		{"million-memory", "peak", "B", "", atMost(2 << 30), "A login server's peak memory with a million sessions"},
		{"million-gateway", "gateway-peak", "B", "", goal{}, "The peak memory of the gateway that it reports to"},
		{"million-growth", "cpu", "µs", tenth, goal{}, "Server CPU a heartbeat, a million sessions against 100,000"},
	}},
	{name: "trackers", measure: trackers, cost: huge, length: 5 * time.Minute, extra: true, cases: []benchCase{
		{"trackers-p50", "p50", "ms", "", goal{}, "From a tracker's report to its consumer, median"},
		{"trackers-p99", "p99", "ms", "", atMost(250), "From report to consumer, 99th percentile"},
		{"trackers-locate", "locate-p99", "ms", "", goal{}, "A request to a tracker, 99th percentile"},
		{"trackers-memory", "peak", "B", "", atMost(400 << 20), "Peak memory of all three tiers"},
		{"trackers-cores", "cores", "cores", "", goal{}, "The server's CPU"},
	}},
	{name: "bystander-selectors", measure: bystander("selectors"), cost: heavy, length: 4 * time.Second, extra: true, cases: []benchCase{
		{"bystander-selectors", "ratio", "×", "", atMost(10), "200,000 messages fall due for 500 selectors"},
		{"bystander-selectors-memory", "peak", "B", "", atMost(memoryBound(200_000, 260)), "Peak memory"},
	}},
	{name: "bystander-idle", measure: bystander("idle"), cost: heavy, length: 4 * time.Second, extra: true, cases: []benchCase{
		{"bystander-idle", "ratio", "×", "", atMost(10), "A consumer drains a backlog beside 1,000 idle selectors"},
		{"bystander-idle-memory", "peak", "B", "", atMost(memoryBound(400_000, 180)), "Peak memory"},
		{"bystander-idle-slowdown", "slowdown", "×", "", goal{}, "That consumer's time, against its time alone"},
	}},
	{name: "bystander-stomp", measure: bystander("stomp"), cost: heavy, length: 4 * time.Second, extra: true, cases: []benchCase{
		{"bystander-stomp", "ratio", "×", "", atMost(10), "A STOMP worker with one thread on ten queues"},
		{"bystander-stomp-memory", "peak", "B", "", atMost(memoryBound(10_000, 1024)), "Peak memory"},
	}},
	{name: "bystander-quota", measure: bystander("quota"), cost: heavy, length: 4 * time.Second, extra: true, cases: []benchCase{
		{"bystander-quota", "ratio", "×", "", atMost(10), "A token asks for 100,000 durable subscriptions"},
		{"bystander-quota-memory", "peak", "B", "", atMost(memoryBound(10_000, 1024)), "Peak memory"},
	}},
	{name: "bystander-forgotten", measure: bystander("forgotten"), cost: heavy, length: 4 * time.Second, extra: true, cases: []benchCase{
		{"bystander-forgotten", "ratio", "×", "", atMost(10), "20,000 positions a second with one subscription full"},
		{"bystander-forgotten-memory", "peak", "B", "", atMost(memoryBound(2_000_000, 100)), "Peak memory"},
	}},
	{name: "bystander-copies", measure: bystander("copies"), cost: heavy, length: 4 * time.Second, extra: true, cases: []benchCase{
		{"bystander-copies", "ratio", "×", "", atMost(10), "Publishes of 250 KiB to 500 durable subscriptions"},
		{"bystander-copies-memory", "peak", "B", "", atMost(memoryBound(500, 1024)), "Peak memory"},
	}},
	{name: "bystander-backlog", measure: bystander("backlog"), cost: heavy, length: 4 * time.Second, extra: true, cases: []benchCase{
		{"bystander-backlog", "ratio", "×", "", atMost(10), "A sender builds a backlog of two million at full speed"},
		{"bystander-backlog-memory", "peak", "B", "", atMost(memoryBound(2_000_000, 100)), "Peak memory"},
		{"bystander-backlog-each", "each", "B", "", goal{}, "Its growth for each message, the store's buffers included"},
	}},
	{name: "cluster-notify", measure: notify(setup{cluster: true}, 50), extra: true, cases: []benchCase{
		{"cluster-rate", "rate", "/s", nats, goal{}, "Notifications, 50 pairs, each across two servers"},
		{"cluster-cpu", "cpu", "µs", nats, goal{}, "CPU of all servers a notification"},
	}},
	{name: "cluster-request", measure: request(setup{cluster: true}), extra: true, cases: []benchCase{
		{"cluster-p50", "p50", "µs", nats, goal{}, "Round trip across two servers, median"},
		{"cluster-p99", "p99", "µs", nats, goal{}, "Round trip across two servers, 99th percentile"},
	}},
	{name: "cluster-durable", measure: durable(setup{cluster: true, store: true, synced: true}), extra: true, cases: []benchCase{
		{"cluster-durable", "rate", "/s", natsSynced, goal{}, "Sends to three replicas; both sides sync"},
	}},
	{name: "cluster-unsynced", measure: durable(setup{cluster: true, store: true}), extra: true, cases: []benchCase{
		{"cluster-unsynced", "rate", "/s", nats, goal{}, "Sends to three replicas; neither side syncs"},
	}},
	{name: "cluster-hold", measure: hold, cost: huge, length: time.Minute, extra: true, cases: []benchCase{
		{"cluster-terminals", "linked", "", "", atLeast(40_000), "Agents that stay a minute on three gateways, none cut"},
		{"cluster-gateways", "gateways", "B", "", goal{}, "Memory of the three gateways together"},
		{"cluster-nats", "nats", "B", "", goal{}, "Memory of the three NATS servers together"},
	}},
}

// choose returns the trials with only those cases that match a pattern.
func choose(patterns []string) ([]trial, error) {
	var chosen []trial
	unused := slices.Clone(patterns)
	for _, t := range trials {
		t.cases = slices.DeleteFunc(slices.Clone(t.cases), func(c benchCase) bool {
			matches := func(pattern string) bool { ok, _ := path.Match(pattern, c.name); return ok }
			unused = slices.DeleteFunc(unused, matches)
			return !slices.ContainsFunc(patterns, matches) && (len(patterns) > 0 || t.extra)
		})
		if len(t.cases) > 0 {
			chosen = append(chosen, t)
		}
	}
	if len(unused) > 0 {
		return nil, fmt.Errorf("there is no case %q; --list names them", unused[0])
	}
	return chosen, nil
}

func listCases(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, t := range trials {
		for _, c := range t.cases {
			note := ""
			if t.extra {
				note = " (only when named)"
			}
			fmt.Fprintf(table, "%s\t%s\t%s%s\n", c.name, c.peer, c.work, note)
		}
	}
	return table.Flush()
}
