package partition

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// withdrawalTimeout is how long a call of WithdrawCredit is repeated to new owners.
const withdrawalTimeout = 5 * time.Second

// A consumer holds what is needed to resume a subscription with a new owner.
type consumer struct {
	request   *wire.Subscribe
	route     *route // nil while its partition is being looked up
	credit    int    // negative after a large message
	lastTag   uint64 // of the last delivery
	delivered bool   // something was delivered in this session; until then, lastTag is only what the client said
	answered  bool
	done      func(*wire.Answer)
}

// Subscribe is answered by the queue's owner or, if that is unavailable, on its behalf.
func (q *Queues) Subscribe(client string, request *wire.Subscribe, _ *selector.Selector, done func(*wire.Answer)) {
	q.do(func() {
		s := q.clients[client]
		if s == nil {
			done(&wire.Answer{Id: request.Id, Failure: errDisconnected})
			return
		}
		c := &consumer{request: request, credit: int(min(request.Kept, wire.MaxPrefetch)), lastTag: request.After, done: done}
		if s.consumers == nil {
			s.consumers = make(map[uint64]*consumer)
		}
		s.consumers[request.Id] = c
		start := func(r *route, failure *wire.Failure) {
			switch {
			case q.sessions[s.id] == nil || s.consumers[request.Id] != c: // It ended during the look-up.
			case failure != nil:
				s.onAnswer(&wire.Answer{Id: request.Id, Failure: failure})
			default:
				s.start(c, r)
			}
		}
		home, spans := queue.HomeOf(name.Base(client), request)
		if spans {
			start = bindFirst(client, request, start)
		}
		switch {
		case request.Durable != "":
			q.moveDurable(client, request, q.routeOf(home), start)
		case name.KindOf(request.To) == name.Durable:
			q.findDurable(request.To, func(r *route) { start(r, nil) })
		default:
			start(q.routeOf(home), nil)
		}
	})
}

// bindFirst returns a function like start, which first has all partitions learn of a subscription that spans them.
func bindFirst(client string, request *wire.Subscribe, start func(*route, *wire.Failure)) func(*route, *wire.Failure) {
	return func(home *route, failure *wire.Failure) {
		if failure != nil {
			start(home, failure)
			return
		}
		home.bind(client, &partitionpb.Bind{Request: request}, start)
	}
}

func (r *route) bind(client string, bind *partitionpb.Bind, done func(*route, *wire.Failure)) {
	call := &partitionpb.Call{Client: client, Verb: &partitionpb.Call_Bind{Bind: bind}}
	r.ask(repeatedCall{call: call}, func(result *partitionpb.Result) { done(r, result.Failure) })
}

func (s *clientSession) start(c *consumer, r *route) {
	if !r.sessions[s] {
		r.sessions[s] = true
		s.routes = append(s.routes, r)
		r.tell(s.joinCall(r))
	}
	c.route = r
	s.subscribe(c)
	if r.unavailable {
		s.answerForOwner(c)
	}
}

// answerForOwner confirms a subscription whose owner is unavailable, so that its non-persistent messages
// can flow. A durable subscription must wait, because its answer promises that messages are being stored.
func (s *clientSession) answerForOwner(c *consumer) {
	if c.request.Durable == "" {
		s.onAnswer(&wire.Answer{Id: c.request.Id, Resumed: true})
	}
}

// subscribe sends a subscription to its owner, with the consumer's present credit and position.
func (s *clientSession) subscribe(c *consumer) {
	c.credit = max(c.credit, 0)
	request := proto.CloneOf(c.request)
	request.Kept = uint64(c.credit)
	request.After = c.lastTag
	c.route.tell(&partitionpb.Call{Client: s.Client, Seat: s.id, Verb: &partitionpb.Call_Subscribe{Subscribe: request}})
}

// resubscribe repeats the session's subscriptions in one partition.
func (s *clientSession) resubscribe(r *route) {
	for _, id := range slices.Sorted(maps.Keys(s.consumers)) {
		if c := s.consumers[id]; c.route == r {
			s.subscribe(c)
		}
	}
}

// onAnswer passes on a subscription's first answer, and any later refusal.
func (s *clientSession) onAnswer(answer *wire.Answer) {
	c := s.consumers[answer.Id]
	if c == nil || c.answered && answer.Failure == nil {
		return
	}
	c.answered = true
	if answer.Failure != nil {
		delete(s.consumers, answer.Id)
	}
	c.done(answer)
}

