package trunk

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// A node is a Set whose way to NATS can be cut.
type node struct {
	*Set[*node]
	trunk  *Trunk // the newest
	proxy  *rig.Proxy
	conn   *nats.Conn
	stop   func()
	opened chan *Trunk
	closed chan error
	frames chan []byte
	errs   atomic.Int64 // such as a slow consumer
}

func (n *node) Handle(_ wire.Kind, payload []byte) error {
	if string(payload) == "rubbish" {
		return wire.ErrMalformed
	}
	n.frames <- bytes.Clone(payload)
	return nil
}
func (n *node) Start()            { n.opened <- n.trunk }
func (n *node) Flush()            {}
func (n *node) Close(cause error) { n.closed <- cause }

func newServer(t *testing.T, options server.Options) *server.Server {
	options.Host, options.Port, options.NoLog, options.NoSigs = "127.0.0.1", -1, true, true
	options.MaxPending = 4 * windowBytes
	s := rig.Must(server.NewServer(&options))
	s.Start()
	t.Cleanup(s.Shutdown)
	s.ReadyForConnections(rig.Timeout)
	return s
}

// start runs a Set with a NATS connection of its own. The config needs its ID and Beat.
func start(t *testing.T, config Config, url string, options ...nats.Option) *node {
	n := &node{opened: make(chan *Trunk, 99), closed: make(chan error, 99), frames: make(chan []byte, 16)}
	n.conn = rig.Must(nats.Connect(url, append(options, nats.MaxReconnects(-1), nats.ReconnectWait(time.Millisecond),
		nats.ReconnectJitter(0, 0), nats.ReconnectBufSize(-1), nats.Timeout(rig.Timeout),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) { n.errs.Add(1) }))...))
	config.Conn = n.conn
	config.Members = cmp.Or(config.Members, new(Members))
	config.Subject = cmp.Or(config.Subject, "test")
	config.Timeout = 10 * config.Beat
	n.Set = NewSet(config, func(t *Trunk) *node {
		n.trunk = t
		return n
	})
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- n.Run(ctx) }()
	n.stop = sync.OnceFunc(func() {
		cancel()
		rig.Check(t, <-done)
		// Flush takes its timer from a global pool, so it must not be called in fake time, where there is no proxy.
		if n.proxy != nil {
			_ = n.conn.Flush()
		}
		n.conn.Close()
	})
	t.Cleanup(n.stop)
	return n
}

// pair returns two nodes whose connections to NATS can be cut.
func pair(t *testing.T, beat time.Duration) (a, b *node) {
	t.Parallel()
	s := newServer(t, server.Options{})
	behindProxy := func(id string) *node {
		proxy := rig.NewProxy(t, s.Addr().String())
		n := start(t, Config{ID: id, Beat: beat}, proxy.Addr())
		n.proxy = proxy
		return n
	}
	return behindProxy("a"), behindProxy("b")
}

// inFakeTime runs a test under synctest, with a NATS server that is reached through memory.
func inFakeTime(t *testing.T, test func(t *testing.T, start func(Config) *node)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // The server's last goroutines end on timers.
		s := newServer(t, server.Options{DontListen: true})
		test(t, func(config Config) *node { return start(t, config, "", nats.InProcessServer(s)) })
	})
}

func put(t *Trunk, payload []byte) {
	t.Out.Append(func(b []byte) []byte { return append(wire.AppendHeader(b, 1, len(payload)), payload...) })
	t.Out.Flush()
}

// numbered returns frames of many sizes, some larger than a NATS message may be.
func numbered(i int) []byte {
	size := i * 7919 % 3000
	if i%2000 == 107 {
		size = 3 << 20
	}
	return binary.BigEndian.AppendUint32(make([]byte, size), uint32(i))
}

func expect(t *testing.T, n *node, from, to int) {
	t.Helper()
	for i := from; i < to; i++ {
		if got := rig.Next(t, n.frames); !bytes.Equal(got, numbered(i)) {
			t.Fatalf("frame %d has %d bytes and ends in %x", i, len(got), got[len(got)-4:])
		}
	}
}

