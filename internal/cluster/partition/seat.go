package partition

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A seat is one link of this gateway, as the partitions know it: its client's own
// partition from the start, and any other from its first subscription there.
type seat struct {
	queue.ClientOptions
	id        uint64
	since     int64
	routes    []*route             // the first is its own
	consumers map[uint64]*consumer // nil until there is one
	undrained []delivered          // in the order of delivery
	told      bool
}

// A consumer is what it takes to resume a subscription with a new owner.
type consumer struct {
	request   *wire.Subscribe
	route     *route // nil while that is being found out
	credit    int    // below 0 after a large message
	highest   uint64
	delivered bool // on this link; until then, highest is only the client's word
	answered  bool
	done      func(*wire.Answer)
}

// An exile is a seat that a partition has given to a later link of the same client. If
// this link outlives that news, the gateways' clocks have misled it, so it asks again.
type exile struct {
	seat  *seat
	route *route
}

// Join waits until the client's partition has it, so that an Agent that is connected
// has a mailbox. If that partition is out of reach, live messages must not wait for it.
func (q *Queues) Join(j queue.ClientOptions) {
	since := q.config.Clock().UnixMicro()
	q.await(func(done func()) {
		s, home := &seat{ClientOptions: j, id: q.nextNumber(), since: since}, q.routeOf(j.Client)
		q.clients[j.Client], q.seats[s.id] = s, s
		s.routes, home.seats[s] = append(s.routes, home), true
		if home.shut {
			home.tell(s.arrival(home))
			done()
			return
		}
		home.ask(s.arrival(home), 0, func(*partitionpb.Result) { done() })
	})
}

func (s *seat) arrival(r *route) *partitionpb.Call {
	return &partitionpb.Call{Client: s.Client, Seat: s.id, Verb: &partitionpb.Call_Join{
		Join: &partitionpb.Arrival{Mailbox: s.Mailbox && r == s.routes[0], Sole: s.Sole, Since: s.since, Window: uint64(s.window(r))},
	}}
}

// Leave for good waits as Join does, so that an Agent that has closed has no temporary queues.
func (q *Queues) Leave(client string, forGood bool, written ...*wire.Cancel) {
	q.await(func(done func()) {
		s := q.clients[client]
		if s == nil {
			done()
			return
		}
		delete(q.clients, client)
		delete(q.seats, s.id)
		for id, c := range s.consumers {
			if !c.answered {
				s.onAnswer(&wire.Answer{Id: id, Failure: errLinkEnded})
			}
		}
		for _, r := range s.routes {
			delete(r.seats, s)
		}
		// It is asked, not told, since the Join before it may yet be repeated.
		askEach(s.routes, func(*route) (*partitionpb.Call, int) {
			return &partitionpb.Call{Client: client, Seat: s.id, Written: written, Verb: &partitionpb.Call_Leave{Leave: forGood}}, 0
		}, func([]*partitionpb.Result) { done() })
		if !forGood || s.routes[0].shut {
			done()
		}
	})
}

var errLinkEnded = wire.Fail(wire.Code_CODE_CUT, "the link ended before the subscription began")

// Subscribe is answered by the queue's owner or, if that is out of reach, on its behalf.
func (q *Queues) Subscribe(client string, request *wire.Subscribe, _ *selector.Selector, done func(*wire.Answer)) {
	q.do(func() {
		s := q.clients[client]
		if s == nil {
			done(&wire.Answer{Id: request.Id, Failure: errLinkEnded})
			return
		}
		c := &consumer{request: request, credit: int(min(request.Kept, wire.MaxPrefetch)), highest: request.After, done: done}
		if s.consumers == nil {
			s.consumers = make(map[uint64]*consumer)
		}
		s.consumers[request.Id] = c
		start := func(r *route, failure *wire.Failure) {
			switch {
			case q.seats[s.id] == nil || s.consumers[request.Id] != c:
			case failure != nil:
				s.onAnswer(&wire.Answer{Id: request.Id, Failure: failure})
			default:
				s.start(c, r)
			}
		}
		switch {
		case request.Durable != "":
			q.gather(name.Subscription(name.Base(client), request.Durable), q.routeOf(request.To), start)
		case name.KindOf(request.To) == name.Durable:
			q.locate(request.To, func(r *route) { start(r, nil) })
		default:
			start(q.routeOf(request.To), nil)
		}
	})
}

func (s *seat) start(c *consumer, r *route) {
	if !r.seats[s] {
		s.routes, r.seats[s] = append(s.routes, r), true
		r.tell(s.arrival(r))
	}
	c.route = r
	s.subscribe(c)
	if r.shut {
		s.vouch(c)
	}
}

