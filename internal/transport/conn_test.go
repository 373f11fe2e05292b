package transport

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

var errTestOver = wire.Fail(wire.Code_CODE_SHUTDOWN, "the test is over")

func startRuntime(t *testing.T, park bool) *Runtime {
	r := rig.Must(Start(Options{
		Park:             park,
		MaxConns:         math.MaxInt,
		AcceptRate:       1 << 20,
		EstablishTimeout: time.Hour,
		MaxBuffered:      math.MaxInt64,
		Overloaded:       func() string { return "" },
		Refused:          func(string) {},
		Logger:           slog.New(slog.DiscardHandler),
	}))
	t.Cleanup(func() { r.Shutdown(errTestOver) })
	return r
}

func serve(t *testing.T, r *Runtime, l *Listener) {
	ctx, stop := context.WithCancel(t.Context())
	var accepting sync.WaitGroup
	accepting.Go(func() { r.Accept(ctx, l) })
	t.Cleanup(func() {
		stop()
		accepting.Wait()
	})
}

func tcpPair(t *testing.T) (near, far net.Conn) {
	listener := rig.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	far = rig.Must(net.Dial("tcp", listener.Addr().String()))
	near = rig.Must(listener.Accept())
	t.Cleanup(func() { far.Close() })
	return near, far
}

// A recorder is a Handler that keeps what it reads. Its fields have no lock, so the race detector checks each change of Receiver.
type recorder struct {
	t      *testing.T
	inCall atomic.Int32
	data   []byte
	tasks  int
	paused bool
	closed chan *wire.Failure
}

func newRecorder(t *testing.T) *recorder { return &recorder{t: t, closed: make(chan *wire.Failure, 1)} }

func (r *recorder) Ready() bool { return !r.paused }
func (r *recorder) Tick() error { return nil }

func (r *recorder) Read(data []byte) error {
	if r.inCall.Add(1) != 1 || r.paused {
		r.t.Error("a Read during another call, after the end, or while not ready")
	}
	r.data = append(r.data, data...)
	r.inCall.Add(-1)
	return nil
}

func (r *recorder) Closed(reason *wire.Failure) {
	r.inCall.Add(1)
	r.closed <- reason
}

// awaitClosed returns once Closed has been called.
func (r *recorder) awaitClosed() {
	r.t.Helper()
	if rig.Next(r.t, r.closed) == nil {
		r.t.Error("Closed was given no reason")
	}
}

// The end of a connection may come in the same event as its last bytes.
func TestAHandlerGetsAllBytesAndThenTheEnd(t *testing.T) {
	for _, park := range []bool{true, false} {
		r := startRuntime(t, park)
		for _, size := range []int{0, 1, 4 << 10, 4<<10 + 1, 64 << 10, 1 << 20} {
			near, far := tcpPair(t)
			want := bytes.Repeat([]byte{7}, size)
			go func() {
				defer far.Close()
				_, _ = far.Write(want) // What arrives tells whether this worked.
			}()
			h := newRecorder(t)
			r.Adopt(near, h, time.Minute)
			if reason := rig.Next(t, h.closed); !strings.Contains(reason.Text, "EOF") || !bytes.Equal(h.data, want) {
				t.Errorf("read %d bytes of %d, and then %v", len(h.data), size, reason)
			}
		}
	}
}

// Descriptors are reused all the while, so late events meet new owners too.
func TestReadingPostingAndClosingAtOnce(t *testing.T) {
	runtimes := []*Runtime{startRuntime(t, true), startRuntime(t, true), startRuntime(t, false)}
	var players sync.WaitGroup
	for seed := range uint64(8) {
		players.Go(func() {
			dice := rand.New(rand.NewPCG(seed, 0))
			for range 250 {
				playOneConnection(t, runtimes[dice.IntN(len(runtimes))], dice.IntN(12), dice.IntN(3) == 0, dice.IntN(20))
			}
		})
	}
	players.Wait()
}

