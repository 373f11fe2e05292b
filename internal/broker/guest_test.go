package broker

import (
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/pkg/wire"
)

// A reporter keeps a message for each byte, and answers 'k' if that was kept. At a 'w' it waits instead.
type reporter struct {
	Adapter
	guest *Guest
	hold  <-chan struct{}
	read  *atomic.Int64
}

func (reporter) Start(time.Time) error          { return nil }
func (reporter) Next() time.Time                { return time.Time{} }
func (reporter) Close(time.Time, *wire.Failure) {}

func (r reporter) Read(now time.Time, data []byte) error {
	if data[0] == 'w' {
		<-r.hold
		return nil
	}
	m, _ := queue.NewMessage("a", "queue:q", "id", nil, now)
	r.read.Add(int64(len(data)))
	r.guest.Send(slices.Repeat([]*queue.Message{m}, len(data)), func(refusal *wire.Failure) []byte {
		if refusal != nil {
			return nil
		}
		return []byte("k")
	})
	return nil
}

// An inn is a gateway of reporters, and its store.
type inn struct {
	bench
	forgetfulStore
	read    atomic.Int64  // bytes, by all reporters
	stalled chan struct{} // if set, commits wait for it
	broken  atomic.Bool
	latest  atomic.Pointer[Guest]
	ended   chan error
}

var errBroken = errors.New("broken")

func (i *inn) Commit([]queue.Write, bool) error {
	if i.stalled != nil {
		<-i.stalled
	}
	if i.broken.Load() {
		return errBroken
	}
	return nil
}

func atInn(t *testing.T, test func(*inn)) {
	synctest.Test(t, func(t *testing.T) {
		i := &inn{bench: bench{T: t}, ended: make(chan error, 1)}
		settings := DefaultSettings()
		settings.TLS, settings.Park = false, false
		agents := closingListener{make(chan net.Conn), make(chan struct{})}
		g, err := New(Options{Settings: settings, Queues: queue.DefaultSettings(), Key: token.NewKey(), Listener: agents, Store: i})
		i.check(err)
		i.listener.conns = make(chan net.Conn)
		g.AddEntrance(Entrance{Listener: closingListener{i.listener.conns, make(chan struct{})}, Idle: time.Hour, Open: func(guest *Guest) Adapter {
			i.latest.Store(guest)
			return reporter{guest: guest, hold: t.Context().Done(), read: &i.read}
		}})
		go func() {
			i.ended <- g.Run(t.Context())
			close(i.ended)
		}()
		t.Cleanup(func() {
			if err := <-i.ended; err != nil { // unless the test has taken it
				t.Error(err)
			}
		})
		test(i)
	})
}

type closingListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (closingListener) Addr() net.Addr { return new(net.TCPAddr) }

func (l closingListener) Close() error {
	select {
	case <-l.closed:
	default:
		close(l.closed)
	}
	return nil
}

func (l closingListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (i *inn) say(conn net.Conn, text string) net.Conn {
	_, err := io.WriteString(conn, text)
	i.check(err)
	return conn
}

func answered(conn net.Conn) bool {
	_, err := conn.Read(make([]byte, 1))
	return err == nil
}

func TestGuestsThatBlockHoldUpNoOther(t *testing.T) {
	atInn(t, func(i *inn) {
		for range 2 * maxIdleWorkers {
			i.say(i.say(i.dial(), "r"), "w") // and it never reads its answer
			i.say(i.dial(), "w")
		}
		if !answered(i.say(i.dial(), "r")) {
			i.Error("no answer")
		}
	})
}

func TestALoneGuestNeverWaitsForThePorter(t *testing.T) {
	atInn(t, func(i *inn) {
		conn, began := i.dial(), time.Now()
		for range 10 {
			if !answered(i.say(conn, "r")) || time.Since(began) > 0 {
				i.Fatalf("no answer, or one after %v", time.Since(began))
			}
		}
	})
}

func TestGuestsAreNotReadWhileTheDiskIsFarBehind(t *testing.T) {
	atInn(t, func(i *inn) {
		const burst = 256
		conns := make([]net.Conn, 3*maxUnderway/burst)
		for n := range conns {
			conns[n] = i.dial()
			answered(i.say(conns[n], "r"))
		}
		unwanted := i.dial()
		answered(i.say(unwanted, "r"))
		i.read.Store(0)
		i.stalled = make(chan struct{})
		var all sync.WaitGroup
		for _, conn := range conns {
			all.Go(func() {
				if !answered(i.say(conn, strings.Repeat("r", burst))) {
					i.Error("no answer once the disk caught up")
				}
			})
			synctest.Wait()
		}
		i.say(unwanted, "r")
		synctest.Wait()
		i.latest.Load().Expel(shuttingDown)
		if answered(unwanted) { // a guest that stays would stop the test here
			i.Error("a guest was read out of turn")
		}
		if read := i.read.Load(); read != maxUnderway {
			i.Errorf("%d messages wait in memory, want %d", read, maxUnderway)
		}
		close(i.stalled)
		all.Wait()
	})
}

func TestGuestsEndUnansweredWhenTheStoreFails(t *testing.T) {
	atInn(t, func(i *inn) {
		conns := []net.Conn{i.dial(), i.dial(), i.dial()}
		synctest.Wait()
		i.broken.Store(true)
		for _, conn := range conns {
			_, _ = io.WriteString(conn, "r") // it may be closed already
		}
		for _, conn := range conns {
			if answered(conn) {
				i.Error("an answer to what was not kept")
			}
		}
		if err := <-i.ended; !errors.Is(err, errBroken) {
			i.Errorf("Run = %v", err)
		}
	})
}
