package stomp

import (
	"cmp"
	"strings"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxSubscriptions = 4096
	defaultPrefetch  = 1000 // as in ActiveMQ
	// liveCredit is how much of a subscription's live messages may wait for the socket.
	liveCredit = 256 << 10
)

// The modes of acknowledgement.
const (
	auto       = "auto"
	cumulative = "client"
	individual = "client-individual"
)

type subscription struct {
	id      string // the client's name for it
	number  uint64 // the link's
	dest    string
	mode    string
	browses bool
	ended   bool
	highest uint64  // the last tag that was queued for the client
	held    []*held // in the order of delivery
}

type subscriptions struct {
	clientID   string
	livePrefix string // of the message-id of what has none
	byID       map[string]*subscription
	byNumber   map[uint64]*subscription
	issued     uint64    // messages so far
	unwritten  []written // in the order of the line
	deliveries []int64   // for each that the guest has not been told is written: an offset within it on the line
}

// to returns the oldest subscription to dest, if any.
func (c *subscriptions) to(dest string) (oldest *subscription) {
	for _, sub := range c.byID {
		if sub.dest == dest && !sub.browses && (oldest == nil || sub.number < oldest.number) {
			oldest = sub
		}
	}
	return oldest
}

// durable returns the name of the durable subscription that a frame means, if any.
// Programs that share a token are told apart by their client-id, as they are in ActiveMQ.
func (c *subscriptions) durable(f *frame.Frame) string {
	durable := f.Get("activemq.subscriptionName")
	if durable != "" && c.clientID != "" {
		durable += "@" + c.clientID
	}
	return durable
}

func (s *session) onSubscribe(st *step, f *frame.Frame) *wire.Failure {
	id, idFailure := identifier(f, "id")
	dest, destFailure := s.names.parse("destination", f.Get("destination"))
	o := options{Frame: f, failure: cmp.Or(idFailure, destFailure)}
	sub := &subscription{id: id, dest: dest, mode: cmp.Or(f.Get("ack"), auto), browses: o.flag("browser", false)}
	request := &wire.Subscribe{
		To: dest, Selector: f.Get("selector"), Durable: s.subs.durable(f), Live: liveCredit,
		NoLocal: (o.flag("activemq.noLocal", false) || o.flag("no-local", false)) && name.KindOf(dest) == name.Topic,
		Kept:    max(min(o.number("activemq.prefetchSize", defaultPrefetch), wire.MaxPrefetch), 1),
	}
	if strings.TrimSpace(request.Selector) != "" && !strings.HasPrefix(request.Selector, selector.Converting) {
		request.Selector = selector.Converting + request.Selector // STOMP's headers are all text
	}
	switch exclusive := o.flag("activemq.exclusive", false); {
	case o.failure != nil:
		return o.failure
	case exclusive:
		return invalid("Mooring has no exclusive consumers; leave out activemq.exclusive, and run one consumer")
	case sub.mode != auto && sub.mode != cumulative && sub.mode != individual:
		return invalid("ack is %.40q; give auto, client or client-individual", sub.mode)
	case s.subs.byID[id] != nil:
		return invalid("subscription %.40q exists; give each its own id", id)
	case len(s.subs.byID) >= maxSubscriptions:
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "a connection holds at most %d subscriptions; unsubscribe from some", maxSubscriptions)
	case sub.browses:
		sub.number = s.steps.nextID()
		s.browse(st, sub, &wire.QueueQuery{Queue: dest, Selector: request.Selector})
	default:
		sub.number = s.call(st, nil)
		request.Id = sub.number
		s.send(wire.KindSubscribe, request)
	}
	s.subs.byID[id], s.subs.byNumber[sub.number] = sub, sub
	return nil
}

// onUnsubscribe also deletes the durable subscription that the frame names.
func (s *session) onUnsubscribe(st *step, f *frame.Frame) *wire.Failure {
	id, failure := identifier(f, "id")
	sub, durable := s.subs.byID[id], s.subs.durable(f)
	if sub == nil && durable == "" {
		return cmp.Or(failure, invalid("there is no subscription %.40q on this connection; give the id of its SUBSCRIBE", id))
	}
	deleteDurable := func() {
		if durable != "" {
			s.query(s.call(st, nil), "unsubscribe", &wire.QueueQuery{Queue: durable})
		}
	}
	s.afterCommits(st, func() {
		if sub != nil {
			s.cancel(st, sub, deleteDurable)
		} else {
			deleteDurable()
		}
	})
	return nil
}

// cancel ends a subscription as a part of st, and calls then. An auto one first waits until
// what is queued for the client has been written, since only that may be acknowledged.
func (s *session) cancel(st *step, sub *subscription, then func()) {
	delete(s.subs.byID, sub.id)
	delete(s.subs.byNumber, sub.number)
	end := func() {
		sub.ended, sub.held = true, nil
		if !sub.browses {
			s.send(wire.KindCancel, &wire.Cancel{Id: s.call(st, nil), Subscription: sub.number, After: sub.highest})
		}
		then()
	}
	if sub.mode != auto || len(sub.held) == 0 {
		end()
		return
	}
	st.waiting++
	s.whenWritten(written{sub: sub, then: func() {
		st.waiting--
		s.settle(st, sub, wire.Outcome_OUTCOME_ACK, sub.takeUpTo(s.subs.issued))
		end()
	}})
}

func (s *session) query(id uint64, verb string, query *wire.QueueQuery) {
	s.send(wire.KindRequest, &wire.Envelope{Id: id, To: name.Gateway, Content: encode(&wire.Content{Type: verb, Body: encode(query)})})
}

// browse shows one page of a queue, and asks for the next once that is written.
func (s *session) browse(st *step, sub *subscription, query *wire.QueueQuery) {
	s.query(s.call(st, func(reply *wire.Envelope, failure *wire.Failure) *wire.Failure {
		if failure != nil || sub.ended {
			return failure
		}
		var (
			content wire.Content
			page    wire.QueuePage
		)
		if err := wire.Decode(reply.Content, &content); err != nil || wire.Decode(content.Body, &page) != nil {
			return wire.Fail(wire.Code_CODE_HANDLER, "a page of %q was unreadable", sub.dest)
		}
		for _, e := range page.Messages {
			s.write(s.names.fill(s.message(sub, s.subs.issue(sub, 0), e), e))
		}
		query.Cursor = page.Cursor
		if len(page.Cursor) == 0 {
			s.write(s.message(sub, s.subs.issue(sub, 0), new(wire.Envelope)).Add("browser", "end"))
		} else {
			s.whenWritten(written{sub: sub, then: func() { s.browse(s.steps.begin(nil), sub, query) }})
		}
		return nil
	}), "browse", query)
}
