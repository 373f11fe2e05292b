package stomp

import (
	"strconv"

	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// maxSteps bounds the frames that have been read and have yet to take effect.
const maxSteps = 16384

// A step is a client's frame on its way to a RECEIPT or an ERROR. Those are given in the
// order of the frames, so a receipt also vouches for every frame before its own.
type step struct {
	receipt string
	waiting int // for so many answers
	failure *wire.Failure
}

// An answer takes the gateway's word on a call. Only a request has a reply.
type answer func(reply *wire.Envelope, failure *wire.Failure)

type steps struct {
	open   []*step
	calls  map[uint64]answer
	lastID uint64
}

func (q *steps) full() bool { return len(q.open) >= maxSteps }

func (q *steps) begin(f *frame.Frame) *step {
	st := new(step)
	if f != nil {
		st.receipt = f.Get("receipt")
	}
	q.open = append(q.open, st)
	return st
}

func (q *steps) nextID() uint64 {
	q.lastID++
	return q.lastID
}

// expect returns the id for a call whose answer goes to then.
func (q *steps) expect(then answer) uint64 {
	if q.calls == nil {
		q.calls = make(map[uint64]answer)
	}
	q.calls[q.nextID()] = then
	return q.lastID
}

func (q *steps) resolve(id uint64, reply *wire.Envelope, failure *wire.Failure) {
	if then := q.calls[id]; then != nil {
		delete(q.calls, id)
		then(reply, failure)
	}
}

// onAnswer resolves a call. A subscription may be refused after it has been answered, when
// the gateway has answered for queues that were out of reach. That ends the session.
func (s *session) onAnswer(a *wire.Answer) {
	if a.Failure != nil && s.steps.calls[a.Id] == nil && s.subs.byNumber[a.Id] != nil {
		s.fail(s.steps.begin(nil), a.Failure)
	}
	s.steps.resolve(a.Id, nil, a.Failure)
}

// call returns the id for a call that st waits for. A failure fails st, unless
// then, which may be nil, returns another verdict.
func (s *session) call(st *step, then func(*wire.Envelope, *wire.Failure) *wire.Failure) uint64 {
	st.waiting++
	return s.steps.expect(func(reply *wire.Envelope, failure *wire.Failure) {
		st.waiting--
		if then != nil {
			failure = then(reply, failure)
		}
		s.fail(st, failure)
	})
}

// fail ends the session at st, if there is a reason to.
func (s *session) fail(st *step, why *wire.Failure) {
	if why != nil && (st.failure == nil || st.failure == stream.Bye) {
		st.failure, s.ending = why, true
	}
}

// giveReceipts answers the steps that are done, and returns why the session ends, if it does now.
func (s *session) giveReceipts() error {
	for q := &s.steps; len(q.open) > 0 && q.open[0].waiting == 0; q.open[0], q.open = nil, q.open[1:] {
		st := q.open[0]
		if st.failure != nil && st.failure != stream.Bye {
			s.farewell = st.receipt
			return st.failure
		}
		if st.failure == stream.Bye && s.line.backlog() > 0 {
			return nil // closing gives a slow reader too little time
		}
		if st.receipt != "" {
			s.answer((&frame.Frame{Command: "RECEIPT"}).Add("receipt-id", st.receipt))
		}
		if st.failure != nil {
			return st.failure
		}
	}
	return nil
}

func (s *session) onDisconnect(st *step) {
	s.afterCommits(st, func() {
		for _, sub := range s.subs.byID {
			s.cancel(st, sub, func() {})
		}
	})
	s.fail(st, stream.Bye)
}

func errorFrame(why *wire.Failure, receipt string) *frame.Frame {
	f := &frame.Frame{Command: "ERROR", Body: []byte(why.Text)}
	if why == noCommonVersion {
		f.Add("version", "1.1,1.2")
	}
	return f.Add("message", why.Text).Add("receipt-id", receipt).Add(errorHeader, why.Code.Label()).
		Add("content-type", "text/plain").Add("content-length", strconv.Itoa(len(f.Body)))
}
