package tracker

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/device"
)

// A harness is a gateway on the fake clock, and its store. Its one protocol makes a frame of each read.
// It reports a position for each byte, and answers 'k' once they are stored. At a 'w' it blocks instead.
type harness struct {
	*testing.T
	pipes.NullStore
	gateway  *gateway.Gateway
	listener *pipes.Listener
	ended    chan error

	lastID  atomic.Int64
	read    atomic.Int64 // bytes, from all devices
	stalled atomic.Pointer[chan struct{}]
	broken  atomic.Bool
}

var errBroken = errors.New("broken")

func (h *harness) Commit([]queue.Write, bool) error {
	if stalled := h.stalled.Load(); stalled != nil {
		<-*stalled
	}
	if h.broken.Load() {
		return errBroken
	}
	return nil
}

func (h *harness) protocol() *device.Protocol {
	return &device.Protocol{
		Name:     "bytes",
		MaxFrame: 1 << 10,
		Accepted: func(d *device.Device) error { return d.Login(strconv.FormatInt(h.lastID.Add(1), 10)) },
		Split: func(data []byte) (device.Frame, int, error) {
			return device.Frame{Type: string(data[:1]), Body: bytes.Clone(data)}, len(data), nil
		},
		Handlers: map[string]device.Handler{
			"w": {Up: func(*device.Device, device.Frame) error {
				<-h.Context().Done()
				return nil
			}},
			"r": {Up: func(d *device.Device, f device.Frame) error {
				h.read.Add(int64(len(f.Body)))
				return d.Report(f, []byte("k"), make([]device.Position, len(f.Body))...)
			}},
		},
	}
}

func withGateway(t *testing.T, test func(*harness)) {
	synctest.Test(t, func(t *testing.T) {
		h := &harness{T: t, listener: pipes.Listen(), ended: make(chan error, 1)}
		settings := gateway.DefaultSettings()
		settings.TLS = false
		settings.Park = false // A poller would stop the fake clock.
		queues := queue.DefaultSettings()
		queues.Declare = []queue.Declared{{Name: "durable:office:all", Topic: name.Positions}}
		h.gateway = rig.Must(gateway.New(gateway.Options{Settings: settings, Queues: queues, Key: token.NewKey(), Listener: pipes.Listen(), Store: h}))
		host := rig.Must(New(Options{
			Listeners: []Listener{{Protocol: "bytes", Listen: "127.0.0.1:0", Allow: []string{"*"}}},
			Protocols: []*device.Protocol{h.protocol()},
			Broker:    h.gateway.Broker,
			Logger:    slog.New(slog.DiscardHandler),
		}))
		rig.Check(t, host.Close())
		listener := host.Listeners()[0]
		listener.Socket = h.listener
		h.gateway.AddListener(listener)
		go func() {
			h.ended <- h.gateway.Run(t.Context())
			close(h.ended)
		}()
		t.Cleanup(func() { rig.Check(t, <-h.ended) }) // unless the test has taken the result
		test(h)
	})
}

func (h *harness) dial() net.Conn {
	conn := h.listener.Dial()
	h.Cleanup(func() { conn.Close() })
	return conn
}

func (h *harness) say(conn net.Conn, text string) net.Conn {
	_, err := io.WriteString(conn, text)
	rig.Check(h, err)
	return conn
}

func answered(conn net.Conn) bool {
	_, err := conn.Read(make([]byte, 1))
	return err == nil
}

func TestDevicesThatBlockHoldUpNoOther(t *testing.T) {
	withGateway(t, func(h *harness) {
		for range 32 { // more than the runtime's idle workers
			h.say(h.say(h.dial(), "r"), "w") // It never reads its answer either.
			h.say(h.dial(), "w")
		}
		if !answered(h.say(h.dial(), "r")) {
			h.Error("no answer")
		}
	})
}

func TestALoneDeviceNeverWaitsForABatch(t *testing.T) {
	withGateway(t, func(h *harness) {
		conn, began := h.dial(), time.Now()
		for range 10 {
			if !answered(h.say(conn, "r")) || time.Since(began) > 0 {
				h.Fatalf("no answer, or one after %v", time.Since(began))
			}
		}
	})
}

func TestDevicesAreNotReadWhileTheDiskIsFarBehind(t *testing.T) {
	withGateway(t, func(h *harness) {
		const burst, limit = 256, 4096
		conns := make([]net.Conn, 3*limit/burst+1)
		for n := range conns {
			conns[n] = h.dial()
			answered(h.say(conns[n], "r"))
		}
		conns, unwanted := conns[:len(conns)-1], conns[len(conns)-1]
		h.read.Store(0)
		stalled := make(chan struct{})
		h.stalled.Store(&stalled)
		var all sync.WaitGroup
		for _, conn := range conns {
			all.Go(func() {
				if !answered(h.say(conn, strings.Repeat("r", burst))) {
					h.Error("no answer once the disk caught up")
				}
			})
			synctest.Wait()
		}
		h.say(unwanted, "r")
		synctest.Wait()
		h.gateway.Disconnect("bytes/" + strconv.FormatInt(h.lastID.Load(), 10))
		if answered(unwanted) { // If it stayed open, the test would stop here.
			h.Error("a device was read out of turn")
		}
		if read := h.read.Load(); read != limit {
			h.Errorf("%d messages wait in memory, want %d", read, limit)
		}
		close(stalled)
		all.Wait()
	})
}

func TestDevicesEndUnansweredWhenTheStoreFails(t *testing.T) {
	withGateway(t, func(h *harness) {
		conns := []net.Conn{h.dial(), h.dial(), h.dial()}
		synctest.Wait()
		h.broken.Store(true)
		for _, conn := range conns {
			_, _ = io.WriteString(conn, "r") // It may be closed already.
		}
		for _, conn := range conns {
			if answered(conn) {
				h.Error("an answer to what was not stored")
			}
		}
		if err := <-h.ended; !errors.Is(err, errBroken) {
			h.Errorf("Run = %v", err)
		}
	})
}
