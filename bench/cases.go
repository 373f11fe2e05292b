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
	activeMQ   side = "activemq"
	noHistory  side = "mooring-no-history" // Mooring, with history turned off
	tenth      side = "mooring/10"         // Mooring, with a tenth of the connections or sessions
)

// figures are the measurements of one round, by name.
type figures map[string]float64

// A trial is one workload. Several cases may take their figures from it.
type trial struct {
	name    string
	measure measureFunc
	cost    cost
	length  time.Duration // the measured time of a round, or 0 for the default
	extra   bool          // the trial runs only when one of its cases is named
	cases   []benchCase
}

// A measureFunc runs one round of a trial.
type measureFunc func(context.Context, *round) (figures, error)

// A cost says how slow a trial is, which decides its default number of rounds.
type cost int

const (
	light cost = iota
	heavy      // one round under --quick
	huge       // always one round, which --quick also scales down
)

// A benchCase is one line of the report.
type benchCase struct {
	name   string
	figure string // the key in the trial's figures
	unit   string
	peer   side // the side to compare with, or ""
	goal   goal
	work   string // the description in the report
}

// A goal bounds the ratio of Mooring's figure to the peer's, or Mooring's own figure if the case has no peer.
type goal struct {
	AtLeast float64 `json:"at_least,omitempty"`
	AtMost  float64 `json:"at_most,omitempty"`
}

func atLeast(x float64) goal { return goal{AtLeast: x} }
func atMost(x float64) goal  { return goal{AtMost: x} }

// memoryBound is the bound that docs/limits.md gives for a gateway holding the given number of messages of
// each bytes. It is stricter than that page, because it leaves out the allowance for connections and buffers.
func memoryBound(messages, each float64) float64 { return 1.75 * (100<<20 + messages*each) }

// bystanderTrial returns the trial of one scenario in scenarios.go. Its cases are the slowdown that
// the bystander sees, the gateway's peak memory, and any further ones.
func bystanderTrial(scenario, work string, maxMemory float64, further ...benchCase) trial {
	name := "bystander-" + scenario
	cases := append([]benchCase{
		{name, "ratio", "×", "", atMost(10), work},
		{name + "-memory", "peak", "B", "", atMost(maxMemory), "Peak memory"},
	}, further...)
	return trial{name: name, measure: bystander(scenario), cost: heavy, length: 4 * time.Second, extra: true, cases: cases}
}

