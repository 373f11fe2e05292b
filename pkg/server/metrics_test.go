package server_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/mooring/mooring/internal/testkit/golden"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

// families returns a server's metrics by name, without those of Go itself.
func (r running) families(t *testing.T) []*dto.MetricFamily {
	t.Helper()
	_, page := r.get(t, "/metrics")
	parser := expfmt.NewTextParser(model.LegacyValidation)
	byName, err := parser.TextToMetricFamilies(strings.NewReader(page))
	if err != nil {
		t.Fatal(err)
	}
	var families []*dto.MetricFamily
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if strings.HasPrefix(name, "mooring_") {
			families = append(families, byName[name])
		} else if !strings.HasPrefix(name, "go_") && !strings.HasPrefix(name, "process_") {
			t.Errorf("%s does not start with mooring_", name)
		}
	}
	problems, err := promlint.NewWithMetricFamilies(families).Lint()
	if err != nil || len(problems) > 0 {
		t.Errorf("against Prometheus's conventions: %v, %v", problems, err)
	}
	return families
}

func TestMetricsPageListsWhatIsRegistered(t *testing.T) {
	t.Parallel()
	const inACluster = "Gateway of a cluster, in addition"
	var page strings.Builder
	s := settings(t)
	listed := make(map[string]bool)
	document := func(heading string, r running) {
		fmt.Fprintf(&page, "\n## %s\n\n| Name | Type | Meaning | Labels |\n|---|---|---|---|\n", heading)
		for _, f := range r.families(t) {
			if heading == inACluster && listed[f.GetName()] {
				continue
			}
			listed[f.GetName()] = true
			fmt.Fprintf(&page, "| `%s` | %s | %s | %s |\n", f.GetName(), strings.ToLower(f.GetType().String()), golden.Cell(f.GetHelp()), labels(f))
		}
	}
	balancer := start(t, s, server.Balancer)
	s.Balancers = []string{balancer.Addresses().Balancer.String()}
	s.STOMP.Listen = "0"
	s.OpenWire.Listen = "0"
	s.MQTT.Listen = "0"
	s.Queues.Declare = []server.Queue{{ // Nothing is sent to the topic, so nothing is posted.
		Name: "durable:mooring/webhook:NAME", Topic: "topic:unused", Webhook: "http://127.0.0.1/", WebhookSecret: "whsec_" + strings.Repeat("A", 32),
	}}
	gateway := start(t, s, server.Gateway)
	document("Balancer", balancer)
	document("Login server", start(t, s, server.Login))
	document("Gateway", gateway)
	s.Cluster = natsrig.New(t, 1).Settings(1)
	document(inACluster, start(t, s, server.Gateway))
	golden.Tail(t, "../../docs/metrics.md", page.String())
}

func labels(f *dto.MetricFamily) string {
	values := map[string][]string{}
	for _, m := range f.Metric {
		for _, l := range m.Label {
			values[l.GetName()] = append(values[l.GetName()], l.GetValue())
		}
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		slices.Sort(values[name])
		parts = append(parts, "`"+name+"`: "+strings.Join(slices.Compact(values[name]), ", "))
	}
	return strings.Join(parts, "; ")
}

func TestSeriesDoNotGrowWithClients(t *testing.T) {
	t.Parallel()
	up := start(t, settings(t), server.All)
	series := func() (all []string) {
		for _, f := range up.families(t) {
			all = append(all, fmt.Sprintf("%s: %d series of %s\n", f.GetName(), len(f.Metric), labels(f)))
		}
		return all
	}
	before := series()
	for i := range 10 {
		a := connect(t, fmt.Sprint("client-", i), agent.Config{Server: up.Addresses().Balancer.String()})
		awaitSession(t, a)
		for _, to := range []string{a.Name(), "queue:" + a.Name(), "topic:" + a.Name()} {
			receipt, err := a.Send(t.Context(), to, agent.Text("hello"))
			if err != nil || receipt.Wait(t.Context()) != nil {
				t.Fatalf("Send to %s: %v", to, err)
			}
		}
	}
	if after := series(); !slices.Equal(before, after) {
		t.Errorf("series without clients:\n%v\nwith them:\n%v", before, after)
	}
}
