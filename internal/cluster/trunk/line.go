package trunk

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// maxFrame leaves room for the largest transaction.
const maxFrame = 256 << 20

// A line is the goroutine that talks to one other gateway, through one trunk after another.
type line struct {
	set     *Set
	node    string
	subject string
	woken   await.Signal
	silent  atomic.Int32 // beats since the other side was heard

	// The rest belongs to run.
	message []byte
	session
}

// A session is the state that both sides forget together.
type session struct {
	number  uint64
	trunk   *Trunk // nil until the other side agrees on the number
	handler Handler
	frames  wire.Splitter
	out     window

	wanted             uint64
	untold, untoldSize int  // pieces taken since the other side was last told
	missing            bool // a later piece than the one wanted has come
	repeated           bool // in this beat
}

func (l *line) run(ctx context.Context, hello func()) {
	config := &l.set.config
	in := make(chan *nats.Msg, 4*windowPieces) // room for a window, its repeat and confirmations
	sub, err := config.Conn.ChanSubscribe(l.set.subject(config.Node, l.node), in)
	if err != nil {
		return // its next hello tries again
	}
	defer sub.Unsubscribe() //nolint:errcheck // it fails only if the connection is closed, which does the same
	beats := time.NewTicker(config.Beat)
	defer beats.Stop()
	hello() // so that a newcomer need not wait for a beat
	l.restart(l.set.session.Add(1), nil)

	stopping := ctx.Done()
	var deadline <-chan time.Time
	for err == nil {
		select {
		case m := <-in:
			err = l.receive(m.Data)
			for n := len(in); n > 0 && err == nil; n-- {
				err = l.receive((<-in).Data)
			}
			l.flush()
		case <-l.woken:
		case <-beats.C:
			if l.silent.Add(1) > lostBeats {
				err = ErrSilent
			}
			l.repeated = false
			l.tell()
			l.flush()
		case <-stopping:
			stopping, deadline = nil, time.After(2*config.Beat)
			l.send()
			l.tell() // which asks for a confirmation
		case <-deadline:
			err = ErrStopped
		}
		l.send()
		if stopping == nil && err == nil && len(l.out.pieces) == 0 {
			err = ErrStopped
		}
	}
	if stopping == nil {
		l.publish(flagGoodbye, l.out.next(), nil)
	}
	l.close(err)
}

// restart ends the session, if any, and proposes or accepts the next.
func (l *line) restart(number uint64, cause error) {
	l.close(cause)
	l.session = session{number: number, frames: wire.Splitter{Limit: maxFrame}}
	l.tell()
}

func (l *line) close(cause error) {
	if l.trunk != nil {
		l.trunk.Out.Close()
		l.handler.Close(cause)
	}
}

func (l *line) flush() {
	if l.trunk != nil {
		l.handler.Flush()
	}
}

// receive fails only if the other side has left.
func (l *line) receive(message []byte) error {
	h, piece, ok := parse(message)
	switch {
	case !ok:
		return nil
	case h.flags&flagGoodbye != 0:
		return ErrLeft
	case h.session < l.number:
		if len(piece) == 0 {
			l.tell()
		}
		return nil
	case h.session > l.number:
		l.set.saw(h.session)
		l.restart(h.session, ErrReset)
	}
	l.silent.Store(0)
	if l.trunk == nil {
		l.tell() // the first word may have come before the other side listened
		l.trunk = &Trunk{Node: l.node, Out: stream.NewHandover(l.woken.Notify), line: l}
		l.handler = l.set.config.Open(l.trunk)
	}
	l.out.confirm(h.wanted)
	if h.flags&flagMissing != 0 && h.wanted == l.out.first && !l.repeated {
		l.repeat()
	}
	switch {
	case h.number > l.wanted && !l.missing:
		l.missing = true
		l.tell()
	case h.number != l.wanted:
	case len(piece) > 0:
		l.take(piece)
	case l.untold > 0:
		l.tell()
	}
	return nil
}

func (l *line) take(piece []byte) {
	l.wanted, l.missing = l.wanted+1, false
	l.untold, l.untoldSize = l.untold+1, l.untoldSize+len(piece)
	if err := l.frames.Feed(piece, l.handler.Handle); err != nil {
		l.restart(l.set.session.Add(1), err)
	} else if l.untold >= windowPieces/4 || l.untoldSize >= windowBytes/4 {
		l.tell()
	}
}

// send publishes what the window has room for. All that was queued meanwhile goes as one piece.
func (l *line) send() {
	if l.trunk == nil {
		return
	}
	if cause := l.trunk.cause.Load(); cause != nil {
		l.restart(l.set.session.Add(1), *cause)
		return
	}
	for taken := false; !l.out.full(); {
		if l.out.waiting == nil && !taken {
			l.out.waiting, taken = l.trunk.Out.Take(), true
		}
		if len(l.out.waiting) == 0 {
			l.out.waiting = nil
			return
		}
		number := l.out.next()
		l.publish(0, number, l.out.cut(maxPiece))
	}
}

func (l *line) repeat() {
	l.repeated = true
	l.set.repeated.Add(uint64(len(l.out.pieces)))
	for i, piece := range l.out.pieces {
		l.publish(0, l.out.first+uint64(i), piece)
	}
}

// tell sends a header alone. It confirms what has come, and shows what should have.
func (l *line) tell() { l.publish(0, l.out.next(), nil) }

func (l *line) publish(flags byte, number uint64, piece []byte) {
	if l.missing {
		flags |= flagMissing
	}
	l.untold, l.untoldSize = 0, 0
	l.message = append(header{flags, l.number, number, l.wanted}.append(l.message[:0]), piece...)
	_ = l.set.config.Conn.Publish(l.subject, l.message) // a failure is one more way to lose it
}
