package trunk

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// A node is a Set whose way to NATS can be cut.
type node struct {
	*Set
	line   *rig.Line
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
func (n *node) Flush()            {}
func (n *node) Close(cause error) { n.closed <- cause }

func pair(t *testing.T, beat time.Duration) (a, b *node) {
	t.Parallel()
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, NoLog: true, NoSigs: true, MaxPending: 4 * windowBytes})
	rig.Check(t, err)
	s.Start()
	t.Cleanup(s.Shutdown)
	s.ReadyForConnections(rig.Patience)
	start := func(id string) *node {
		n := &node{line: rig.NewLine(t, s.Addr().String()), opened: make(chan *Trunk, 99), closed: make(chan error, 99), frames: make(chan []byte, 16)}
		n.conn, err = nats.Connect(n.line.Addr(), nats.MaxReconnects(-1), nats.ReconnectWait(time.Millisecond), nats.ReconnectJitter(0, 0),
			nats.ReconnectBufSize(-1), nats.Timeout(rig.Patience), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) { n.errs.Add(1) }))
		rig.Check(t, err)
		n.Set = New(Config{Conn: n.conn, Subject: "test", Node: id, Beat: beat, Open: func(t *Trunk) Handler { n.opened <- t; return n }})
		ctx, cancel := context.WithCancel(context.Background())
		done := make(chan error)
		go func() { done <- n.Run(ctx) }()
		n.stop = sync.OnceFunc(func() { cancel(); rig.Check(t, <-done); _ = n.conn.Flush(); n.conn.Close() })
		t.Cleanup(n.stop)
		return n
	}
	return start("a"), start("b")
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
	a, b := pair(t, 0)
	out := rig.Next(t, a.opened)
	for round := range 4 {
		b.line.Stall()
		before := a.conn.Stats().OutBytes
		for i := range 1000 {
			put(out, numbered(round*1000+i))
		}
		rig.Eventually(t, "some are on their way", func() bool { return a.conn.Stats().OutBytes > before+maxPiece })
		b.line.Cut()
		if round%2 == 1 {
			a.line.Cut()
		}
		expect(t, b, round*1000, round*1000+1000)
	}
	if a.Repeated() == 0 || len(a.closed)+len(b.closed) > 0 {
		t.Errorf("%d pieces were repeated and %d trunks ended; want some and none", a.Repeated(), len(a.closed)+len(b.closed))
	}
}

func TestAReaderThatStopsIsSentOneWindow(t *testing.T) {
	a, b := pair(t, time.Minute) // so that the reader does not pass for dead, and no beat helps it along
	out := rig.Next(t, a.opened)
	const n = 4000 // several windows
	for i := range n {
		put(out, numbered(i))
	}
	expect(t, b, 0, 1)
	time.Sleep(100 * time.Millisecond) // time to go wrong
	if sent := a.conn.Stats().OutBytes; sent > windowBytes+2*maxPiece {
		t.Errorf("%d bytes were sent to a reader that takes none", sent)
	}
	expect(t, b, 1, n)
	if b.errs.Load() > 0 || b.conn.Stats().Reconnects > 0 {
		t.Error("NATS saw a slow consumer")
	}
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

	b.line.SetDown(true)
	put(out, numbered(1))
	rig.Eventually(t, "b is late", out.Late)
	ends(a, ErrSilent)
	ends(b, ErrSilent)
	b.line.SetDown(false)

	put(rig.Next(t, a.opened), numbered(2))
	a.stop()
	expect(t, b, 2, 3)
	ends(b, ErrLeft)
}

func FuzzHeader(f *testing.F) {
	f.Add(append(header{flagMissing, 1, 2, 3}.append(nil), "piece"...))
	f.Fuzz(func(t *testing.T, message []byte) {
		if h, piece, ok := parse(message); ok && !bytes.Equal(append(h.append(nil), piece...), message) {
			t.Errorf("%x came back as %v and %x", message, h, piece)
		}
	})
}
