package mesh

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/cluster/trunk"
	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/fleet/presence"
	"github.com/mooring/mooring/internal/testkit/seeded"
	"github.com/mooring/mooring/pkg/wire"
)

// unplugged returns a Mesh that does not run, and peers that it can be told of.
func unplugged(keeps bool, nodes ...string) (m *Mesh, peers []*peer) {
	m = New(&cluster.Node{Settings: cluster.DefaultSettings(), ID: "self"}, nil)
	for i := 0; keeps && i < len(m.parts); i++ {
		m.parts[i].fleet = presence.New(time.Now(), nil, func(*wire.Terminal) {})
	}
	for _, node := range nodes {
		peers = append(peers, &peer{mesh: m, trunk: &trunk.Trunk{Node: node}, data: new(broker.Remote)})
	}
	return m, peers
}

func TestAWokenFormerKeeperDoesNotEraseTheTrueOne(t *testing.T) {
	m, peers := unplugged(false, "heir", "woken")
	heir, woken := peers[0], peers[1]
	heir.onKeeping(&meshpb.Keeping{Keeps: true})
	for _, leave := range []func(){func() { woken.onKeeping(&meshpb.Keeping{}) }, func() { m.parts[0].forget(woken, "lost") }} {
		woken.onKeeping(&meshpb.Keeping{Keeps: true})
		leave()
		if _, keeper := m.parts[0].keptBy(); keeper != heir {
			t.Errorf("the keeper is %v", keeper)
		}
	}
}

func TestTheHolderIsTheNewestWhateverOrderTheNewsComesIn(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		m, peers := unplugged(true, "a", "b", "c")
		holds := make(map[*peer]int64)
		t.Repeat(map[string]func(*rapid.T){
			"hold": func(t *rapid.T) {
				p := rapid.SampledFrom(peers).Draw(t, "peer")
				holds[p] = rapid.Int64Range(1, 4).Draw(t, "since")
				p.onHold(&meshpb.Hold{Name: "cam", Since: holds[p], Address: "somewhere"})
			},
			"release": func(t *rapid.T) {
				p := rapid.SampledFrom(peers).Draw(t, "peer")
				delete(holds, p)
				if rapid.Bool().Draw(t, "lost") {
					m.partOf("cam").forget(p, "lost")
				} else {
					p.onRelease(&meshpb.Release{Name: "cam"})
				}
			},
			"": func(t *rapid.T) {
				want, newest := (*broker.Remote)(nil), int64(1)
				for _, p := range peers {
					if holds[p] >= newest {
						want, newest = p.data, holds[p]
					}
				}
				online, _ := m.Online()
				if got, _ := m.Locate("cam"); got != want || online != min(len(holds), 1) || len(m.partOf("cam").older["cam"]) != max(len(holds)-1, 0) {
					t.Fatalf("with holds %v, the holder is %p, want %p; %d are online", holds, got, want, online)
				}
			},
		})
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
			m, peers := unplugged(keeps, "other")
			before, n := heap(), 0
			var frame []byte
			frames := wire.Splitter{Limit: 1 << 10}
			for ; b.Loop(); n++ {
				frame = wire.AppendFrame(frame[:0], meshpb.KindHold, &meshpb.Hold{
					Name: fmt.Sprintf("camera-%09d", n*7919%1e9), Since: time.Now().UnixMicro(), Instance: 1, Address: "203.0.113.100:54321",
				})
				if err := frames.Feed(frame, peers[0].Handle); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric((heap()-before)/float64(n), "heap-B/link")
			b.ReportMetric(float64(len(frame)), "wire-B/link")
			runtime.KeepAlive(m)
		})
	}
}