var trials = []trial{
	{name: "notify", measure: notify(setup{}, 50), cases: []benchCase{
		{"notify-rate", "rate", "/s", nats, atLeast(2), "Notifications, 50 pairs"},
		{"notify-cpu", "cpu", "µs", nats, atMost(0.4), "Server CPU per notification"},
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
		{"durable", "rate", "/s", nats, atLeast(1), "Persistent sends; only Mooring syncs"},
		{"durable-synced", "rate", "/s", natsSynced, goal{}, "Persistent sends; both sides sync"},
	}},
	{name: "idle", measure: idle(setup{}), cost: heavy, length: 5 * time.Second, cases: []benchCase{
		{"idle-memory", "memory", "B", nats, atMost(0.07), "Memory per idle connection, of 15,000"},
	}},
	{name: "idle-tls", measure: idle(setup{tls: true}), cost: heavy, length: 5 * time.Second, cases: []benchCase{
		{"idle-memory-tls", "memory", "B", nats, atMost(0.4), "Memory per idle connection with TLS"},
	}},
	{name: "heartbeat", measure: heartbeat(100_000), cost: heavy, cases: []benchCase{
		{"heartbeat", "per-core", "/s", coturn, atLeast(1.25), "Heartbeats per CPU second, 100,000 sessions"},
		{"heartbeat-paced", "paced-cpu", "µs", coturn, goal{}, "Server CPU per heartbeat, at one every 16 s per session"},
		{"login-cpu", "login-cpu", "µs", "", goal{}, "Server CPU per login"},
	}},
	{name: "notify-copied", measure: notify(setup{copies: true}, 50), cases: []benchCase{
		{"notify-rate-copied", "rate", "/s", nats, goal{}, "Notifications without ReuseMessages"},
	}},
	{name: "fanout-copied", measure: fanout(setup{copies: true}), extra: true, cases: []benchCase{
		{"fanout-copied", "rate", "/s", nats, goal{}, "Deliveries without ReuseMessages"},
	}},
	{name: "mosquitto-notify", measure: notify(setup{}, 50), extra: true, cases: []benchCase{
		{"mosquitto-cpu", "cpu", "µs", mosquitto, goal{}, "Server CPU per notification"},
	}},
	{name: "mosquitto-idle", measure: idle(setup{}), cost: heavy, length: 5 * time.Second, extra: true, cases: []benchCase{
		{"mosquitto-memory", "memory", "B", mosquitto, goal{}, "Memory per idle connection, of 15,000"},
	}},
	{name: "mqtt-pairs", measure: notify(setup{mqtt: true}, 50), extra: true, cases: []benchCase{
		{"mqtt-pairs", "rate", "/s", mosquitto, atLeast(3), "QoS 0, 50 pairs"},
	}},
	{name: "mqtt-fanout", measure: fanout(setup{mqtt: true}), extra: true, cases: []benchCase{
		{"mqtt-fanout", "rate", "/s", mosquitto, atLeast(3), "QoS 0, deliveries to 1,000 subscribers"},
	}},
	{name: "mqtt-persistent", measure: notify(setup{mqtt: true, qos: 1}, 50), length: 5 * time.Second, extra: true, cases: []benchCase{
		{"mqtt-persistent", "rate", "/s", mosquitto, atLeast(1), "QoS 1, 50 pairs with persistent sessions; only Mooring syncs"},
	}},
	{name: "mqtt-idle", measure: idle(setup{mqtt: true}), cost: heavy, length: 5 * time.Second, extra: true, cases: []benchCase{
		{"mqtt-idle", "memory", "B", "", atMost(4 << 10), "Memory per idle client with one subscription, of 15,000"},
	}},
	{name: "mqtt-idle-persistent", measure: idle(setup{mqtt: true, qos: 1}), cost: heavy, length: 5 * time.Second, extra: true, cases: []benchCase{
		{"mqtt-idle-persistent", "memory", "B", mosquitto, goal{}, "The same with persistent sessions and QoS 1"},
	}},
	{name: "jms", measure: jms, cost: heavy, length: 20 * time.Second, extra: true, cases: []benchCase{
		{"jms-rate", "rate", "/s", activeMQ, atLeast(2), "Persistent messages, 16 Java producers and 16 consumers"},
		{"jms-memory", "peak", "B", activeMQ, atMost(1.0 / 3), "The broker's peak memory in that case"},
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
		{"durable-drain", "rate", "/s", "", goal{}, "Persistent sends to 1,000 queues, consumed and acknowledged"},
	}},
	{name: "notify-growth", measure: notify(setup{}, 500), cases: []benchCase{
		{"notify-growth", "cpu", "µs", tenth, goal{}, "Server CPU per notification, 500 pairs against 50"},
	}},
	{name: "patterns-notify", measure: patterns(setup{}, 100_000), cost: heavy, length: 10 * time.Second, extra: true, cases: []benchCase{
		{"patterns-notify", "cpu", "µs", tenth, atMost(2), "Server CPU per notification, a million topics and 100,000 patterns"},
	}},
	{name: "patterns-send", measure: patterns(setup{store: true}, 100_000), cost: heavy, length: 10 * time.Second, extra: true, cases: []benchCase{
		{"patterns-send", "cpu", "µs", tenth, atMost(2), "Server CPU per retained message, with those subscriptions durable"},
		{"patterns-memory", "peak", "B", tenth, goal{}, "The gateway's peak memory in that case"},
	}},
	{name: "retained", measure: retainedStream, cost: heavy, extra: true, cases: []benchCase{
		{"retained-memory", "growth", "B", "", atMost(100 << 20), "Memory growth while 100,000 retained values of 4 KiB are streamed"},
		{"retained-rate", "rate", "/s", "", goal{}, "The values that the subscriber reads meanwhile"},
	}},
	{name: "million", measure: heartbeat(1_000_000), cost: huge, extra: true, cases: []benchCase{
		{"million-memory", "peak", "B", "", atMost(2 << 30), "A login server's peak memory with a million sessions"},
		{"million-gateway", "gateway-peak", "B", "", goal{}, "The peak memory of the gateway that it reports to"},
		{"million-growth", "cpu", "µs", tenth, goal{}, "Server CPU per heartbeat, a million sessions against 100,000"},
	}},
	{name: "trackers", measure: trackers, cost: huge, length: 5 * time.Minute, extra: true, cases: []benchCase{
		{"trackers-p50", "p50", "ms", "", goal{}, "From a tracker's report to its consumer, median"},
		{"trackers-p99", "p99", "ms", "", atMost(250), "From report to consumer, 99th percentile"},
		{"trackers-locate", "locate-p99", "ms", "", goal{}, "A request to a tracker, 99th percentile"},
		{"trackers-memory", "peak", "B", "", atMost(500 << 20), "Peak memory of all three tiers"},
		{"trackers-fences", "crossings", "/s", "", goal{}, "Events from the geofences"},
		{"trackers-cores", "cores", "cores", "", goal{}, "The server's CPU"},
		{"trackers-history", "cpu", "µs", noHistory, atMost(1.2), "Server CPU per position, against that with history off"},
	}},
	{name: "registry", measure: registry, cost: huge, extra: true, cases: []benchCase{
		{"registry-indexed", "indexed", "ms", "", atMost(200), "A selector with one label's value, which 400 names have"},
		{"registry-scan", "scan", "ms", "", atMost(200), "A selector that must look at every name"},
		{"registry-sorted", "sorted", "ms", "", atMost(200), "All names, sorted by a label"},
		{"registry-history", "history", "ms", "", atMost(200), "A page of one name's history"},
		{"registry-history-size", "history-size", "×", "", atMost(1), "The audit trail's size, of its limit"},
		{"registry-import", "import", "ms", "", goal{}, "Registering the names"},
		{"registry-memory", "peak", "B", "", goal{}, "Peak memory of all three tiers"},
	}},
	bystanderTrial("selectors", "200,000 messages fall due for 500 selectors", memoryBound(200_000, 260)),
	bystanderTrial("idle", "A consumer drains a backlog beside 1,000 idle selectors", memoryBound(400_000, 180),
		benchCase{"bystander-idle-slowdown", "slowdown", "×", "", goal{}, "That consumer's time, against its time alone"}),
	bystanderTrial("stomp", "A STOMP worker with one thread on ten queues", memoryBound(10_000, 1024)),
	bystanderTrial("quota", "A token asks for 100,000 durable subscriptions", memoryBound(10_000, 1024)),
	bystanderTrial("forgotten", "20,000 positions a second with one subscription full", memoryBound(2_000_000, 100)),
	bystanderTrial("copies", "Publishes of 250 KiB to 500 durable subscriptions", memoryBound(500, 1024)),
	bystanderTrial("backlog", "A sender builds a backlog of two million at full speed", memoryBound(2_000_000, 100),
		benchCase{"bystander-backlog-each", "each", "B", "", goal{}, "Memory growth per message, the store's buffers included"}),
	{name: "cluster-notify", measure: notify(setup{cluster: true}, 50), extra: true, cases: []benchCase{
		{"cluster-rate", "rate", "/s", nats, goal{}, "Notifications, 50 pairs, each across two servers"},
		{"cluster-cpu", "cpu", "µs", nats, goal{}, "CPU of all servers per notification"},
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
	{name: "cluster-patterns", measure: patterns(setup{cluster: true, store: true}, 10_000), cost: huge, length: 10 * time.Second, extra: true,
		cases: []benchCase{
			{"cluster-patterns", "cpu", "µs", tenth, atMost(2), "CPU of all servers per retained message, 100,000 topics and 10,000 durable patterns"},
		}},
	{name: "cluster-hold", measure: holdConnections, cost: huge, length: time.Minute, extra: true, cases: []benchCase{
		{"cluster-terminals", "linked", "", "", atLeast(40_000), "Agents that stay a minute on three gateways, none disconnected"},
		{"cluster-gateways", "gateways", "B", "", goal{}, "Memory of the three gateways together"},
		{"cluster-nats", "nats", "B", "", goal{}, "Memory of the three NATS servers together"},
	}},
}

// choose returns the trials with only those cases that match a pattern. Without patterns it returns the default run.
func choose(patterns []string) ([]trial, error) {
	var chosen []trial
	unused := slices.Clone(patterns)
	for _, t := range trials {
		t.cases = slices.DeleteFunc(slices.Clone(t.cases), func(c benchCase) bool {
			matches := func(pattern string) bool {
				ok, _ := path.Match(pattern, c.name)
				return ok
			}
			unused = slices.DeleteFunc(unused, matches)
			if len(patterns) == 0 {
				return t.extra
			}
			return !slices.ContainsFunc(patterns, matches)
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
