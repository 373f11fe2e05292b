// Package trunk is how gateways find each other and talk. It has three parts:
//
//   - Members is a gateway's one record of which other gateways are alive.
//   - A Set has a trunk to each of them, which is an ordered stream of frames over core NATS.
//   - Calls pairs the requests that are sent through trunks with their results.
//
// Core NATS delivers a message at most once, and disconnects a reader that falls behind.
// A trunk therefore adds a send window, and sequence numbers by which it retransmits what a
// change of NATS server has lost. Frames arrive once and in order until the trunk ends. Both
// gateways then forget all that they learned through it, and open a new one.
//
// A gateway runs two Sets, one for package mesh and one for package partition, so that neither
// kind of traffic waits behind the other. Subjects contain only gateway IDs, never users' names.
package trunk

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// These say why a trunk ended, unless its Handler failed.
var (
	ErrSilent  = errors.New("the remote gateway or NATS fell silent")
	ErrLeft    = errors.New("the remote gateway shut down")
	ErrReset   = errors.New("the remote gateway lost contact and started a new trunk")
	ErrStopped = errors.New("this gateway is shutting down")
)

var validID = regexp.MustCompile(`^[\w-]{1,128}$`)

// Config describes a Set.
type Config struct {
	Members *Members // shared by all Sets of one gateway
	Conn    *nats.Conn
	Subject string        // the prefix of the Set's subjects
	ID      string        // this gateway's ID: letters, digits, _ and -
	Beat    time.Duration // the time between beats, the same for all Sets of one gateway
	Timeout time.Duration // how long a remote gateway may be silent before its trunk ends
}

// A Handler receives what arrives through one trunk. One goroutine makes all the calls.
// That goroutine also sends, so a Handler must never wait for another gateway.
type Handler interface {
	comparable
	// Start is the first call. The Handler is already listed by Set.Handlers.
	Start()
	// Handle takes a frame, whose payload is valid only during the call. An error ends the trunk.
	Handle(kind wire.Kind, payload []byte) error
	// Flush is called after each batch of frames, and at each beat.
	Flush()
	// Close is the last call. Frames may have been lost in either direction.
	Close(cause error)
}

// A Trunk leads to one remote gateway.
type Trunk struct {
	ID string // of the remote gateway
	// Out takes whole frames of any size. It has no limit, so its users must watch Queued.
	Out *stream.Writer

	member     *membership
	wake       func()
	resetCause atomic.Pointer[error]
}

// Send queues one frame. It never blocks, and does nothing once the trunk has ended.
func (t *Trunk) Send(kind wire.Kind, payload proto.Message) {
	t.Out.Send(0, func(b []byte) []byte { return wire.AppendFrame(b, kind, payload) })
}

// Late reports whether the remote gateway has been silent for two fifths of the timeout, and so may be dead.
func (t *Trunk) Late() bool { return t.member.late() }

// Reset ends the trunk soon. If the remote gateway is alive, a new trunk follows.
func (t *Trunk) Reset(cause error) {
	t.resetCause.CompareAndSwap(nil, &cause)
	t.wake()
}

// A Set is one gateway's trunks for one protocol, each with a Handler of type H.
type Set[H Handler] struct {
	config        Config
	newHandler    func(*Trunk) H
	retransmitted atomic.Uint64
	handlers      atomic.Pointer[[]H] // replaced under mu and never edited in place, so readers need no lock

	mu        sync.Mutex
	lastEpoch uint64 // the highest epoch number that was seen or proposed
}

// NewSet returns a Set that is ready to Run. It calls newHandler for each trunk that opens.
func NewSet[H Handler](config Config, newHandler func(*Trunk) H) *Set[H] {
	s := &Set[H]{config: config, newHandler: newHandler}
	s.handlers.Store(new([]H))
	return s
}

// Handlers returns the Handlers of the trunks that are open now. The caller must not change the slice.
func (s *Set[H]) Handlers() []H { return *s.handlers.Load() }

// Retransmitted returns how many NATS messages had to be sent again.
func (s *Set[H]) Retransmitted() uint64 { return s.retransmitted.Load() }

// HelloSubject returns the subject on which each gateway with a Set under prefix publishes its ID at every beat.
func HelloSubject(prefix string) string { return prefix + ".hello" }

// Discover asks any one running gateway for the IDs of the cluster's gateways, so that
// a gateway that is starting knows which trunks to wait for. Call it before Run.
func (s *Set[H]) Discover(ctx context.Context) []string {
	answer, err := s.config.Conn.RequestWithContext(ctx, HelloSubject(s.config.Subject), nil)
	if err != nil { // NATS answers at once if no other gateway is running.
		return nil
	}
	return strings.Fields(string(answer.Data))
}

// Run maintains a trunk to every gateway whose hello it hears. When ctx ends, it gives
// the last frames a moment to arrive, and says goodbye.
func (s *Set[H]) Run(ctx context.Context) error {
	c := &s.config
	if !validID.MatchString(c.ID) {
		return fmt.Errorf("trunk: the gateway ID %q cannot be part of a subject", c.ID)
	}
	hellos := make(chan *nats.Msg, 4096)
	sub, err := c.Conn.ChanSubscribe(HelloSubject(c.Subject), hellos)
	if err != nil {
		return fmt.Errorf("trunk: %w", err)
	}
	var endpoints sync.WaitGroup
	defer endpoints.Wait()
	defer sub.Unsubscribe() //nolint:errcheck // it fails only if the connection is closed, which does the same

	beats := time.Tick(c.Beat)
	s.sayHello()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-beats:
			s.sayHello()
		case m := <-hellos:
			id := string(m.Data)
			if m.Reply != "" {
				ids := append(c.Members.list(c.Subject), c.ID)
				_ = m.Respond([]byte(strings.Join(ids, " "))) // Discover manages without an answer.
			} else if id != c.ID && validID.MatchString(id) {
				s.connect(ctx, id, &endpoints)
			}
		}
	}
}

func (s *Set[H]) sayHello() {
	_ = s.config.Conn.Publish(HelloSubject(s.config.Subject), []byte(s.config.ID)) // The next beat tries again.
}

// nextEpoch returns an epoch number above seen, and above all that it was given or has returned before.
func (s *Set[H]) nextEpoch(seen uint64) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastEpoch = max(s.lastEpoch, seen) + 1
	return s.lastEpoch
}

// editHandlers replaces the list of open trunks with an edited copy.
func (s *Set[H]) editHandlers(edit func([]H) []H) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers.Store(new(edit(slices.Clone(s.Handlers()))))
}
