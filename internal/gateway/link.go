package gateway

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/name"
	"github.com/mooring/mooring/internal/stream"
	"github.com/mooring/mooring/internal/token"
	"github.com/mooring/mooring/pkg/wire"
)

// A link is one registered connection.
type link struct {
	g        *Gateway
	socket   net.Conn // below TLS
	conn     net.Conn
	out      *stream.Writer
	token    *token.Token
	instance uint64
	name     string
	stamp    []byte        // name, as messages carry it
	client   string        // its instance name, by which the queues know it
	patience time.Duration // how long it may be silent
	gone     chan struct{}

	closing    sync.Once
	reason     atomic.Pointer[wire.Failure] // set once, by close
	superseded atomic.Bool
	heard      atomic.Bool  // since the Monitor last looked
	pinged     atomic.Bool  // likewise
	asking     atomic.Int64 // its requests in flight
	unanswered atomic.Int64 // the cost of its kept messages in flight

	// The Receiver's own.
	outlets   map[uint64]*outlet // by subscription
	selectors int                // bytes in the outlets' selectors
	staged    transaction
	touched   []*link // those that this batch of frames has queued something for

	// The Monitor's own.
	silentSince, pongDue time.Time

	// mu also guards the link's outlets and flows. No other link's is taken while it is held.
	mu          sync.Mutex
	backlog     int // bytes that its outlets hold
	flows       map[string]*flow
	owing       []*flow
	serving     map[uint64]*request
	lastRequest uint64
	callers     map[string]bool // names that it may relay back to
}

func newLink(g *Gateway, socket, conn net.Conn, tok *token.Token, hello *wire.Hello) *link {
	l := &link{
		g: g, socket: socket, conn: conn, token: tok, instance: hello.Instance, gone: make(chan struct{}),
		name: tok.Name(hello.Instance), client: name.Instance(tok.Claims.Name, hello.Instance),
	}
	l.stamp = []byte(l.name)
	l.patience = g.settings.patience()
	l.heard.Store(true)
	l.out = stream.NewWriter(conn, g.settings.patience(), func(err error) {
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = wire.Fail(wire.Code_CODE_SLOW, "it took no data for %v", g.settings.patience())
		}
		l.close(closeReason(err))
	})
	inbox := &outlet{link: l, routes: []string{l.name}, credit: int(min(hello.Live, maxCredit))}
	if tok.Claims.Shared {
		inbox.routes = append(inbox.routes, tok.Claims.Name)
	}
	l.outlets = map[uint64]*outlet{0: inbox}
	return l
}

// close ends the link for the first reason given, and tells the Agent. It does not wait.
func (l *link) close(why *wire.Failure) {
	l.closing.Do(func() { // so that no caller goes on before the Writer is closed
		l.reason.Store(why)
		l.out.Append(func(b []byte) []byte { return wire.AppendFrame(b, wire.KindClose, &wire.Close{Failure: why}) })
		l.out.Close()
		_ = l.socket.SetReadDeadline(time.Unix(1, 0)) // frees the Receiver; it fails only if that is done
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

// append queues a frame. Credit and the limits on requests keep the queue short for
// an Agent that reads; one that invites more than it reads is closed.
func (l *link) append(encode func([]byte) []byte) {
	if limit := 4 * l.g.settings.LinkBacklog; l.out.Queued() > limit {
		l.close(wire.Fail(wire.Code_CODE_SLOW, "over %d MiB were waiting for it to read", limit>>20))
	}
	l.out.Append(encode)
}

func (l *link) queue(kind wire.Kind, payload proto.Message) {
	l.append(func(b []byte) []byte { return wire.AppendFrame(b, kind, payload) })
}

func (l *link) queueLive(kind wire.Kind, m *wire.Live) {
	l.append(func(b []byte) []byte { return m.Append(b, kind) })
}

func (l *link) send(kind wire.Kind, payload proto.Message) {
	l.queue(kind, payload)
	l.out.Flush()
}

func (l *link) answer(id uint64, failure *wire.Failure) {
	l.send(wire.KindAnswer, &wire.Answer{Id: id, Failure: failure})
}
