package soak

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

func TestMain(m *testing.M) { rig.Main(m) }

// shortestJudged is the run in which the store's logs and the fleet's history have time to fill.
const shortestJudged = 15 * time.Minute

// start runs the tiers as processes. The listeners for STOMP and trackers have fixed ports, on an
// address of their own, so that clients find them again after a restart.
func start(t *testing.T) *testbed.Deployment {
	host := rig.Loopback()
	trackers := fmt.Sprintf(`[{protocol: jt808, listen: "%s:17611", allow: ["*"]}, {protocol: gt06, listen: "%[1]s:17612", allow: ["*"]}]`, host)
	return testbed.New(t).StartTiers(testbed.Tiers{
		Host:    host,
		All:     []string{"--log.level", "error"},
		Gateway: []string{"--stomp.listen", "17613", "--stomp.tls=false", "--queues.resend-window", "1m", "--devices", trackers},
		Login:   []string{"--login.heartbeat", "2s"},
	})
}

// In the first quarter each tier is stopped once and killed once. A restart would hide a leak, so
// from then on only the second login server has any, and all the others are measured.
func TestSoak(t *testing.T) {
	given := os.Getenv("MOORING_SOAK")
	if given == "" || runtime.GOOS != "linux" {
		t.Skip("on Linux, MOORING_SOAK=20m runs it")
	}
	length, err := time.ParseDuration(given)
	if err != nil || length < time.Minute {
		t.Fatalf("MOORING_SOAK is %q; give a time of a minute or more, such as 20m", given)
	}
	d := start(t)
	l := startLoad(t, d)
	signals := []os.Signal{syscall.SIGTERM, os.Kill}
	for _, signal := range signals {
		for _, p := range []*rig.Process{d.Balancer, d.Logins[0], d.Gateway} {
			time.Sleep(length / 24)
			p.Stop(signal)
			p.Start()
		}
	}

	const samples = 300
	r := make(record)
	var early map[string]int
	for i := range samples {
		time.Sleep(length * 3 / 4 / samples)
		r.sample(t, d)
		if i%30 == 15 {
			d.Logins[1].Stop(signals[i/30%2])
			d.Logins[1].Start()
		}
		if i == samples*2/3 {
			early = l.counts()
		}
	}
	total := l.counts()
	for _, kind := range kinds {
		t.Logf("%-16s %d", kind, total[kind])
		if total[kind] == early[kind] {
			t.Errorf("there were no %s in the last quarter", kind)
		}
	}
	l.finish()
	for _, key := range slices.Sorted(maps.Keys(r)) {
		thirds, level := r[key].judge(r[key].samples)
		t.Logf("%-26s %s", key, thirds)
		if !level && length >= shortestJudged {
			t.Errorf("%s does not level off", key)
		}
	}
}

type series struct {
	gauge
	samples []float64
}

// A record has the samples of each gauge of each process.
type record map[string]series

func (r record) add(process string, g gauge, value float64) {
	key := process + " " + g.name
	r[key] = series{g, append(r[key].samples, value)}
}

func (r record) sample(t *testing.T, d *testbed.Deployment) {
	for _, p := range []*rig.Process{d.Balancer, d.Logins[0], d.Gateway} {
		r.add(p.Program, heap, p.Metric("go_memstats_heap_alloc_bytes"))
		r.add(p.Program, resident, p.Metric("process_resident_memory_bytes"))
		r.add(p.Program, goroutines, p.Metric("go_goroutines"))
		r.add(p.Program, descriptors, p.Metric("process_open_fds"))
	}
	var size int64
	rig.Check(t, filepath.Walk(d.Settings.Data, func(_ string, info fs.FileInfo, err error) error {
		if err == nil { // or the store has just deleted it
			size += info.Size()
		}
		return nil
	}))
	r.add("gateway", disk, float64(size))

	var own runtime.MemStats
	runtime.ReadMemStats(&own)
	open, err := os.ReadDir("/proc/self/fd")
	rig.Check(t, err)
	r.add("clients", heap, float64(own.HeapAlloc))
	r.add("clients", goroutines, float64(runtime.NumGoroutine()))
	r.add("clients", descriptors, float64(len(open)))
}
