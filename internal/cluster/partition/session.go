package partition

import (
	"cmp"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/pkg/wire"
)

// A clientSession is one client's connection to this gateway, as the partitions know it. The client's
// home partition knows it from the start, and any other partition from its first subscription there.
type clientSession struct {
	queue.ClientOptions
	id         uint64
	since      int64                // when it connected, in Unix microseconds
	routes     []*route             // the first leads to its home partition
	consumers  map[uint64]*consumer // nil until there is one
	unwritten  []deliveryRun        // in the order of delivery
	needsFlush bool
}

// An evictedSession is a session that a partition has dropped for a later connection of the same
// client. If the session is still open at the next beat, the gateways' clocks have misled
// the partition about which connection is the later one, so the session joins again.
type evictedSession struct {
	session *clientSession
	route   *route
}

// Join waits until the client's home partition knows of it, so that a connected Agent has a mailbox.
// It does not wait for a partition that is unavailable, because that would delay non-persistent messages too.
func (q *Queues) Join(options queue.ClientOptions) {
	since := q.config.Clock().UnixMicro()
	q.doAndWait(func(done func()) {
		home := q.routeOf(options.Client)
		s := &clientSession{ClientOptions: options, id: q.nextID(), since: since, routes: []*route{home}}
		q.clients[s.Client] = s
		q.sessions[s.id] = s
		home.sessions[s] = true
		switch {
		case s.Will != nil:
			release := q.holdSends(s.Client)
			home.ask(repeatedCall{call: s.joinCall(home)}, func(*partitionpb.Result) {
				release()
				done()
			})
		case home.unavailable:
			home.tell(s.joinCall(home))
		default:
			home.ask(repeatedCall{call: s.joinCall(home)}, func(*partitionpb.Result) { done() })
		}
		if home.unavailable {
			done()
		}
	})
}

// heldSends are the batches of a client whose Join is unanswered, although the client has stopped waiting for that.
// The will of its previous connection may still be on its way to a partition, and they must not overtake it.
type heldSends struct {
	joins int // unanswered
	sends []func()
}

// holdSends has Enqueue keep a client's batches back until release is called.
func (q *Queues) holdSends(client string) (release func()) {
	held := cmp.Or(q.held[client], new(heldSends))
	q.held[client] = held
	held.joins++
	return func() {
		held.joins--
		if held.joins > 0 {
			return
		}
		delete(q.held, client)
		for _, send := range held.sends {
			send()
		}
	}
}

func (s *clientSession) joinCall(r *route) *partitionpb.Call {
	arrival := &partitionpb.Arrival{Mailbox: s.Mailbox && r == s.routes[0], Sole: s.Sole, Since: s.since, Window: uint64(s.window(r))}
	arrival.Run = s.Run
	arrival.DeclaresTemporary = s.DeclaresTemporary
	arrival.TakesOver = s.TakesOver
	arrival.StartsAfresh = s.StartsAfresh
	if s.Will != nil && r == s.routes[0] {
		arrival.Will = s.Will.Envelope
	}
	return &partitionpb.Call{Client: s.Client, Seat: s.id, Verb: &partitionpb.Call_Join{Join: arrival}}
}

// EndWill passes the fate of a client's will to its home partition.
func (q *Queues) EndWill(client string, send bool, done func()) {
	q.do(func() {
		s := q.clients[client]
		if s == nil {
			done()
			return
		}
		call := &partitionpb.Call{Client: client, Seat: s.id, Verb: &partitionpb.Call_EndWill{EndWill: send}}
		s.routes[0].ask(repeatedCall{call: call}, func(*partitionpb.Result) { done() })
	})
}

// ChangeSession passes a call about a client's stored session to its home partition.
// A connection that begins while that partition is unavailable is refused, so that its client can try another gateway.
func (q *Queues) ChangeSession(client string, change *storepb.SessionChange, done func(*storepb.SessionAnswer, *wire.Failure)) {
	q.do(func() {
		s := q.clients[client]
		if s == nil {
			done(nil, errDisconnected)
			return
		}
		home := s.routes[0]
		if refusal := home.refusal(); refusal != nil && change.Kind == storepb.SessionChange_KIND_OPEN {
			done(nil, refusal)
			return
		}
		call := &partitionpb.Call{Client: client, Seat: s.id, Verb: &partitionpb.Call_ChangeSession{ChangeSession: change}}
		home.ask(repeatedCall{call: call}, func(result *partitionpb.Result) { done(result.Session, result.Failure) })
	})
}

var errDisconnected = wire.Fail(wire.Code_CODE_CUT, "the connection ended before the subscription began")

// Leave ends a client's session. If the client leaves for good, Leave waits as Join
// does, so that an Agent that has closed no longer has any temporary queues. It also waits for a client
// with a client id, so that no message is leased to a connection which the client has seen end.
func (q *Queues) Leave(client string, forGood bool, written ...*wire.Cancel) {
	q.doAndWait(func(done func()) {
		s := q.clients[client]
		if s == nil {
			done()
			return
		}
		delete(q.clients, client)
		delete(q.sessions, s.id)
		for id, c := range s.consumers {
			if !c.answered {
				s.onAnswer(&wire.Answer{Id: id, Failure: errDisconnected})
			}
		}
		for _, r := range s.routes {
			delete(r.sessions, s)
		}
		// This must be a repeatedCall, so that it is repeated to a new owner if the Join before it is.
		askEach(s.routes, func(*route) repeatedCall {
			verb := &partitionpb.Call_Leave{Leave: forGood}
			return repeatedCall{call: &partitionpb.Call{Client: client, Seat: s.id, Written: written, Verb: verb}}
		}, func([]*partitionpb.Result) { done() })
		waits := forGood || s.TakesOver
		if !waits || s.routes[0].unavailable {
			done()
		}
	})
}

// onEvent takes a Result that the owner of r's partition has sent to the session.
func (s *clientSession) onEvent(r *route, event *partitionpb.Result) {
	switch {
	case event.Unseated:
		r.queues.evicted[evictedSession{session: s, route: r}] = true
	case event.Subscribed != nil:
		s.onAnswer(event.Subscribed)
	case len(event.Delivery) > 0:
		s.onDelivery(r, event.Delivery)
	}
}

func (q *Queues) rejoinEvicted() {
	for e := range q.evicted {
		if e.route.sessions[e.session] {
			e.route.tell(e.session.joinCall(e.route))
			e.session.resubscribe(e.route)
		}
	}
	clear(q.evicted)
}

// flushLater has a client's connection flushed once Run has worked through its inbox.
func (q *Queues) flushLater(client string) {
	if s := q.clients[client]; s != nil && s.Flush != nil && !s.needsFlush {
		s.needsFlush = true
		q.unflushed = append(q.unflushed, s)
	}
}

func (q *Queues) flushSessions() {
	for _, s := range q.unflushed {
		s.needsFlush = false
		s.Flush()
	}
	clear(q.unflushed)
	q.unflushed = q.unflushed[:0]
}
