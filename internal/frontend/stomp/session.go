package stomp

import (
	"errors"
	"os"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// Limits for one connection.
const (
	maxConnectHead = 8 << 10
	maxID          = 256 // of a subscription, a transaction or a receipt
	// Past maxBacklog unwritten bytes a client is too busy for requests. One that has invited
	// four times as much is closed. It is no longer read only if that much is answers to its own
	// frames: a client with one thread reads no further message until its last frame is taken.
	maxBacklog = 32 << 20
)

// A session is one client. All its methods run on the guest's Receiver.
type session struct {
	door   *door
	guest  *broker.Guest
	line   *line
	parser frame.Parser
	now    time.Time // of this call
	frames []byte    // for the link, at the end of this call

	claims   *wire.Claims // nil before CONNECT
	instance string
	names    names
	window   int // for notifications; 0 before the Welcome
	pulse    pulse
	steps    steps
	sends    sends
	txs      transactions
	subs     subscriptions
	paused   bool
	pausedAt time.Time
	ending   bool   // after a DISCONNECT or a failure, no frame is read or delivered
	farewell string // the receipt header of the frame that failed
}

func (d *door) open(guest *broker.Guest) broker.Adapter {
	s := &session{door: d, guest: guest, line: guest.Conn().(*line), parser: frame.Parser{MaxHead: maxConnectHead}}
	s.line.progress = func(err error) {
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			guest.Expel(wire.Fail(wire.Code_CODE_SLOW, "it took no frame for %v; read the socket, or raise stomp.stall", d.settings.Stall))
		case err != nil:
			guest.Expel(wire.Fail(wire.Code_CODE_CUT, "the connection was lost (%v)", err))
		default:
			guest.Nudge()
		}
	}
	return s
}

func (s *session) Start(time.Time) error { return nil }

// Next leaves out heart-beats, for which the Monitor's tick is too coarse.
func (s *session) Next() time.Time { return s.pulse.probeAt }

func (s *session) Read(now time.Time, data []byte) error {
	s.now, s.pulse.heard = now, now
	s.parser.Feed(data)
	return s.advance()
}

func (s *session) Tick(now time.Time) error {
	s.now = now
	s.followLine()
	s.probe()
	if err := s.checkPulse(); err != nil {
		return err
	}
	return s.advance()
}

func (s *session) Deliver(now time.Time, kind wire.Kind, payload []byte) (err error) {
	s.now = now
	switch kind {
	case wire.KindWelcome:
		err = stream.Heed(payload, s.onWelcome)
	case wire.KindAnswer:
		err = stream.Heed(payload, s.onAnswer)
	case wire.KindReply:
		err = stream.Heed(payload, func(e *wire.Envelope) { s.steps.resolve(e.Id, e, e.Failure) })
	case wire.KindCredit:
		err = stream.Heed(payload, s.onCredit)
	case wire.KindKept:
		err = stream.Heed(payload, s.onDelivery)
	case wire.KindNotify, wire.KindRequest:
		err = stream.Heed(payload, func(e *wire.Envelope) { s.onMessage(kind, e) })
	}
	if err != nil {
		return err
	}
	return s.advance()
}

func (s *session) Close(_ time.Time, why *wire.Failure) {
	s.pulse.stop()
	s.followLine()
	if len(s.frames) > 0 { // what was written to an auto subscription is not to come again, if the link still takes frames
		_ = s.guest.Handle(s.frames) // it is closing anyway
	}
	if s.window > 0 {
		s.door.connections.WithLabelValues(s.line.transport.label()).Dec()
	}
	// A slow client's memory is wanted now. One that has gone will not see the deliveries
	// that wait, so they must not count against their messages' tries.
	gone := why.Code == wire.Code_CODE_CUT || why.Code == wire.Code_CODE_IDLE
	if why.Code == wire.Code_CODE_SLOW || gone && len(s.subs.deliveries) > 0 {
		s.line.abandon()
		s.reportDeliveries(s.line.begun.Load())
	} else {
		s.reportDeliveries(s.line.queued)
	}
	if why != stream.Bye && why.Code != wire.Code_CODE_CUT {
		s.write(errorFrame(why, s.farewell))
	}
}

