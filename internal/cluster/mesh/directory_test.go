package mesh

import (
	"fmt"
	"log/slog"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/auth"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/cluster/trunk"
	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/internal/fleet/presence"
	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/seeded"
	"github.com/mooring/mooring/pkg/wire"
)

// offlineMesh returns a Mesh that does not run, and remotes that it can be told of.
func offlineMesh(keeps bool, nodes ...string) (m *Mesh, remotes []*remote) {
	m = New(&cluster.Node{Settings: cluster.DefaultSettings(), ID: "self"}, nil)
	for i := 0; keeps && i < len(m.shards); i++ {
		m.shards[i].presence = presence.New(time.Now(), nil, func(*wire.Terminal) {})
	}
	for _, node := range nodes {
		remotes = append(remotes, &remote{mesh: m, trunk: &trunk.Trunk{ID: node}, data: new(broker.Remote)})
	}
	return m, remotes
}

func TestAWokenFormerOwnerDoesNotEraseTheTrueOne(t *testing.T) {
	m, remotes := offlineMesh(false, "nextOwner", "woken")
	nextOwner, woken := remotes[0], remotes[1]
	nextOwner.onOwnership(&meshpb.Keeping{Keeps: true})
	for _, leave := range []func(){func() { woken.onOwnership(&meshpb.Keeping{}) }, func() { m.shards[0].forget(woken, "lost") }} {
		woken.onOwnership(&meshpb.Keeping{Keeps: true})
		leave()
		if _, owner := m.shards[0].owner(); owner != nextOwner {
			t.Errorf("the owner is %v", owner)
		}
	}
}

func TestTheHolderIsTheNewestWhateverOrderTheNewsComesIn(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		m, remotes := offlineMesh(true, "a", "b", "c")
		holds := make(map[*remote]int64)
		t.Repeat(map[string]func(*rapid.T){
			"hold": func(t *rapid.T) {
				p := rapid.SampledFrom(remotes).Draw(t, "peer")
				holds[p] = rapid.Int64Range(1, 4).Draw(t, "since")
				p.onConnected(&meshpb.Hold{Name: "cam", Since: holds[p], Address: "somewhere"})
			},
			"release": func(t *rapid.T) {
				p := rapid.SampledFrom(remotes).Draw(t, "peer")
				delete(holds, p)
				if rapid.Bool().Draw(t, "lost") {
					m.shardOf("cam").forget(p, "lost")
				} else {
					p.onDisconnected(&meshpb.Release{Name: "cam"})
				}
			},
			"": func(t *rapid.T) {
				want, newest := (*broker.Remote)(nil), int64(1)
				for _, p := range remotes {
					if holds[p] >= newest {
						want, newest = p.data, holds[p]
					}
				}
				online, _ := m.Online()
				if got, _ := m.Locate("cam"); got != want || online != min(len(holds), 1) || len(m.shardOf("cam").older["cam"]) != max(len(holds)-1, 0) {
					t.Fatalf("with holds %v, the holder is %p, want %p; %d are online", holds, got, want, online)
				}
			},
		})
	})
}

// countingQueues count the records that they are given.
type countingQueues struct {
	fleet.Queues
	records int
}

func (q *countingQueues) WriteRecord(*queue.Write, *queue.Message) { q.records++ }

func TestAPartitionThatIsLostRecordsNoMoreEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, _ := offlineMesh(false)
		broker.New(broker.Options{
			Auth: new(auth.Authenticator), Queues: new(broker.SingleQueues), Mesh: m, Fleet: fleet.NewHost(fleet.DefaultSettings(), slog.Default(), nil),
		})
		noted := new(countingQueues)
		lost, err := m.TrackPresence(0, pipes.NullStore{}, noted, func(err error) { t.Error(err) })
		rig.Check(t, err)
		table, _ := m.shards[0].owner() // as a report that is under way has it
		table.Connected(time.Now(), "early", "address", 0)
		lost()
		table.Connected(time.Now(), "late", "address", 0)
		synctest.Wait()
		if noted.records != 1 {
			t.Errorf("%d events were noted, want the early one", noted.records)
		}
	})
}

// BenchmarkLink gives what a link on another gateway costs this one. Run it with -benchtime 1000000x.
func BenchmarkLink(b *testing.B) {
	for name, keeps := range map[string]bool{"route": false, "route and presence": true} {
		b.Run(name, func(b *testing.B) {
			heap := func() float64 {
				var stats runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&stats)
				return float64(stats.HeapAlloc)
			}
			m, remotes := offlineMesh(keeps, "other")
			before, n := heap(), 0
			var frame []byte
			frames := wire.Splitter{Limit: 1 << 10}
			for ; b.Loop(); n++ {
				frame = wire.AppendFrame(frame[:0], meshpb.KindHold, &meshpb.Hold{
					Name: fmt.Sprintf("camera-%09d", n*7919%1e9), Since: time.Now().UnixMicro(), Instance: 1, Address: "203.0.113.100:54321",
				})
				if err := frames.Feed(frame, remotes[0].Handle); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric((heap()-before)/float64(n), "heap-B/link")
			b.ReportMetric(float64(len(frame)), "wire-B/link")
			runtime.KeepAlive(m)
		})
	}
}
