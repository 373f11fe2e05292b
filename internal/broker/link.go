package broker

import (
	"cmp"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/transport/poller"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A link is one registered connection. Most are idle, so it is kept small.
type link struct {
	g        *Broker
	socket   net.Conn     // below TLS
	conn     *stream.Conn // nil unless it is an Agent's
	spot     *poller.Spot // nil if it cannot be parked
	out      *stream.Writer
	claims   *wire.Claims
	instance uint64
	name     string
	stamp    []byte         // name, as messages carry it
	client   string         // its instance name, by which the queues know it
	patience time.Duration  // how long it may be silent
	savedKey uint32         // as of its Hello
	visitor  bool           // see visitor.go
	told     isolationNews  // guarded by mu, and placed here to fill padding
	present  sync.WaitGroup // until it has unregistered

	closing    sync.Once
	superseded atomic.Bool
	heard      atomic.Bool                  // since the Monitor last looked
	pinged     atomic.Bool                  // likewise
	reason     atomic.Pointer[wire.Failure] // set once, by close
	expires    atomic.Int64                 // its token, as last renewed
	unanswered atomic.Int32                 // the cost of its kept messages in flight
	asking     atomic.Int32                 // its requests in flight
	queueing   atomic.Pointer[queueing]     // nil until it needs that

	// The Receiver's own.
	selectors     int32 // bytes in the subscriptions' selectors
	holding       int32 // the weight of those, of open transactions and of an unfinished frame
	frames        wire.Splitter
	batch         *batch // while it handles a read
	inbox         outlet
	subscriptions []*outlet    // by id
	staged        *transaction // or nil

	// Written only by the Monitor.
	silentFor atomic.Int64  // a time.Duration, as of the Monitor's last look
	pongDue   time.Duration // since the gateway began

	// mu also guards the link's outlets and flows. No other link's is taken while it is held.
	mu          sync.Mutex
	backlog     int32        // bytes that its outlets hold
	calls       atomic.Int32 // the cost of its calls that the queues have yet to answer; not guarded, but placed here to fill padding
	flows       map[string]*flow
	owing       []*flow
	serving     map[uint64]*request
	lastRequest uint64
	callers     map[string]bool // names that it may relay back to
}

// newLink returns a link that still needs its Writer.
func newLink(g *Broker, socket net.Conn, tok *token.Token, hello *wire.Hello) *link {
	l := &link{
		g: g, socket: socket, claims: tok.Claims, instance: hello.Instance, patience: g.settings.patience(),
		name: tok.Name(hello.Instance), client: name.Instance(tok.Claims.Name, hello.Instance),
		frames: wire.Splitter{Limit: wire.FrameLimit(g.settings.MaxBody)},
	}
	l.stamp = []byte(l.name)
	l.savedKey = cmp.Or(hello.SavedKeyId, tok.Claims.KeyId)
	l.expires.Store(tok.Claims.Expires)
	l.heard.Store(true)
	l.inbox = outlet{link: l, routes: []string{l.name}, credit: int32(min(hello.Live, maxCredit))}
	if tok.Claims.Shared {
		l.inbox.routes = append(l.inbox.routes, tok.Claims.Name)
	}
	return l
}

// silence returns how long ago the other side was last heard, to within the Monitor's interval.
func (l *link) silence() time.Duration {
	if l.heard.Load() {
		return 0
	}
	return time.Duration(l.silentFor.Load())
}

// outlet returns that of a subscription, or nil. Number 0 is the link's own name.
func (l *link) outlet(subscription uint64) *outlet {
	if subscription == 0 {
		return &l.inbox
	}
	if i, found := l.findSubscription(subscription); found {
		return l.subscriptions[i]
	}
	return nil
}

func (l *link) findSubscription(id uint64) (index int, found bool) {
	return slices.BinarySearchFunc(l.subscriptions, id, func(o *outlet, id uint64) int { return cmp.Compare(o.id, id) })
}

// WriteFailed is the Sender's last word.
func (l *link) WriteFailed(err error) {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = wire.Fail(wire.Code_CODE_SLOW, "it took no data for %v", l.patience)
	}
	l.close(closeReason(err))
}

// close ends the link for the first reason given, and tells the Agent. It does not wait.
func (l *link) close(why *wire.Failure) {
	l.closing.Do(func() { // so that no caller goes on before the Writer is closed
		l.reason.Store(why)
		last := func(b []byte) []byte { return wire.AppendFrame(b, wire.KindClose, &wire.Close{Failure: why}) }
		if why.Code == wire.Code_CODE_SLOW { // its memory is wanted now
			l.out.Abandon(last)
		} else {
			l.out.Append(last)
			l.out.Close()
		}
		if l.conn != nil {
			l.conn.Interrupt()
		}
		if l.spot != nil {
			l.spot.Rouse()
		}
	})
}

// closeReason names what ended a link.
func closeReason(err error) *wire.Failure {
	if why, ok := errors.AsType[*wire.Failure](err); ok {
		return why
	}
	switch {
	case errors.Is(err, wire.ErrTooLarge):
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "%v or raise gateway.max-body", err)
	case errors.Is(err, wire.ErrMalformed):
		return wire.Fail(wire.Code_CODE_PROTOCOL, "%v", err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return wire.Fail(wire.Code_CODE_IDLE, "it did not register in time")
	}
	return wire.Fail(wire.Code_CODE_CUT, "the connection was lost (%v)", err)
}

// theirs keeps the words of a reason that the other side gave for closing, but not
// its code, which ends up in metrics and is not the other side's to choose.
func theirs(err error) error {
	if given, ok := errors.AsType[*wire.Failure](err); ok && given != stream.Bye {
		return wire.Fail(wire.Code_CODE_BYE, "%.200s", given.Text)
	}
	return err
}

// append queues about size bytes of frames. Credit and the limits on requests keep the
// queue short for an Agent that reads; one that invites more than it reads is closed.
func (l *link) append(size int, encode func([]byte) []byte) {
	before := l.out.Queued()
	if limit := 4 * l.g.settings.LinkBacklog; before > limit {
		l.close(wire.Fail(wire.Code_CODE_SLOW, "over %d MiB were waiting for it to read; lower its prefetch, or raise gateway.link-backlog", limit>>20))
	}
	l.out.AppendSized(size, encode)
	if crossed(before, l.out.Queued()) {
		l.weigh(func(*weight) {})
	}
}

func (l *link) queue(kind wire.Kind, payload proto.Message) {
	l.append(0, func(b []byte) []byte { return wire.AppendFrame(b, kind, payload) })
}

func (l *link) queueLive(kind wire.Kind, m *codec.Envelope) {
	l.append(len(m.Content), func(b []byte) []byte { return m.Append(b, kind) })
}

func (l *link) send(kind wire.Kind, payload proto.Message) {
	l.queue(kind, payload)
	l.out.Flush()
}

func (l *link) answer(id uint64, failure *wire.Failure) {
	l.send(wire.KindAnswer, &wire.Answer{Id: id, Failure: failure})
}