// vouch answers for an owner that is out of reach, since live messages must not wait for
// it. Not so for a durable subscription, whose answer says that messages are being kept.
func (s *seat) vouch(c *consumer) {
	if c.request.Durable == "" {
		s.onAnswer(&wire.Answer{Id: c.request.Id, Resumed: true})
	}
}

func (s *seat) subscribe(c *consumer) {
	request := proto.CloneOf(c.request)
	request.Kept, request.After = uint64(max(c.credit, 0)), c.highest
	c.route.tell(&partitionpb.Call{Client: s.Client, Seat: s.id, Verb: &partitionpb.Call_Subscribe{Subscribe: request}})
	c.credit = max(c.credit, 0)
}

// resume repeats the seat's subscriptions in one partition.
func (s *seat) resume(r *route) {
	for _, id := range slices.Sorted(maps.Keys(s.consumers)) {
		if c := s.consumers[id]; c.route == r {
			s.subscribe(c)
		}
	}
}

// onAnswer passes on a subscription's first answer, and any refusal.
func (s *seat) onAnswer(answer *wire.Answer) {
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

func (q *Queues) onNews(s *seat, r *route, news *partitionpb.Result) {
	var m codec.Envelope
	switch {
	case news.Unseated:
		q.exiles[exile{s, r}] = true
	case news.Subscribed != nil:
		s.onAnswer(news.Subscribed)
	case len(news.Delivery) > 0 && m.Parse(news.Delivery) == nil:
		c := s.consumers[m.Subscription]
		// Without a consumer, the Cancel takes it back. A tag that the link has had already is a
		// repeat, because the subscription was resumed while that delivery was on its way.
		if c == nil || c.delivered && m.ID <= c.highest {
			s.tellDrained(r, len(news.Delivery))
			return
		}
		c.credit -= wire.KeptCost(len(m.Content))
		c.highest, c.delivered = m.ID, true
		s.noteDelivery(r, len(news.Delivery))
		s.Sink(news.Delivery)
		q.touch(s.Client)
	}
}

func (q *Queues) recallExiles() {
	for e := range q.exiles {
		if e.route.seats[e.seat] {
			e.route.tell(e.seat.arrival(e.route))
			e.seat.resume(e.route)
		}
	}
	clear(q.exiles)
}

// Credit lets a consumer be sent more.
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
			c.route.tell(&partitionpb.Call{Client: client, Seat: s.id, Verb: &partitionpb.Call_Credit{Credit: &wire.Credit{Subscription: id, Kept: uint64(more)}}})
		}
	})
}

func (q *Queues) consumer(client string, id uint64) (*seat, *consumer) {
	if s := q.clients[client]; s != nil {
		return s, s.consumers[id]
	}
	return nil, nil
}

// routesOf returns where a consumer's messages may be. An Agent that has changed
// gateway settles them before it subscribes again, so that may be anywhere.
func (q *Queues) routesOf(client string, id uint64) []*route {
	if _, c := q.consumer(client, id); c != nil && c.route != nil {
		return []*route{c.route}
	}
	return q.routes
}

// Settle is never refused.
func (q *Queues) Settle(client string, request *wire.Settle, done func()) {
	q.do(func() {
		askEach(q.routesOf(client, request.Subscription), func(*route) (*partitionpb.Call, int) {
			return &partitionpb.Call{Client: client, Verb: &partitionpb.Call_Settle{Settle: request}}, 8 * len(request.Tags)
		}, func([]*partitionpb.Result) {
			done()
			q.touch(client)
		})
	})
}

// Cancel ends a consumer. It does not wait for a partition that is out of reach.
func (q *Queues) Cancel(client string, request *wire.Cancel, done func()) {
	q.do(func() {
		cancel := func(*route) (*partitionpb.Call, int) {
			return &partitionpb.Call{Client: client, Verb: &partitionpb.Call_Cancel{Cancel: request}}, 0
		}
		var routes []*route
		for _, r := range q.routesOf(client, request.Subscription) {
			switch {
			case request.Subscription == 0:
			case r.shut:
				// An owner that hears this ends the consumer. One that does not has lost the link too, and its grace does that.
				c, _ := cancel(r)
				r.tell(c)
			default:
				routes = append(routes, r)
			}
		}
		if s, c := q.consumer(client, request.Subscription); c != nil {
			s.onAnswer(&wire.Answer{Id: request.Subscription})
			delete(s.consumers, request.Subscription)
		}
		askEach(routes, cancel, func([]*partitionpb.Result) { done() })
	})
}

// touch has a client's link flushed once the calls that wait have been made.
func (q *Queues) touch(client string) {
	if s := q.clients[client]; s != nil && s.Flush != nil && !s.told {
		s.told, q.told = true, append(q.told, s)
	}
}

func (q *Queues) flush() {
	for _, s := range q.told {
		s.told = false
		s.Flush()
	}
	clear(q.told)
	q.told = q.told[:0]
}
