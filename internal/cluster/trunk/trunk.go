// Package trunk joins each pair of gateways by a stream of frames over core NATS.
//
// NATS carries the bytes. It delivers at most once and drops a reader that falls
// behind, so a trunk adds two things: a window, and numbers by which it repeats what
// a change of NATS server has swallowed. Frames thus arrive in order and once, until
// the trunk ends. Both sides then forget what it told them, and start a new one.
//
// Subjects hold the ids of gateways and nothing else. Users' names are in the frames.
package trunk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// DefaultBeat is how often each side of an idle trunk shows that it lives.
const DefaultBeat = 500 * time.Millisecond

// Silences, in beats. They are counted rather than timed, so that a process that
// was starved does not blame the others.
const (
	lateBeats = 4
	lostBeats = 10
)

// Why a trunk ends, unless its Handler has failed.
var (
	ErrSilent  = errors.New("it fell silent, or NATS did")
	ErrLeft    = errors.New("it shut down")
	ErrReset   = errors.New("it had lost touch, and started over")
	ErrStopped = errors.New("this gateway is shutting down")
)

var validNode = regexp.MustCompile(`^[\w-]{1,128}$`)

// Config is what a Set is made of.
type Config struct {
	Conn    *nats.Conn
	Subject string // the prefix under which the gateways find each other
	Node    string // of letters, digits, _ and -; new for each run
	// Open is the first call for each trunk, on the goroutine that will call its Handler.
	Open func(*Trunk) Handler
	Beat time.Duration // 0 for DefaultBeat
}

// A Handler takes what comes through one trunk. Its calls come from one goroutine,
// which also sends, so they must not wait for another gateway.
type Handler interface {
	// Handle takes a frame, whose payload is valid only during the call. An error ends the trunk.
	Handle(kind wire.Kind, payload []byte) error
	// Flush follows each batch of frames, and each beat.
	Flush()
	// Close is the last call. Frames in either direction may have been lost.
	Close(cause error)
}

// A Trunk leads to one other gateway.
type Trunk struct {
	Node string
	// Out takes whole frames of any size. Its users bound it, by Queued.
	Out *stream.Writer

	line  *line
	cause atomic.Pointer[error]
}

// Late reports whether the other side has missed several beats, and may be gone.
func (t *Trunk) Late() bool { return t.line.silent.Load() >= lateBeats }

// Reset ends the trunk soon. If the other side lives, a new one follows.
func (t *Trunk) Reset(cause error) {
	t.cause.CompareAndSwap(nil, &cause)
	t.line.woken.Notify()
}

// A Set is one gateway's trunks.
type Set struct {
	config   Config
	session  atomic.Uint64 // the highest number seen or given
	repeated atomic.Uint64

	mu    sync.Mutex
	lines map[string]*line
}

// New returns a Set that is ready to Run.
func New(config Config) *Set {
	config.Beat = cmp.Or(config.Beat, DefaultBeat)
	return &Set{config: config, lines: make(map[string]*line)}
}

// Repeated returns how many NATS messages had to be sent again.
func (s *Set) Repeated() uint64 { return s.repeated.Load() }

// Others returns the gateways that the first to answer knows of, with itself: those
// that a newcomer should wait for. Call it before Run.
func (s *Set) Others(ctx context.Context) []string {
	answer, err := s.config.Conn.RequestWithContext(ctx, s.config.Subject+".hello", nil)
	if err != nil { // at once, if there is nobody
		return nil
	}
	return strings.Fields(string(answer.Data))
}

func (s *Set) known() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return []byte(strings.Join(append(slices.Collect(maps.Keys(s.lines)), s.config.Node), " "))
}

// Run keeps a trunk to every gateway that it hears of. When ctx ends, it gives the
// last frames a moment to arrive, and says goodbye.
func (s *Set) Run(ctx context.Context) error {
	conn, node, subject := s.config.Conn, s.config.Node, s.config.Subject+".hello"
	if !validNode.MatchString(node) {
		return fmt.Errorf("trunk: the node id %q cannot be part of a subject", node)
	}
	hellos := make(chan *nats.Msg, 4096)
	sub, err := conn.ChanSubscribe(subject, hellos)
	if err != nil {
		return fmt.Errorf("trunk: %w", err)
	}
	var lines sync.WaitGroup
	defer lines.Wait()
	defer sub.Unsubscribe() //nolint:errcheck // it fails only if the connection is closed, which does the same

	hello := func() { _ = conn.Publish(subject, []byte(node)) } // the next beat tries again
	beats := time.NewTicker(s.config.Beat)
	defer beats.Stop()
	for hello(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-beats.C:
			hello()
		case m := <-hellos:
			if m.Reply != "" {
				_ = m.Respond(s.known()) // the newcomer goes on without it
			} else if l := s.add(string(m.Data)); l != nil {
				lines.Go(func() {
					defer s.remove(l)
					l.run(ctx, hello)
				})
			}
		}
	}
}

// add returns a new line, or nil if node needs none.
func (s *Set) add(node string) *line {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lines[node] != nil || node == s.config.Node || !validNode.MatchString(node) {
		return nil
	}
	s.lines[node] = &line{set: s, node: node, subject: s.subject(node, s.config.Node), woken: await.NewSignal()}
	return s.lines[node]
}

func (s *Set) remove(l *line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.lines, l.node)
}

func (s *Set) subject(to, from string) string { return s.config.Subject + "." + to + "." + from }

// saw keeps later session numbers above this one.
func (s *Set) saw(session uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if highest := s.session.Load(); session > highest {
		s.session.Add(session - highest)
	}
}