func (s *clientSession) onDelivery(r *route, envelope []byte) {
	var m codec.Envelope
	if m.Parse(envelope) != nil {
		return
	}
	// If the consumer has gone, its Cancel returns the message to the queue. If the session has had
	// this tag, the subscription was resumed while that delivery was in flight, and this is a duplicate.
	c := s.consumers[m.Subscription]
	if c == nil || c.delivered && m.ID <= c.lastTag {
		s.reportWritten(r, len(envelope))
		return
	}
	c.credit -= wire.KeptCost(len(m.Content))
	c.lastTag = m.ID
	c.delivered = true
	s.noteDelivery(r, len(envelope))
	s.Sink(envelope)
	r.queues.flushLater(s.Client)
}

// Credit lets a consumer be sent more messages.
func (q *Queues) Credit(client string, id, credit uint64, done func()) {
	q.do(func() {
		defer done()
		s, c := q.consumer(client, id)
		if c == nil {
			return
		}
		more := min(int(min(credit, 2*wire.MaxPrefetch)), wire.MaxPrefetch-c.credit)
		c.credit += more
		if more > 0 && c.route != nil {
			verb := &partitionpb.Call_Credit{Credit: &wire.Credit{Subscription: id, Kept: uint64(more)}}
			c.route.tell(&partitionpb.Call{Client: client, Seat: s.id, Verb: verb})
		}
	})
}

// WithdrawCredit takes a consumer's credit away, once it has been sent what is ready for it.
// It does not wait for a partition that is unavailable, whose next owner is told of no credit.
func (q *Queues) WithdrawCredit(client string, id uint64, done func()) {
	q.do(func() {
		_, c := q.consumer(client, id)
		if c == nil {
			done()
			return
		}
		finish := func(*partitionpb.Result) {
			c.credit = 0
			done()
		}
		if c.route == nil || c.route.unavailable {
			finish(nil)
			return
		}
		call := &partitionpb.Call{Client: client, Verb: &partitionpb.Call_WithdrawCredit{WithdrawCredit: id}}
		c.route.ask(repeatedCall{call: call, deadline: time.Now().Add(withdrawalTimeout)}, finish)
	})
}

func (q *Queues) consumer(client string, id uint64) (*clientSession, *consumer) {
	if s := q.clients[client]; s != nil {
		return s, s.consumers[id]
	}
	return nil, nil
}

// routesOf returns the routes to the partitions that may hold a consumer's messages. For an unknown consumer
// that is all of them, because an Agent that has changed gateway settles its messages before it subscribes again.
func (q *Queues) routesOf(client string, id uint64) []*route {
	if _, c := q.consumer(client, id); c != nil && c.route != nil {
		return []*route{c.route}
	}
	return q.routes
}

// Settle passes the outcome of deliveries to their partition. It is never refused.
func (q *Queues) Settle(client string, settle *wire.Settle, done func()) {
	q.do(func() {
		askEach(q.routesOf(client, settle.Subscription), func(*route) repeatedCall {
			return repeatedCall{call: &partitionpb.Call{Client: client, Verb: &partitionpb.Call_Settle{Settle: settle}}, size: 8 * len(settle.Tags)}
		}, func([]*partitionpb.Result) {
			done()
			q.flushLater(client)
		})
	})
}

// Cancel ends a consumer. It does not wait for a partition that is unavailable.
func (q *Queues) Cancel(client string, cancel *wire.Cancel, done func()) {
	q.do(func() {
		var seat uint64
		if s := q.clients[client]; s != nil && s.TakesOver {
			seat = s.id
		}
		callFor := func(*route) repeatedCall {
			return repeatedCall{call: &partitionpb.Call{Client: client, Seat: seat, Verb: &partitionpb.Call_Cancel{Cancel: cancel}}}
		}
		var available []*route
		for _, r := range q.routesOf(client, cancel.Subscription) {
			switch {
			case cancel.Subscription == 0:
			case r.unavailable:
				// An owner that does not hear this has lost the session too, and ends the consumer after its grace period.
				r.tell(callFor(r).call)
			default:
				available = append(available, r)
			}
		}
		if s, c := q.consumer(client, cancel.Subscription); c != nil {
			s.onAnswer(&wire.Answer{Id: cancel.Subscription})
			delete(s.consumers, cancel.Subscription)
		}
		askEach(available, callFor, func([]*partitionpb.Result) { done() })
	})
}
