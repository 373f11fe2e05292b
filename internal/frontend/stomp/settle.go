package stomp

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

// maxHeld bounds a subscription's unsettled messages. Only aborted transactions take it past its prefetch.
const maxHeld = wire.MaxTransactionSteps

// A held is a kept message that the client has yet to settle.
type held struct {
	sub         *subscription
	serial, tag uint64
	messageID   string
	credited    bool         // its place in the prefetch has been given back
	outcome     wire.Outcome // in a transaction
}

// A ticket is the ack header of a MESSAGE. It says all that an ACK needs, so
// a live message, which a client may never acknowledge, leaves nothing behind.
type ticket struct {
	subscription, serial uint64
	request              uint64 // the link's id, if it is one
}

func (c *subscriptions) issue(sub *subscription, request uint64) ticket {
	c.issued++
	return ticket{sub.number, c.issued, request}
}

func (t ticket) String() string {
	b := strconv.AppendUint(make([]byte, 0, 64), t.subscription, 10)
	b = strconv.AppendUint(append(b, '.'), t.serial, 10)
	return string(strconv.AppendUint(append(b, '.'), t.request, 10))
}

func parseTicket(text string) (t ticket, ok bool) {
	for _, into := range []*uint64{&t.subscription, &t.serial, &t.request} {
		var number string
		var err error
		number, text, _ = strings.Cut(text, ".")
		if *into, err = strconv.ParseUint(number, 10, 64); err != nil {
			return t, false
		}
	}
	return t, text == ""
}

func (sub *subscription) find(serial uint64) (int, bool) {
	return slices.BinarySearchFunc(sub.held, serial, func(h *held, serial uint64) int { return cmp.Compare(h.serial, serial) })
}

func (sub *subscription) hold(h *held) {
	i, _ := sub.find(h.serial)
	sub.held = slices.Insert(sub.held, i, h)
}

func (sub *subscription) takeUpTo(serial uint64) []*held {
	n, _ := sub.find(serial + 1)
	taken := sub.held[:n:n]
	sub.held = sub.held[n:]
	return taken
}

// take removes what an ACK or a NACK of this message covers.
func (sub *subscription) take(serial uint64) []*held {
	switch i, found := sub.find(serial); {
	case sub.mode == cumulative, sub.mode == individual && found && i == 0:
		return sub.takeUpTo(serial)
	case sub.mode == individual && found:
		h := sub.held[i]
		sub.held = slices.Delete(sub.held, i, i+1)
		return []*held{h}
	}
	return nil
}

// meant returns the message that an ACK or a NACK names. The subscription is nil if it has ended.
func (s *session) meant(f *frame.Frame) (*subscription, ticket, *wire.Failure) {
	c := &s.subs
	if s.parser.Version == frame.V12 {
		t, ok := parseTicket(f.Get("id"))
		if !ok || t.serial > c.issued {
			return nil, t, invalid("%s names no message; in STOMP 1.2, give the MESSAGE's header ack as id", f.Command)
		}
		return c.byNumber[t.subscription], t, nil
	}
	messageID, idFailure := identifier(f, "message-id")
	id, failure := identifier(f, "subscription")
	sub := c.byID[id]
	t, isLive := parseTicket(strings.TrimPrefix(messageID, c.livePrefix))
	if !isLive && sub != nil {
		t = ticket{}
		if i := slices.IndexFunc(sub.held, func(h *held) bool { return h.messageID == messageID }); i >= 0 {
			t.serial = sub.held[i].serial
		}
	}
	return sub, t, cmp.Or(idFailure, failure)
}

// onSettle handles ACK and NACK. For a message that is settled, or needs no settling, they do nothing.
func (s *session) onSettle(st *step, f *frame.Frame, outcome wire.Outcome) *wire.Failure {
	sub, t, failure := s.meant(f)
	tx, txFailure := s.txs.of(f)
	failure = cmp.Or(failure, txFailure)
	switch {
	case failure != nil:
		return failure
	case sub == nil && (st.receipt != "" || tx != nil):
		return invalid("%s is for a subscription that this connection does not have; what an ended one held is delivered again", f.Command)
	case sub == nil: // it crossed the UNSUBSCRIBE of another thread, and asks for no promise
		return nil
	}
	taken, freed := sub.take(t.serial), uint64(0)
	for _, h := range taken {
		h.outcome = outcome
		if !h.credited { // in a transaction too, which may be larger than the prefetch
			h.credited = true
			freed++
		}
	}
	defer s.grant(sub, 0, freed)
	if tx != nil {
		tx.claims = append(tx.claims, taken...)
		if failure := s.txs.charge(tx, len(taken), 0); failure != nil || outcome == wire.Outcome_OUTCOME_ACK {
			return failure
		}
	}
	settle := func(st *step) {
		s.settle(st, sub, outcome, taken)
		if t.request != 0 && outcome != wire.Outcome_OUTCOME_ACK {
			s.refuseRequest(t.request, wire.Code_CODE_HANDLER, "the STOMP client answered with NACK")
		}
	}
	if tx != nil {
		return s.txs.whenCommitted(tx, 0, settle)
	}
	settle(st)
	return nil
}

// settle has st, unless that is nil, wait until the outcome is on disk.
func (s *session) settle(st *step, sub *subscription, outcome wire.Outcome, taken []*held) {
	for some := range slices.Chunk(taken, wire.MaxTransactionSteps) {
		request := &wire.Settle{Subscription: sub.number, Outcome: outcome, Tags: make([]uint64, len(some))}
		for i, h := range some {
			request.Tags[i] = h.tag
		}
		if st != nil {
			request.Id = s.call(st, nil)
		}
		s.send(wire.KindSettle, request)
	}
}
