package fleet

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	presence = wire.HistoryKind_HISTORY_KIND_PRESENCE
	position = wire.HistoryKind_HISTORY_KIND_POSITION
	audit    = wire.HistoryKind_HISTORY_KIND_AUDIT
)

// A site is a deployment with an admin. In a cluster, the terminals use another gateway than the admin.
type site struct {
	*testbed.Deployment
	terminals *testbed.Deployment
}

func start(t *testing.T, options ...testbed.Option) *site {
	d := testbed.New(t, options...)
	d.AdminClaims = &wire.Claims{Name: "admin", Admin: true, Temporary: true}
	return &site{Deployment: d.Start(), terminals: d}
}

func aloneAndInACluster(t *testing.T, test func(*site), options ...testbed.Option) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		t.Parallel()
		test(start(t, options...))
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		s := start(t, append(slices.Clip(options), testbed.Clustered(t, 4))...)
		s.terminals = s.AddGateway()
		test(s)
	})
}

// restart stops all gateways, and starts them again.
func (s *site) restart() {
	clustered := s.terminals != s.Deployment
	if clustered {
		s.terminals.Stop()
	}
	s.Restart()
	if clustered {
		s.terminals.Start()
	}
}

func (s *site) register(name string, labels ...string) {
	s.Helper()
	r := &wire.Registration{Name: name, Labels: make(map[string]string)}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		r.Labels[key] = value
	}
	_, err := s.Admin.Register(s.Ctx, r)
	s.Check(err)
}

func (s *site) expectSelected(where string, want ...string) {
	s.Helper()
	var got []string
	for terminal, err := range s.Admin.Select(s.Ctx, where) {
		s.Check(err)
		got = append(got, terminal.Name)
	}
	if !slices.Equal(got, want) {
		s.Errorf("%s selects %q, want %q", where, got, want)
	}
}

// history returns a name's records of one kind, the oldest first.
func (s *site) history(name string, kind wire.HistoryKind) (records []*wire.HistoryRecord) {
	s.Helper()
	for record, err := range s.Admin.History(s.Ctx, &wire.HistoryQuery{Name: name, Kinds: []wire.HistoryKind{kind}}) {
		s.Check(err)
		records = append(records, record)
	}
	slices.Reverse(records)
	return records
}

// expectHistory waits until there are as many records as wanted. Each, written as [ACTOR] TYPE DETAIL, must start with its text.
func (s *site) expectHistory(name string, kind wire.HistoryKind, want ...string) {
	s.Helper()
	rig.Eventually(s, "history has the records", func() bool { return len(s.history(name, kind)) >= len(want) })
	var got []string
	for _, record := range s.history(name, kind) {
		got = append(got, strings.TrimSpace(record.Actor+" "+record.Type+" "+record.Detail))
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		s.Errorf("the history of %q is %q\nwant %q", name, got, want)
	}
}

func (s *site) enrol(enrolmentToken, name string) (string, error) {
	config := s.terminals.TokenConfig(enrolmentToken)
	config.Enrolment = &agent.Enrolment{Name: name}
	config.SaveToken = func(string) error { return nil }
	return agent.Enrol(s.Ctx, config)
}

func (s *site) awaitOffline(name string) {
	s.Helper()
	s.AwaitWho(name, "it is offline", func(t *wire.Terminal) bool { return !t.Online })
}

// nextMillisecond separates two actions in history, where records with the same time have no order.
func (s *site) nextMillisecond() {
	now := time.Now().UnixMilli()
	rig.Eventually(s, "the clock has moved on", func() bool { return time.Now().UnixMilli() > now })
}
