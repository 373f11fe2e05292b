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
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const heldUp = "kept messages are held up"

var listeners = []string{"gateway", "stomp", "gt06", "http", "balancer"}

// limitFiles changes how many files the running server may open.
func (s *site) limitFiles(most uint64) { s.limit(unix.RLIMIT_NOFILE, most, 512) }

// keepMuch starts a commit so large that the store needs new files for it.
func (s *site) keepMuch() <-chan error {
	m, done := &agent.Message{Body: make([]byte, 1<<20)}, make(chan error, 1)
	rand.Read(m.Body)
	go func() { done <- s.commit(s.asker, "queue:much", 12, m) }()
	return done
}

func (s *site) expectKept(want int) {
	s.Helper()
	got := 0
	for _, err := range s.agent().Browse(s.ctx, "queue:much", "") {
		s.check(err)
		got++
	}
	if got != want {
		s.Errorf("%d messages are kept, want %d", got, want)
	}
}

func TestConnectionsCannotTakeTheStoresDescriptors(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.limitFiles(512)
	var hangUps []func()
	for _, listener := range listeners {
		if listener == "http" {
			rig.Eventually(t, "links are turned away", func() bool { return s.log.has("raise the limit on open files") })
			s.check(s.get("http", "Accept: */*"))
		}
		hangUps = append(hangUps, s.dialMany(listener, 300))
	}
	s.check(rig.Next(t, s.keepMuch()))
	s.expectServing()
	if s.log.has(heldUp) {
		t.Error("the store ran out of descriptors")
	}
	s.expectCalm()
	for _, hangUp := range hangUps {
		hangUp()
	}
	s.expectKept(12)
	s.check(s.stomp().do(""))
}

func TestAServerThatCanOpenNothingWaitsAndRecovers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.limitFiles(3)
	for _, listener := range listeners {
		s.dialMany(listener, 3)
	}
	kept := s.keepMuch()
	rig.Eventually(t, "the store waits", func() bool { return s.log.has(heldUp) })
	s.expectCalm()
	s.expectServing()

	s.limitFiles(512)
	s.check(rig.Next(t, kept))
	s.expectKept(12)
	s.check(errors.Join(s.stomp().do(""), s.get("http", "Accept: */*")))
}

func TestAServerOnADiskThatOthersFillWaitsAndRecovers(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	under := []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=96m,mode=700 none "$0" && exec "$@"`, data}
	if out, err := exec.Command(under[0], append(under[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("needs the right to mount a small disk in a namespace: %v: %s", err, out)
	}
	s := startSite(t, data, under)
	disk := fmt.Sprintf("/proc/%d/root%s", s.Cmd.Process.Pid, data)
	filler, err := os.Create(disk + "/filler")
	s.check(err)
	defer filler.Close()
	leave := func(free int64) {
		var usage unix.Statfs_t
		s.check(errors.Join(filler.Truncate(0), unix.Statfs(disk, &usage)))
		s.check(unix.Fallocate(int(filler.Fd()), 0, 0, int64(usage.Bavail)*int64(usage.Bsize)-free)) //nolint:unconvert // Bsize differs by platform
	}

	s.check(s.send(s.asker, "queue:early", nil))
	leave(0)
	for _, to := range []string{"queue:much", "queue:new"} {
		if err := s.send(s.asker, to, nil); !errors.Is(err, agent.ErrDiskFull) || !strings.Contains(err.Error(), "free some space") {
			t.Errorf("a send to %s on a full disk: %v", to, err)
		}
	}
	early, err := s.agent().Subscribe(s.ctx, "queue:early", agent.SubscribeOptions{Ack: agent.ClientAck})
	s.check(err)
	m, err := early.Receive(s.ctx)
	s.check(err)
	s.check(m.Ack(s.ctx))

	leave(1 << 20) // above the reserve, so the disk fills up in the middle of the commit
	kept := s.keepMuch()
	rig.Eventually(t, "the store waits", func() bool { return s.log.has(heldUp) })
	s.expectCalm()
	s.expectServing()

	s.check(filler.Truncate(0))
	s.check(rig.Next(t, kept))
	s.expectKept(12)
	rig.Eventually(t, "sends are taken again", func() bool { return s.send(s.asker, "queue:much", nil) == nil })
}

// Each link stays within its own limits here, and together they ask for ten times what they may hold.
func TestLinksTogetherHoldBoundedMemory(t *testing.T) {
	const links, mibEach = 16, 10
	publish := func(s *site) {
		s.check(s.asker.Notify(s.ctx, "topic:wide", &agent.Message{Body: make([]byte, 1<<20)}))
	}
	for what, burden := range map[string]func(*site){
		"open transactions": func(s *site) {
			frames, first := staged(mibEach, 1<<20), s.link()
			s.check(ping(first, staged(14, 1<<20))) // with a frame in the making, it just fits
			for range links {
				_ = ping(s.link(), frames) // it may be the one to go
			}
			if err := fmt.Sprint(stream.Expect(first, 0, new(wire.Close))); !strings.Contains(err, "commit sooner, or raise gateway.total-buffers") {
				s.Errorf("the largest was told: %s", err)
			}
		},
		"unfinished frames": func(s *site) {
			const size = mibEach << 20
			most := append(wire.AppendHeader(nil, wire.KindKept, size), make([]byte, size-1)...)
			for range links {
				_, _ = s.link().Write(most) // it may be the one to go
			}
		},
		"unread by Agents": func(s *site) {
			for range links {
				link := s.link()
				for id := range uint64(mibEach) {
					s.check(stream.Exchange(link, wire.KindSubscribe, &wire.Subscribe{Id: id + 1, To: "topic:wide", Live: 1}, wire.KindAnswer, new(wire.Answer)))
				}
			}
			publish(s)
		},
		"unread by STOMP clients": func(s *site) {
			for range links {
				c := s.stomp()
				for id := range mibEach {
					s.check(c.do(fmt.Sprintf("SUBSCRIBE|id:%d|destination:/topic/wide||^", id)))
				}
			}
			publish(s)
		},
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "--gateway.total-buffers=16MiB", "--gateway.link-backlog=16MiB", "--gateway.max-body=16MiB")
			burden(s)
			rig.Eventually(t, "all but those that fit are closed", func() bool { return s.Metric(`mooring_gateway_links_closed_total{reason="slow"}`) >= links-4 })
			s.expectServing()
			s.expectPeakBelow(256)
		})
	}
}
