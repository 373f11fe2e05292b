package placement

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/testkit/seeded"
)

// A model is a cluster of Machines, with logs that hold nothing but claims and releases.
type model struct {
	t        *rapid.T
	gateways []*modelGateway
	started  int
	writers  []string // by partition: the writer of the log's last record, or "" after a release
	epochs   []uint64
}

type modelGateway struct {
	*Machine
	now     int
	held    []*holding
	plan    Plan
	cutOff  bool // from NATS
	cutFor  int  // beats
	leaving bool
}

func (m *model) start() {
	m.started++
	partitions := len(m.writers)
	m.gateways = append(m.gateways, &modelGateway{Machine: New(fmt.Sprint("g", m.started), partitions), held: make([]*holding, partitions)})
}

func (m *model) beat() {
	for _, g := range m.gateways {
		m.step(g)
	}
	m.gateways = slices.DeleteFunc(m.gateways, func(g *modelGateway) bool { return g.leaving && len(g.plan.Status.Holdings) == 0 })
}

func (m *model) step(g *modelGateway) {
	g.now++
	g.cutFor++
	if !g.cutOff {
		g.cutFor = 0
	}
	in := Input{Connected: !g.cutOff, Ready: g.cutFor < 6, Leaving: g.leaving, Held: slices.Clone(g.held)}
	for _, remote := range m.gateways {
		if remote != g && !remote.cutOff && !g.cutOff && remote.plan.Status != nil {
			heard := proto.CloneOf(remote.plan.Status)
			g.Heard(g.now, remote.self, heard)
			in.Remotes = append(in.Remotes, Gateway{ID: remote.self, Status: heard})
		}
	}
	g.plan = g.Step(g.now, in)
	for partition, action := range g.plan.Actions {
		m.act(g, partition, action)
	}
}

func (m *model) act(g *modelGateway, partition int, action Action) {
	writer := m.writers[partition]
	switch {
	case action == Load:
		g.held[partition] = &holding{Partition: uint32(partition)}
	case action == Release && writer == g.self && !g.cutOff:
		m.writers[partition] = ""
		g.held[partition] = nil
	case action == Release, action == Abort:
		g.held[partition] = nil
	case action != Retry, g.cutOff, g.held[partition].Epoch > 0:
	case g.MayClaim(g.now, partition, writer):
		for _, owner := range m.gateways {
			announced := slices.ContainsFunc(owner.plan.Status.GetHoldings(), func(h *holding) bool { return int(h.Partition) == partition })
			if owner != g && owner.self == writer && !owner.cutOff && announced {
				m.t.Fatalf("%s takes partition %d from %s, which is renewing its lease", g.self, partition, writer)
			}
		}
		m.writers[partition] = g.self
		m.epochs[partition]++
		g.held[partition] = &holding{Partition: uint32(partition), Epoch: m.epochs[partition]}
	default:
		g.held[partition] = &holding{Partition: uint32(partition), Waiting: true}
	}
}

func TestAfterAnyFaultsThePartitionsComeToRestEvenly(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		partitions := rapid.IntRange(1, 8).Draw(t, "partitions")
		m := &model{t: t, writers: make([]string, partitions), epochs: make([]uint64, partitions)}
		for range rapid.IntRange(1, 12).Draw(t, "events") {
			event := rapid.SampledFrom([]string{"start", "start", "kill", "leave", "cut or heal"}).Draw(t, "event")
			if event == "start" || len(m.gateways) == 0 {
				m.start()
			} else {
				i := rapid.IntRange(0, len(m.gateways)-1).Draw(t, "gateway")
				switch event {
				case "kill":
					m.gateways = slices.Delete(m.gateways, i, i+1)
				case "leave":
					m.gateways[i].leaving = true
				default:
					m.gateways[i].cutOff = !m.gateways[i].cutOff
				}
			}
			for range rapid.IntRange(0, 2*leaseBeats).Draw(t, "beats") {
				m.beat()
			}
		}

		m.start()
		for _, g := range m.gateways {
			g.cutOff = false
		}
		for range 3 * leaseBeats {
			m.beat()
		}
		epochs := slices.Clone(m.epochs)
		for range 2 * leaseBeats {
			m.beat()
		}
		if !slices.Equal(epochs, m.epochs) {
			t.Fatalf("the partitions still move: the epochs went from %v to %v", epochs, m.epochs)
		}
		for _, g := range m.gateways {
			if held, share := len(g.plan.Status.Holdings), partitions/len(m.gateways); g.leaving || held < share || held > share+1 {
				t.Fatalf("%s (leaving: %v) holds %d of %d partitions among %d gateways", g.self, g.leaving, held, partitions, len(m.gateways))
			}
			for partition, owner := range g.plan.Owners {
				if owner.ID == "" || owner.ID != m.writers[partition] || owner.Epoch != m.epochs[partition] {
					t.Fatalf("%s routes partition %d to %+v, but its log belongs to %q", g.self, partition, owner, m.writers[partition])
				}
			}
		}
	})
}
