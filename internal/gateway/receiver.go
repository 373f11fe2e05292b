package gateway

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// receive is the Receiver. It routes each read's frames, and only then wakes the
// Senders that they were for: one write for a batch costs far less than one each.
func (l *link) receive() error {
	frames := wire.Splitter{Limit: wire.FrameLimit(l.g.settings.MaxBody)}
	handle := l.handle
	return stream.Read(l.conn, func(data []byte) error {
		if why := l.reason.Load(); why != nil {
			return why
		}
		l.heard.Store(true)
		err := frames.Feed(data, handle)
		l.flushTouched()
		return err
	})
}

func (l *link) flushTouched() {
	for _, target := range l.touched {
		target.out.Flush()
	}
	l.touched = nil
}

// touch has target flushed at the end of this batch.
func (l *link) touch(target *link) {
	if !slices.Contains(l.touched[max(len(l.touched)-4, 0):], target) { // flushing twice is only a waste
		l.touched = append(l.touched, target)
	}
}

func (l *link) handle(kind wire.Kind, payload []byte) error {
	switch kind {
	case wire.KindNotify, wire.KindRequest, wire.KindReply, wire.KindKept, wire.KindStaged, wire.KindRelay:
		var m wire.Live
		if err := m.Parse(payload); err != nil {
			return err
		}
		return l.handleData(kind, &m)
	case wire.KindCredit:
		return decoded(payload, l.onCredit)
	case wire.KindSettle:
		return decoded(payload, l.onSettle)
	case wire.KindCommit:
		return decoded(payload, l.onCommit)
	case wire.KindSubscribe:
		return decoded(payload, l.onSubscribe)
	case wire.KindCancel:
		return decoded(payload, l.onCancel)
	case wire.KindPing:
		l.pinged.Store(true)
		l.send(wire.KindPong, &wire.Pong{})
	case wire.KindBlocked:
		l.g.fleet.Blocked(time.Now(), l.name)
	case wire.KindClose:
		return theirs(stream.CloseReason(payload))
	}
	return nil
}

func (l *link) handleData(kind wire.Kind, m *wire.Live) error {
	l.g.metrics.messages[kind].Inc()
	switch kind {
	case wire.KindNotify:
		return l.onNotify(m)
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

// decoded calls handle with a control frame.
func decoded[T any, P interface {
	*T
	proto.Message
}](payload []byte, handle func(P) error) error {
	frame := P(new(T))
	if err := wire.Decode(payload, frame); err != nil {
		return err
	}
	return handle(frame)
}
