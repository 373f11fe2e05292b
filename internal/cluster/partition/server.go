package partition

import (
	"cmp"
	"slices"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/cluster/journal"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A partitionServer makes all gateways' calls for one partition on that partition's Engine. The Engine may
// wait for JetStream, which a trunk must not do, so the calls queue in an inbox. Each gateway limits its own calls.
type partitionServer struct {
	queues    *Queues
	partition int
	journal   *journal.Journal
	engine    *queue.Engine
	epoch     uint64
	inbox     *await.Inbox
	posted    []await.Signal // by target partition; notified when the outbox has new entries for it

	// These belong to the goroutine that serves the inbox.
	bySession map[sessionID]*attachment
	byKey     map[string]*attachment
}

// A sessionID identifies a clientSession on some gateway.
type sessionID struct {
	gateway *gateway
	id      uint64
}

// An attachment is the session to which the Engine delivers for a client.
type attachment struct {
	session sessionID
	client  string
	key     string // the client or, if its token allows only one connection, its name
	since   int64  // when it connected, in Unix microseconds
}

// openPartitionServer loads the Engine of a partition whose log has been claimed under an epoch.
func openPartitionServer(q *Queues, partition int, log *journal.Journal, epoch uint64) (*partitionServer, error) {
	var posted []await.Signal
	for range q.routes {
		posted = append(posted, await.NewSignal())
	}
	options := queue.PartitionOptions{
		Partition: partition, Partitions: len(q.routes), Of: q.node.PartitionOf,
		Posted: func(target int) { posted[target].Notify() }, MayShareBodies: q.mayShareBodies.Load,
	}
	engine, err := queue.OpenPartition(options, q.config.Settings, log, q.publish, q.metrics.engines)
	if err != nil {
		return nil, err
	}
	engine.UseClock(q.config.Clock)
	engine.NotifyUndelivered(q.wantsNotice, q.undeliveredFor)
	return &partitionServer{
		queues: q, partition: partition, journal: log, engine: engine, epoch: epoch, inbox: await.NewInbox(), posted: posted,
		bySession: make(map[sessionID]*attachment), byKey: make(map[string]*attachment),
	}, nil
}

func (s *partitionServer) reply(to *gateway, result *partitionpb.Result) {
	result.Partition = uint32(s.partition)
	result.Epoch = s.epoch
	to.sendResult(result)
}

// notify sends an event, which is a Result that answers no call, to a session.
func (s *partitionServer) notify(to sessionID, event *partitionpb.Result) {
	event.Seat = to.id
	s.reply(to.gateway, event)
}

var errUnknownCall = wire.Fail(wire.Code_CODE_INVALID, "the partition's owner does not know that call; run one release on all gateways")

// errTakenOver refuses to let a connection change a stored session that a later connection may have opened.
var errTakenOver = wire.Fail(wire.Code_CODE_REPLACED, "another connection has taken the session over; give each program its own client id")

func (s *partitionServer) serve(from *gateway, c *partitionpb.Call) {
	session := sessionID{gateway: from, id: c.Seat}
	number := c.Number // The callbacks must not hold on to c, which may be large.
	done := func() { s.reply(from, &partitionpb.Result{Number: number}) }
	finish := func(failure *wire.Failure) { s.reply(from, &partitionpb.Result{Number: number, Failure: failure}) }
	switch verb := c.Verb.(type) {
	case *partitionpb.Call_Join:
		s.join(session, c.Client, verb.Join)
		if number != 0 {
			s.engine.AfterJoin(c.Client, done)
		}
	case *partitionpb.Call_EndWill:
		if s.isCurrent(session, c.Client) {
			s.engine.EndWill(c.Client, verb.EndWill, done)
		} else {
			done()
		}
	case *partitionpb.Call_ChangeSession:
		closes := verb.ChangeSession.Kind == storepb.SessionChange_KIND_CLOSE
		if s.bySession[session] == nil && (!closes || !s.isCurrent(session, c.Client)) {
			finish(errTakenOver)
			return
		}
		s.engine.ChangeSession(c.Client, verb.ChangeSession, func(answer *storepb.SessionAnswer, failure *wire.Failure) {
			s.reply(from, &partitionpb.Result{Number: number, Failure: failure, Session: answer})
		})
	case *partitionpb.Call_Bind:
		s.bind(c.Client, verb.Bind, finish)
	case *partitionpb.Call_Retained:
		s.readRetained(c.Client, verb.Retained, func(page *wire.QueuePage, version uint64, failure *wire.Failure) {
			s.reply(from, &partitionpb.Result{Number: number, Failure: failure, Page: page, Version: version})
		})
	case *partitionpb.Call_Leave:
		s.leave(session, c.Client, verb.Leave, c.Written)
		s.engine.AfterClient(c.Client, done)
	case *partitionpb.Call_Subscribe:
		s.subscribe(session, verb.Subscribe)
	case *partitionpb.Call_Credit:
		switch {
		case s.bySession[session] == nil:
		case c.Drained > 0:
			s.engine.DeliveriesWritten(c.Client, int(c.Drained))
		default:
			s.engine.Credit(c.Client, verb.Credit.Subscription, verb.Credit.Kept, func() {})
		}
	case *partitionpb.Call_WithdrawCredit:
		s.engine.WithdrawCredit(c.Client, verb.WithdrawCredit, done)
	case *partitionpb.Call_Settle:
		s.engine.Settle(c.Client, verb.Settle, done)
	case *partitionpb.Call_Cancel:
		// An MQTT client's consumers have the same ids on each connection, so a late Cancel
		// could end those of the next one. Only such a client's Cancel has a Seat.
		if c.Seat != 0 && !s.isCurrent(session, c.Client) {
			done()
		} else {
			s.engine.Cancel(c.Client, verb.Cancel, done)
		}
	case *partitionpb.Call_Keep:
		s.engine.Enqueue(decodeBatch(c.Client, verb.Keep), finish)
	case *partitionpb.Call_Prepare:
		s.engine.Prepare(decodeBatch(c.Client, verb.Prepare), func(pinned int, failure *wire.Failure) {
			s.reply(from, &partitionpb.Result{Number: number, Failure: failure, Pinned: uint64(pinned)})
		})
	case *partitionpb.Call_Decide:
		var pinned []int
		for _, partition := range verb.Decide.Pinned {
			pinned = append(pinned, int(partition))
		}
		b := decodeBatch(c.Client, verb.Decide)
		if b.PacketID != 0 && s.bySession[session] == nil { // The later connection has been told which ids the session has.
			b.Refusal = errTakenOver
		}
		s.engine.Decide(b, pinned, finish)
	case *partitionpb.Call_Mail:
		s.engine.ApplyOutbox(int(verb.Mail.Source), verb.Mail.Numbers, verb.Mail.Letters, done)
	case *partitionpb.Call_Order:
		s.query(verb.Order, func(page *wire.QueuePage, failure *wire.Failure) {
			s.reply(from, &partitionpb.Result{Number: number, Failure: failure, Page: page})
		})
	default:
		finish(errUnknownCall)
	}
}

// decodeBatch is the inverse of encodeBatch.
func decodeBatch(client string, work *partitionpb.Work) *queue.Batch {
	b := &queue.Batch{
		Client: client, Chain: string(work.Chain), Series: work.Series, ID: work.Id, Previous: work.Previous, Acks: work.Acks, Refusal: work.Refusal,
		Brief: work.Brief, PacketID: uint16(work.PacketId),
	}
	for _, envelope := range work.Messages {
		m, err := queue.RestoreMessage(envelope)
		b.Messages = append(b.Messages, m)
		if err != nil {
			b.Refusal = cmp.Or(b.Refusal, wire.Fail(wire.Code_CODE_INVALID, "%v", err))
		}
	}
	return b
}

// join attaches a session to the Engine. If the client has two connections, the later one wins
// and the other is evicted. Their calls may come through different gateways, in either order.
func (s *partitionServer) join(session sessionID, client string, arrival *partitionpb.Arrival) {
	a := &attachment{session: session, client: client, key: client, since: arrival.Since}
	if arrival.Sole {
		a.key = name.Base(client)
	}
	rival := s.byKey[a.key]
	switch {
	case rival == nil:
	case rival.session == session:
		return
	case rival.since > a.since:
		s.notify(session, &partitionpb.Result{Unseated: true})
		return
	default:
		if arrival.TakesOver && rival.since != a.since {
			s.engine.EndWill(rival.client, true, func() {})
		}
		s.detach(rival, false)
		s.engine.AfterClient(rival.client, func() { s.notify(rival.session, &partitionpb.Result{Unseated: true}) })
	}
	s.bySession[session] = a
	s.byKey[a.key] = a
	var will *queue.Message
	if arrival.Will != nil {
		will, _ = queue.RestoreMessage(arrival.Will) // The client's gateway has decoded it before.
	}
	s.engine.Join(queue.ClientOptions{
		Will: will, Client: client, Mailbox: arrival.Mailbox, Sole: arrival.Sole, Window: int(arrival.Window), Run: arrival.Run,
		DeclaresTemporary: arrival.DeclaresTemporary,
		StartsAfresh:      arrival.StartsAfresh,
		Sink:              func(envelope []byte) { s.notify(session, &partitionpb.Result{Delivery: slices.Clone(envelope)}) },
	})
}

func (s *partitionServer) detach(a *attachment, forGood bool, written ...*wire.Cancel) {
	delete(s.bySession, a.session)
	delete(s.byKey, a.key)
	s.engine.Leave(a.client, forGood, written...)
}

// detachGateway detaches all sessions of a gateway whose trunk has ended.
func (s *partitionServer) detachGateway(g *gateway) {
	for session, a := range s.bySession {
		if session.gateway == g {
			s.detach(a, false)
		}
	}
}

func (s *partitionServer) leave(session sessionID, client string, forGood bool, written []*wire.Cancel) {
	if a := s.bySession[session]; a != nil {
		s.detach(a, forGood, written...)
	} else if forGood && s.isCurrent(session, client) {
		s.engine.Leave(client, true, written...) // The session was attached to an earlier owner.
	}
}

// isCurrent reports whether no other connection of the client has replaced a session.
func (s *partitionServer) isCurrent(session sessionID, client string) bool {
	return s.bySession[session] != nil || s.byKey[client] == nil && s.byKey[name.Base(client)] == nil
}

func (s *partitionServer) bind(client string, call *partitionpb.Bind, done func(*wire.Failure)) {
	filter, err := selector.Compile(call.Request.GetSelector())
	switch {
	case err != nil:
		done(wire.Fail(wire.Code_CODE_SELECTOR, "%v", err))
	case call.CheckWeight > 0:
		s.engine.CheckMove(client, call.Request, filter, call.CheckWeight, done)
	default:
		s.engine.Bind(client, call.Request, filter, call.Checked, done)
	}
}

func (s *partitionServer) subscribe(session sessionID, request *wire.Subscribe) {
	a := s.bySession[session]
	if a == nil {
		return
	}
	done := func(answer *wire.Answer) { s.notify(session, &partitionpb.Result{Subscribed: answer}) }
	if filter, err := selector.Compile(request.Selector); err != nil {
		done(&wire.Answer{Id: request.Id, Failure: wire.Fail(wire.Code_CODE_SELECTOR, "%v", err)})
	} else {
		s.engine.Subscribe(a.client, request, filter, done)
	}
}

func (s *partitionServer) query(order *partitionpb.Order, done func(*wire.QueuePage, *wire.Failure)) {
	filter, err := selector.Compile(order.Query.GetSelector())
	if err != nil {
		done(nil, wire.Fail(wire.Code_CODE_SELECTOR, "%v", err))
		return
	}
	asked := order.Query
	query := queue.Query{
		Queue: asked.GetQueue(), Selector: filter, Cursor: asked.GetCursor(), Done: done,
		Delayed: asked.GetDelayed(), MessageID: asked.GetMessageId(), Sender: order.Sender, DeadLetters: asked.GetDeadLetters(),
	}
	switch order.Kind {
	case partitionpb.Order_KIND_LIST:
		s.engine.List(query)
	case partitionpb.Order_KIND_BROWSE:
		s.engine.Browse(query)
	case partitionpb.Order_KIND_PURGE:
		s.engine.Purge(query)
	case partitionpb.Order_KIND_DELETE:
		s.engine.Delete(query)
	case partitionpb.Order_KIND_REMOVE:
		s.engine.Remove(query)
	case partitionpb.Order_KIND_FOLLOWERS:
		s.engine.CountDurable(query)
	case partitionpb.Order_KIND_YIELD:
		s.engine.MoveSubscription(query, int(order.Heir))
	case partitionpb.Order_KIND_FLUSH:
		s.engine.FlushOutbox(func() { done(nil, nil) })
	case partitionpb.Order_KIND_REPLAY: // The answer waits until the messages have reached their partitions.
		query.Done = func(page *wire.QueuePage, failure *wire.Failure) {
			s.engine.FlushOutbox(func() { done(page, failure) })
		}
		s.engine.Replay(query)
	default:
		done(nil, errUnknownCall)
	}
}
