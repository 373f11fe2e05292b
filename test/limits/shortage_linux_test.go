package limits

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const heldUp = "persistent messages are held up"

var listeners = []string{"gateway", "stomp", "gt06", "http", "balancer"}

// limitFiles changes how many files the running server may open.
func limitFiles(d *testbed.Deployment, most uint64) {
	setResourceLimit(d, unix.RLIMIT_NOFILE, most, 512)
}

// startLargeCommit starts a commit so large that the store needs new files for it.
func startLargeCommit(d *testbed.Deployment) <-chan error {
	m, done := &agent.Message{Body: make([]byte, 1<<20)}, make(chan error, 1)
	rand.Read(m.Body)
	go func() { done <- commit(d, d.Admin, "queue:much", 12, m) }()
	return done
}

func expectStored(d *testbed.Deployment, want int) {
	d.Helper()
	got := 0
	for _, err := range newAgent(d).Browse(d.Ctx, "queue:much", "") {
		d.Check(err)
		got++
	}
	if got != want {
		d.Errorf("%d messages are kept, want %d", got, want)
	}
}

func TestConnectionsCannotTakeTheStoresDescriptors(t *testing.T) {
	t.Parallel()
	d := start(t)
	limitFiles(d, 512)
	var hangUps []func()
	for _, listener := range listeners {
		if listener == "http" {
			rig.Eventually(t, "links are turned away", func() bool { return d.Logs.Count("raise the limit on open files") > 0 })
			d.Check(httpGet(d, "http", "Accept: */*"))
		}
		hangUps = append(hangUps, dialMany(d, listener, 300))
	}
	d.Check(rig.Next(t, startLargeCommit(d)))
	expectServing(d)
	if d.Logs.Count(heldUp) > 0 {
		t.Error("the store ran out of descriptors")
	}
	expectIdle(d)
	for _, hangUp := range hangUps {
		hangUp()
	}
	expectStored(d, 12)
	d.Check(connectSTOMP(d).do(""))
}

func TestAServerThatCanOpenNothingWaitsAndRecovers(t *testing.T) {
	t.Parallel()
	d := start(t)
	limitFiles(d, 3)
	for _, listener := range listeners {
		dialMany(d, listener, 3)
	}
	kept := startLargeCommit(d)
	rig.Eventually(t, "the store waits", func() bool { return d.Logs.Count(heldUp) > 0 })
	expectIdle(d)
	expectServing(d)

	limitFiles(d, 512)
	d.Check(rig.Next(t, kept))
	expectStored(d, 12)
	d.Check(errors.Join(connectSTOMP(d).do(""), httpGet(d, "http", "Accept: */*")))
}

func TestAServerOnADiskThatOthersFillWaitsAndRecovers(t *testing.T) {
	t.Parallel()
	d := testbed.New(t)
	data := d.Settings.Data
	under := []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=96m,mode=700 none "$0" && exec "$@"`, data}
	if out, err := exec.Command(under[0], append(under[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("needs the right to mount a small disk in a namespace: %v: %s", err, out)
	}
	startUnder(d, under)
	disk := fmt.Sprintf("/proc/%d/root%s", d.Up.Cmd.Process.Pid, data)
	filler, err := os.Create(disk + "/filler")
	d.Check(err)
	defer filler.Close()
	leave := func(free int64) {
		var usage unix.Statfs_t
		d.Check(errors.Join(filler.Truncate(0), unix.Statfs(disk, &usage)))
		d.Check(unix.Fallocate(int(filler.Fd()), 0, 0, int64(usage.Bavail)*int64(usage.Bsize)-free)) //nolint:unconvert // Bsize differs by platform
	}

	d.Check(d.TrySend(d.Admin, "queue:early", nil))
	leave(0)
	for _, to := range []string{"queue:much", "queue:new"} {
		if err := d.TrySend(d.Admin, to, nil); !errors.Is(err, agent.ErrDiskFull) || !strings.Contains(err.Error(), "free some space") {
			t.Errorf("a send to %s on a full disk: %v", to, err)
		}
	}
	early, err := newAgent(d).Subscribe(d.Ctx, "queue:early", agent.SubscribeOptions{Ack: agent.ClientAck})
	d.Check(err)
	m, err := early.Receive(d.Ctx)
	d.Check(err)
	d.Check(m.Ack(d.Ctx))

	leave(1 << 20) // above the reserve, so the disk fills up in the middle of the commit
	kept := startLargeCommit(d)
	rig.Eventually(t, "the store waits", func() bool { return d.Logs.Count(heldUp) > 0 })
	expectIdle(d)
	expectServing(d)

	d.Check(filler.Truncate(0))
	d.Check(rig.Next(t, kept))
	expectStored(d, 12)
	rig.Eventually(t, "sends are taken again", func() bool { return d.TrySend(d.Admin, "queue:much", nil) == nil })
}

// Each connection stays within its own limits here, and together they ask for ten times what they may hold.
func TestConnectionsTogetherHoldBoundedMemory(t *testing.T) {
	const connections, mibEach = 16, 10
	publish := func(d *testbed.Deployment) {
		d.Check(d.Admin.Notify(d.Ctx, "topic:wide", &agent.Message{Body: make([]byte, 1<<20)}))
	}
	for what, burden := range map[string]func(*testbed.Deployment){
		"open transactions": func(d *testbed.Deployment) {
			frames, first := staged(mibEach, 1<<20), rawConnection(d)
			d.Check(ping(first, staged(14, 1<<20))) // with a frame in the making, it just fits
			for range connections {
				_ = ping(rawConnection(d), frames) // it may be the one to go
			}
			if err := fmt.Sprint(stream.Expect(first, 0, new(wire.Close))); !strings.Contains(err, "commit sooner, or raise gateway.total-buffers") {
				d.Errorf("the largest was told: %s", err)
			}
		},
		"unfinished frames": func(d *testbed.Deployment) {
			const size = mibEach << 20
			most := append(wire.AppendHeader(nil, wire.KindKept, size), make([]byte, size-1)...)
			for range connections {
				_, _ = rawConnection(d).Write(most) // it may be the one to go
			}
		},
		"unread by Agents": func(d *testbed.Deployment) {
			for range connections {
				conn := rawConnection(d)
				for id := range uint64(mibEach) {
					d.Check(stream.Exchange(conn, wire.KindSubscribe, &wire.Subscribe{Id: id + 1, To: "topic:wide", Live: 1}, wire.KindAnswer, new(wire.Answer)))
				}
			}
			publish(d)
		},
		"unread by STOMP clients": func(d *testbed.Deployment) {
			for range connections {
				c := connectSTOMP(d)
				for id := range mibEach {
					d.Check(c.do(fmt.Sprintf("SUBSCRIBE|id:%d|destination:/topic/wide||^", id)))
				}
			}
			publish(d)
		},
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			d := start(t, "--gateway.total-buffers=16MiB", "--gateway.link-backlog=16MiB", "--gateway.max-body=16MiB")
			burden(d)
			rig.Eventually(t, "all but those that fit are closed", func() bool { return d.Metric(`mooring_gateway_links_closed_total{reason="slow"}`) >= connections-4 })
			expectServing(d)
			expectPeakBelow(d, 256)
		})
	}
}
