package stomp

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

// A written is what becomes due once the line has written so far.
type written struct {
	offset     int64
	sub        *subscription
	serial     uint64
	live, kept uint64 // credit
	then       func()
}

func (s *session) whenWritten(w written) {
	w.offset = s.line.queued
	s.subs.unwritten = append(s.subs.unwritten, w)
	if s.line.backlog() == 0 {
		s.guest.Nudge() // no write will
	}
}

// onDelivery takes a kept message. One that is not written after all counts with the frame before it.
func (s *session) onDelivery(e *wire.Envelope) {
	s.onMessage(wire.KindKept, e)
	s.subs.deliveries = append(s.subs.deliveries, s.line.queued-1)
}

// reportDeliveries tells the guest of those that lie before an offset on the line. The queues
// hold further ones back until then.
func (s *session) reportDeliveries(offset int64) {
	n, _ := slices.BinarySearch(s.subs.deliveries, offset)
	if n > 0 {
		s.subs.deliveries = s.subs.deliveries[n:]
		s.guest.Wrote(n)
	}
}

func (s *session) onMessage(kind wire.Kind, e *wire.Envelope) {
	sub := s.subs.byNumber[e.Subscription]
	switch gone, isRequest := sub == nil || s.ending, kind == wire.KindRequest; {
	case gone && isRequest:
		s.refuseRequest(e.Id, wire.Code_CODE_LEFT, "the STOMP client has unsubscribed")
	case gone: // a kept one goes back with the Cancel
	case isRequest && s.line.backlog() > maxBacklog:
		s.refuseRequest(e.Id, wire.Code_CODE_BUSY, "the STOMP client is not reading what it is sent; try again later")
	case isRequest:
		e.Expires = s.now.UnixMilli() + int64(e.Timeout)
		m := s.message(sub, s.subs.issue(sub, e.Id), e).Add("reply-to", replyPrefix+strconv.FormatUint(e.Id, 10))
		s.write(s.names.fill(m, e))
	case kind == wire.KindNotify:
		s.write(s.names.fill(s.message(sub, s.subs.issue(sub, 0), e), e))
		s.whenWritten(written{sub: sub, live: uint64(wire.LiveCost(len(e.Content)))})
	case len(sub.held) >= maxHeld:
		s.fail(s.steps.begin(nil), wire.Fail(wire.Code_CODE_TOO_LARGE, "aborted transactions have left %d messages unacknowledged; ACK or NACK them", maxHeld))
	default:
		t := s.subs.issue(sub, 0)
		s.write(s.names.fill(s.message(sub, t, e), e))
		sub.highest = e.Id
		sub.hold(&held{sub: sub, serial: t.serial, tag: e.Id, messageID: e.MessageId})
		// The prefetch counts messages, so the extra credit that a large one costs is due once it is written.
		if extra := wire.KeptCost(len(e.Content)) - 1; sub.mode == auto || extra > 0 {
			s.whenWritten(written{sub: sub, serial: t.serial, kept: uint64(extra)})
		}
	}
}

func (s *session) refuseRequest(id uint64, code wire.Code, why string) {
	s.send(wire.KindReply, &wire.Envelope{Id: id, Failure: wire.Fail(code, "%s", why)})
}

// message starts a MESSAGE frame.
func (s *session) message(sub *subscription, t ticket, e *wire.Envelope) *frame.Frame {
	e.Time = cmp.Or(e.Time, s.now.UnixMilli())
	id := e.MessageId
	if id == "" {
		id = s.subs.livePrefix + t.String()
	}
	f := &frame.Frame{Command: "MESSAGE", Headers: make([]frame.Header, 0, 14)}
	f.Add("subscription", sub.id).Add("destination", s.names.show(sub.dest)).Add("message-id", id)
	if sub.mode != auto && s.parser.Version == frame.V12 {
		f.Add("ack", t.String())
	}
	return f
}

// followLine does what the line's progress has made due, once for each subscription.
func (s *session) followLine() {
	c, offset := &s.subs, s.line.written.Load()
	n, _ := slices.BinarySearchFunc(c.unwritten, offset+1, func(w written, offset int64) int { return cmp.Compare(w.offset, offset) })
	due := c.unwritten[:n]
	c.unwritten = c.unwritten[n:]
	defer clear(due)
	slices.SortStableFunc(due, func(a, b written) int { return cmp.Compare(a.sub.number, b.sub.number) })
	var sum written
	for i, w := range due {
		if w.sub.ended {
			continue
		}
		if w.then != nil {
			w.then()
		}
		sum.live, sum.kept, sum.serial = sum.live+w.live, sum.kept+w.kept, max(sum.serial, w.serial)
		if i+1 < len(due) && due[i+1].sub == w.sub {
			continue
		}
		if w.sub.mode == auto {
			taken := w.sub.takeUpTo(sum.serial)
			s.settle(nil, w.sub, wire.Outcome_OUTCOME_ACK, taken)
			sum.kept += uint64(len(taken))
		}
		s.grant(w.sub, sum.live, sum.kept)
		sum = written{}
	}
}

func (s *session) grant(sub *subscription, live, kept uint64) {
	for live+kept > 0 {
		some := min(kept, wire.MaxPrefetch)
		s.send(wire.KindCredit, &wire.Credit{Subscription: sub.number, Live: live, Kept: some})
		live, kept = 0, kept-some
	}
}