func playOneConnection(t *testing.T, r *Runtime, writes int, clientCloses bool, tasks int) {
	near, far := tcpPair(t)
	defer far.Close()
	h := newRecorder(t)
	c := r.Adopt(near, h, time.Minute)
	var sides sync.WaitGroup
	defer sides.Wait()
	want := []byte("abcdefghijkl")[:writes]
	tasksRun := make(chan struct{})
	sides.Go(func() {
		for _, b := range want {
			_, _ = far.Write([]byte{b}) // The other side may have closed.
			runtime.Gosched()
		}
		<-tasksRun
		if clientCloses {
			far.Close()
		}
	})
	for range tasks {
		c.Post(func() {
			h.tasks++
			h.paused = !h.paused
		})
		runtime.Gosched()
	}
	c.Post(func() {
		h.paused = false
		close(tasksRun)
	})
	for i := 0; i < 2 && !clientCloses; i++ {
		sides.Go(func() {
			<-tasksRun
			c.Close(errTestOver)
		})
	}
	reason := <-h.closed
	if h.tasks != tasks || !bytes.HasPrefix(want, h.data) || clientCloses && len(h.data) != writes || clientCloses == (reason == errTestOver) {
		t.Errorf("%d of %d tasks, %q of %q, and then %v", h.tasks, tasks, h.data, want, reason)
	}
}

func TestAStormOnOneListenerTurnsNobodyAwayFromAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRuntime(t, false)
		var opened atomic.Int32
		listen := func() *pipes.Listener {
			socket := pipes.Listen()
			serve(t, r, &Listener{Socket: socket, Open: func(*Conn, io.ReadWriter) Handler {
				opened.Add(1)
				return newRecorder(t)
			}})
			return socket
		}
		stormy, calm := listen(), listen()
		for range maxUnestablished + 10 {
			stormy.Dial()
		}
		synctest.Wait()
		if got := opened.Load(); got != maxUnestablished {
			t.Fatalf("%d connections of the storm were taken, want %d", got, maxUnestablished)
		}
		calm.Dial()
		synctest.Wait()
		if opened.Load() != maxUnestablished+1 {
			t.Error("the other listener turned its client away")
		}
	})
}

func TestWriteCallbacksAndTimersRunWhenTheyAreDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		h := &ticker{recorder: newRecorder(t)}
		c := startRuntime(t, false).Adopt(near, h, time.Hour)
		var written atomic.Int32
		write := func() {
			c.Write(1, func(b []byte) []byte { return append(b, 'x') })
			c.AfterWrite(func() { written.Add(1) })
			c.Flush()
		}
		c.Post(write)
		synctest.Wait()
		c.Post(write)
		synctest.Wait()
		if written.Load() != 0 {
			t.Error("a callback ran before its bytes were taken")
		}
		rig.Must(far.Read(make([]byte, 1)))
		synctest.Wait()
		if written.Load() != 1 {
			t.Errorf("%d callbacks ran after the first byte, want 1", written.Load())
		}

		before := h.ticks.Load()
		c.SetTimer(time.Now().Add(time.Second))
		c.SetTimer(time.Now().Add(time.Minute))
		time.Sleep(59 * time.Second)
		early := h.ticks.Load()
		time.Sleep(2 * time.Second)
		if early != before || h.ticks.Load() != before+1 {
			t.Errorf("%d ticks came early, and %d in all; want one, on time", early-before, h.ticks.Load()-before)
		}

		c.Close(wire.Fail(wire.Code_CODE_SLOW, "slow"))
		h.awaitClosed()
		if written.Load() != 1 {
			t.Error("the callback of bytes that were never taken has run")
		}
	})
}

type ticker struct {
	*recorder
	ticks atomic.Int32
}

func (h *ticker) Tick() error {
	h.ticks.Add(1)
	return nil
}

func TestAWriteCallbackDoesNotRunForAWriteThatWasDropped(t *testing.T) {
	near, _ := tcpPair(t)
	h := newRecorder(t)
	c := startRuntime(t, true).Adopt(near, h, time.Minute)
	c.Post(func() {
		c.Fail((*wire.Failure)(nil)) // A Handler may return the result of a call that has succeeded.
		c.Close(errTestOver)         // Another goroutine can do this at any moment.
		c.Write(1, func(b []byte) []byte { return append(b, 'x') })
		c.AfterWrite(func() { t.Error("the callback has run") })
	})
	h.awaitClosed()
}

func TestAStreamOfTasksDoesNotKeepTheClientFromBeingRead(t *testing.T) {
	near, far := tcpPair(t)
	h := newRecorder(t)
	c := startRuntime(t, false).Adopt(near, h, time.Minute)
	var task func()
	started := make(chan struct{})
	start := sync.OnceFunc(func() { close(started) })
	task = func() {
		start()
		c.Post(task)
		if len(h.data) > 0 {
			c.Close(errTestOver)
		}
	}
	c.Post(task)
	<-started
	rig.Must(far.Write([]byte("x")))
	h.awaitClosed()
}
