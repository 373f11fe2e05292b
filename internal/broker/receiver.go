package broker

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// maxPushes bounds the small writes that a Receiver makes itself after one read. Senders
// make the rest, on other cores if there are any.
const maxPushes = 64

// receive is the Receiver. It parks the link once that is idle, or ends it.
func (l *link) receive() {
	if l.spot == nil {
		l.end(l.conn.Receive(l.feed))
	} else if err := l.conn.ReceiveWhileBusy(l.feed); err != nil {
		l.end(err)
	} else {
		l.spot.Park()
	}
}

// Wake gives a parked link a new Receiver.
func (l *link) Wake() { go l.receive() }

// A batch is what a Receiver puts off until the end of a read: one lock, one
// look-up and one write for many frames cost far less than one each.
type batch struct {
	run     run
	touched []*link // those that it has queued something for
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// feed routes the frames that data completes.
func (l *link) feed(data []byte) error {
	if why := l.reason.Load(); why != nil {
		return why
	}
	l.heard.Store(true)
	b := batches.Get().(*batch)
	l.batch = b
	held := l.frames.Held()
	err := l.frames.Feed(data, l.handle)
	l.grew(l.frames.Held() - held)
	if failed := l.endRun(); failed != nil {
		err = failed
	}
	b.flush()
	l.batch = nil
	batches.Put(b)
	return err
}

func (b *batch) flush() {
	for i, target := range b.touched {
		if i < maxPushes {
			target.out.Push()
		} else {
			target.out.Flush()
		}
	}
	clear(b.touched)
	b.touched = b.touched[:0]
}

// touch has target flushed at the end of this batch, or now if it has a good write's
// worth. So whoever pours into a wide topic does the writing, and no heap of copies builds up.
func (l *link) touch(target *link) {
	const worthAWrite = 32 << 10
	if b := l.batch; target.out.Queued() >= worthAWrite {
		target.out.Push()
	} else if !slices.Contains(b.touched[max(len(b.touched)-4, 0):], target) { // flushing twice is only a waste
		b.touched = append(b.touched, target)
	}
}

func (l *link) handle(kind wire.Kind, payload []byte) error {
	if kind == wire.KindNotify {
		return l.onNotify(payload)
	}
	if err := l.endRun(); err != nil { // no frame overtakes another
		return err
	}
	switch kind {
	case wire.KindRequest, wire.KindReply, wire.KindKept, wire.KindStaged, wire.KindRelay:
		var m codec.Envelope
		if err := m.Parse(payload); err != nil {
			return err
		}
		return l.handleData(kind, &m)
	case wire.KindCredit:
		return stream.Handle(payload, l.onCredit)
	case wire.KindSettle:
		return stream.Handle(payload, l.onSettle)
	case wire.KindCommit:
		return stream.Handle(payload, l.onCommit)
	case wire.KindSubscribe:
		return stream.Handle(payload, l.onSubscribe)
	case wire.KindCancel:
		return stream.Handle(payload, l.onCancel)
	case wire.KindPing:
		l.pinged.Store(true)
		l.append(0, func(b []byte) []byte { return wire.AppendHeader(b, wire.KindPong, 0) })
		l.touch(l)
	case wire.KindBlocked:
		l.g.roll.UDPBlocked(time.Now(), l.name)
	case wire.KindClose:
		why := stream.CloseReason(payload)
		if errors.Is(why, stream.Bye) { // before the answer, for which the Agent's Close waits
			l.g.queues.Leave(l.client, true)
		}
		return theirs(why)
	}
	return nil
}

func (l *link) handleData(kind wire.Kind, m *codec.Envelope) error {
	l.g.metrics.messages[kind].Inc()
	switch kind {
	case wire.KindRequest:
		l.onRequest(m)
	case wire.KindReply:
		l.onReply(m)
	case wire.KindKept:
		return l.onKept(m)
	case wire.KindStaged:
		return l.onStaged(m)
	case wire.KindRelay:
		l.onRelay(m)
	}
	return nil
}