func TestFramesOutliveCutsOfEitherSide(t *testing.T) {
	a, b := pair(t, 500*time.Millisecond)
	out := rig.Next(t, a.opened)
	for round := range 4 {
		b.proxy.Stall()
		before := a.conn.Stats().OutBytes
		for i := range 1000 {
			put(out, numbered(round*1000+i))
		}
		rig.Eventually(t, "some are on their way", func() bool { return a.conn.Stats().OutBytes > before+maxSegment })
		b.proxy.Cut()
		if round%2 == 1 {
			a.proxy.Cut()
		}
		expect(t, b, round*1000, round*1000+1000)
	}
	if a.Retransmitted() == 0 || len(a.closed)+len(b.closed) > 0 {
		t.Errorf("%d segments were repeated and %d trunks ended; want some and none", a.Retransmitted(), len(a.closed)+len(b.closed))
	}
}

func TestAReaderThatStopsIsSentOneWindow(t *testing.T) {
	inFakeTime(t, func(t *testing.T, start func(Config) *node) {
		// With this interval the reader does not pass for dead, and no beat helps the stream along.
		a, b := start(Config{ID: "a", Beat: time.Hour}), start(Config{ID: "b", Beat: time.Hour})
		out := rig.Next(t, a.opened)
		const n = 4000 // several windows
		for i := range n {
			put(out, numbered(i))
		}
		expect(t, b, 0, 1)
		synctest.Wait() // The sender has now sent all that it ever would.
		if sent := a.conn.Stats().OutBytes; sent > windowBytes+2*maxSegment {
			t.Errorf("%d bytes were sent to a reader that takes none", sent)
		}
		expect(t, b, 1, n)
		if b.errs.Load() > 0 || b.conn.Stats().Reconnects > 0 {
			t.Error("NATS saw a slow consumer")
		}
	})
}

func TestAllSetsOfAGatewayAgreeOnWhoIsAlive(t *testing.T) {
	inFakeTime(t, func(t *testing.T, start func(Config) *node) {
		const beat = time.Second
		members := new(Members)
		var near, far []*node
		var trunks []*Trunk
		for i, subject := range []string{"first", "second"} {
			near = append(near, start(Config{ID: "a", Beat: beat, Subject: subject, Members: members}))
			far = append(far, start(Config{ID: "b", Beat: beat, Subject: subject}))
			trunks = append(trunks, rig.Next(t, near[i].opened))
		}
		expectAfter := func(beats time.Duration, late bool, ended int) {
			t.Helper()
			time.Sleep(beats * beat)
			synctest.Wait()
			for i, n := range near {
				if trunks[i].Late() != late || len(n.closed) != ended || i == 0 && len(n.Handlers()) != 1-ended {
					t.Fatalf("Set %d: late is %v and %d trunks ended; want %v and %d", i, trunks[i].Late(), len(n.closed), late, ended)
				}
			}
		}
		expectAfter(20, false, 0)
		far[0].conn.Close() // Calls on this trunk must not wait for ever because the other one works.
		expectAfter(5, true, 0)
		expectAfter(7, true, 1)
		expectAfter(50, true, 1)
		if len(near[1].Handlers()) != 1 {
			t.Error("the trunk that works has not opened again")
		}
	})
}

func TestHowTrunksEnd(t *testing.T) {
	a, b := pair(t, 100*time.Millisecond)
	ends := func(n *node, want error) {
		t.Helper()
		if got := rig.Next(t, n.closed); !errors.Is(got, want) {
			t.Fatalf("it ended with %q, want %q", got, want)
		}
	}
	put(rig.Next(t, a.opened), []byte("rubbish"))
	ends(b, wire.ErrMalformed)
	ends(a, ErrReset)

	rig.Next(t, a.opened).Reset(context.Canceled)
	ends(a, context.Canceled)
	out := rig.Next(t, a.opened)
	put(out, numbered(0))
	expect(t, b, 0, 1)
	for len(b.closed) > 0 { // it may not have heard of the trunk that was reset
		ends(b, ErrReset)
	}

	b.proxy.SetDown(true)
	put(out, numbered(1))
	rig.Eventually(t, "b is late", out.Late)
	ends(a, ErrSilent)
	ends(b, ErrSilent)
	b.proxy.SetDown(false)

	put(rig.Next(t, a.opened), numbered(2))
	a.stop()
	expect(t, b, 2, 3)
	ends(b, ErrLeft)
}

func FuzzHeader(f *testing.F) {
	f.Add(append(header{flagGap, 1, 2, 3}.append(nil), "segment"...))
	f.Fuzz(func(t *testing.T, message []byte) {
		if h, segment, ok := parse(message); ok && !bytes.Equal(append(h.append(nil), segment...), message) {
			t.Errorf("%x came back as %v and %x", message, h, segment)
		}
	})
}
