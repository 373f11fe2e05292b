package transport

import (
	"log/slog"
	"maps"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// maxPollers is enough for any machine, since a poller only hands connections to workers.
const maxPollers = 8

// Options are the limits that apply to all of a Runtime's listeners.
type Options struct {
	// Park lets idle connections wait without a goroutine, where the system has epoll.
	Park bool
	// MaxConns limits the open connections of all listeners together.
	MaxConns int
	// AcceptRate limits the new connections that each listener takes in a second.
	AcceptRate int
	// EstablishTimeout is the time from accepting a connection to Conn.Establish.
	EstablishTimeout time.Duration
	// MaxBuffered limits the bytes that all connections hold together; see memoryBudget.
	MaxBuffered int64

	// Overloaded returns why no new connection should be taken now, or "".
	Overloaded func() string
	// Refused is called for each connection that ends before it is established, with a label for metrics.
	Refused func(reason string)
	Logger  *slog.Logger
}

// A Runtime serves the connections of any number of listeners.
type Runtime struct {
	options Options
	pollers []*poller // empty if connections are not parked
	workers workerPool
	budget  memoryBudget

	mu    sync.Mutex
	conns map[*Conn]struct{}
	open  sync.WaitGroup // counts conns
}

// Start returns a Runtime that works until Shutdown.
func Start(options Options) (*Runtime, error) {
	r := &Runtime{options: options, conns: make(map[*Conn]struct{})}
	r.workers.wakeIdle = make(chan struct{}, 1)
	r.budget.limit = options.MaxBuffered
	if !options.Park || !canPoll {
		return r, nil
	}
	for range min((runtime.GOMAXPROCS(0)+1)/2, maxPollers) {
		p, err := newPoller()
		if err != nil {
			r.Shutdown(nil)
			return nil, err
		}
		r.pollers = append(r.pollers, p)
	}
	return r, nil
}

// Shutdown closes all connections for the given reason, and returns when they and the Runtime's
// goroutines have ended. Call it after every Accept has returned.
func (r *Runtime) Shutdown(reason *wire.Failure) {
	r.mu.Lock()
	conns := slices.Collect(maps.Keys(r.conns))
	r.mu.Unlock()
	for _, c := range conns {
		c.Close(reason)
	}
	r.open.Wait()
	r.workers.stop()
	for _, p := range r.pollers {
		p.close()
	}
}

// Adopt serves a socket that the caller has dialed, as a simulator of clients does.
// The connection counts as established, has no TLS, and fails if a write stalls for writeTimeout.
func (r *Runtime) Adopt(socket net.Conn, handler Handler, writeTimeout time.Duration) *Conn {
	c := r.add(socket, &Listener{runtime: r, WriteTimeout: writeTimeout})
	c.stream = stream.NewConn(socket, nil)
	c.start(handler)
	r.workers.add(c)
	return c
}

// add returns a new connection, which counts as having a Receiver. The caller must start that.
func (r *Runtime) add(socket net.Conn, l *Listener) *Conn {
	c := &Conn{socket: socket, listener: l, running: true, handshaking: true, readable: true}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conns[c] = struct{}{}
	r.open.Add(1)
	return c
}

func (r *Runtime) remove(c *Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.conns, c)
	r.open.Done()
}

func (r *Runtime) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.conns)
}

// watch has the least loaded poller watch c, and returns that poller. It returns nil if c is
// no TCP socket or the kernel will watch no more. The Receiver then blocks on the socket instead.
func (r *Runtime) watch(c *Conn) *poller {
	if len(r.pollers) == 0 {
		return nil
	}
	p := slices.MinFunc(r.pollers, func(a, b *poller) int { return a.load() - b.load() })
	if p.add(c) != nil {
		return nil
	}
	return p
}