// advance ends each call: it does all that nothing holds up any longer.
func (s *session) advance() error {
	end := s.giveReceipts()
	for end == nil && !s.blocked() && (s.sends.runDeferred() || s.readFrame()) {
		end = s.giveReceipts()
	}
	defer s.line.flush()
	s.reportDeliveries(s.line.begun.Load())
	if frames := s.frames; len(frames) > 0 {
		s.frames = nil
		if err := s.guest.Handle(frames); err != nil {
			return err
		}
	}
	if paused := s.blocked() || s.ending; paused != s.paused {
		s.paused, s.pausedAt, s.pulse.heard = paused, s.now, s.now
		s.guest.Pause(paused)
	}
	if s.window > 0 {
		if s.paused && s.pulse.probeAt.IsZero() {
			s.pulse.probeAt = s.now.Add(s.pulse.probeEvery)
		}
		s.guest.Holds(int(s.line.backlog()) + s.txs.cost + s.parser.Held())
	}
	if s.line.backlog() > 4*maxBacklog {
		return wire.Fail(wire.Code_CODE_SLOW, "over %d MiB were waiting for it to read; lower activemq.prefetchSize", 4*maxBacklog>>20)
	}
	return end
}

// blocked reports whether one more frame might overspend the link's credit, or the session's memory.
func (s *session) blocked() bool {
	awaitsWelcome := s.claims != nil && s.window == 0
	return awaitsWelcome || s.steps.full() || s.sends.full() || s.line.answers.Load() > maxBacklog
}

// readFrame handles the client's next frame, and reports whether there was one.
func (s *session) readFrame() bool {
	if s.ending {
		return false
	}
	f, err := s.parser.Next()
	if f == nil && err == nil {
		return false
	}
	st := s.steps.begin(f)
	switch {
	case errors.Is(err, frame.ErrTooLarge):
		s.fail(st, wire.Fail(wire.Code_CODE_TOO_LARGE, "%v", err))
	case err != nil:
		s.fail(st, badFrame("%v", err))
	default:
		s.fail(st, s.handle(st, f))
	}
	return true
}

func (s *session) handle(st *step, f *frame.Frame) *wire.Failure {
	switch connects := f.Command == "CONNECT" || f.Command == "STOMP"; {
	case connects && s.claims == nil:
		st.receipt = "" // CONNECTED is the answer, and must come first
		return s.onConnect(f)
	case connects:
		return badFrame("this connection has had its CONNECT; open another for a second one")
	case s.claims == nil:
		return badFrame("the first frame must be CONNECT, not %.20q", f.Command)
	case len(st.receipt) > maxID:
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "the receipt header has over %d bytes; choose a shorter one", maxID)
	}
	switch f.Command {
	case "SEND":
		return s.onSend(st, f)
	case "SUBSCRIBE":
		return s.onSubscribe(st, f)
	case "UNSUBSCRIBE":
		return s.onUnsubscribe(st, f)
	case "ACK":
		return s.onSettle(st, f, wire.Outcome_OUTCOME_ACK)
	case "NACK":
		return s.onSettle(st, f, wire.Outcome_OUTCOME_REJECT)
	case "BEGIN":
		return s.onBegin(f)
	case "COMMIT":
		return s.onCommit(st, f)
	case "ABORT":
		return s.onAbort(f)
	case "DISCONNECT":
		s.onDisconnect(st)
		return nil
	}
	return badFrame("%.20q is no command of a STOMP client; commands are in capitals", f.Command)
}

// send queues a frame for the link, and write one for the client.
func (s *session) send(kind wire.Kind, payload proto.Message) {
	s.frames = wire.AppendFrame(s.frames, kind, payload)
}

func (s *session) write(f *frame.Frame) {
	s.line.queue(f, s.parser.Version)
	s.pulse.sent = s.now
}

// answer is write for a frame that one of the client's own has asked for.
func (s *session) answer(f *frame.Frame) {
	s.line.queueAnswer(f, s.parser.Version)
	s.pulse.sent = s.now
}

func badFrame(format string, args ...any) *wire.Failure {
	return wire.Fail(wire.Code_CODE_PROTOCOL, format, args...)
}

func invalid(format string, args ...any) *wire.Failure {
	return wire.Fail(wire.Code_CODE_INVALID, format, args...)
}

// identifier returns a required header that names something.
func identifier(f *frame.Frame, header string) (string, *wire.Failure) {
	switch id := f.Get(header); {
	case id == "":
		return "", badFrame("%s needs the header %s", f.Command, header)
	case len(id) > maxID:
		return "", wire.Fail(wire.Code_CODE_TOO_LARGE, "the %s header has over %d bytes; choose a shorter one", header, maxID)
	default:
		return id, nil
	}
}
