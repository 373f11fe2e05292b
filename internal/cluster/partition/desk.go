package partition

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/cluster/journal"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A desk takes all gateways' calls for one partition, and makes them on its Engine. That
// may wait for JetStream, which a trunk must not, so the calls queue here. Each
// gateway bounds its own.
type desk struct {
	tenure *tenure
	log    *journal.Journal
	engine *queue.Engine
	epoch  uint64
	woken  await.Signal

	mu        sync.Mutex
	visits    []visit
	elsewhere *queue.Totals // to be passed on

	// The rest belongs to run.
	sitters map[seatID]*sitter
	holders map[string]*sitter // by what a seat is for
}

// A visit is a call or, without one, word that the gateway has gone.
type visit struct {
	from *peer
	call *partitionpb.Call
}

type seatID struct {
	from *peer
	id   uint64
}

// A sitter is the link that counts for a client or, if its token allows one link, for its name.
type sitter struct {
	seatID
	client, key string
	since       int64
}

func newDesk(t *tenure, log *journal.Journal, engine *queue.Engine, epoch uint64) *desk {
	return &desk{
		tenure: t, log: log, engine: engine, epoch: epoch, woken: await.NewSignal(),
		sitters: make(map[seatID]*sitter), holders: make(map[string]*sitter),
	}
}

func (d *desk) add(v visit) { d.change(func() { d.visits = append(d.visits, v) }) }

func (d *desk) weigh(elsewhere queue.Totals) { d.change(func() { d.elsewhere = &elsewhere }) }

func (d *desk) change(change func()) {
	d.mu.Lock()
	change()
	d.mu.Unlock()
	d.woken.Notify()
}

func (d *desk) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-d.woken:
		case <-ctx.Done():
		}
		d.mu.Lock()
		visits, elsewhere := d.visits, d.elsewhere
		d.visits, d.elsewhere = nil, nil
		d.mu.Unlock()
		for _, v := range visits {
			d.serve(v.from, v.call)
		}
		if t := d.tenure; elsewhere != nil {
			d.engine.Weigh(*elsewhere, func(own queue.Totals) { t.queues.do(func() { t.totals = own }) })
		}
	}
}

func (d *desk) reply(to *peer, result *partitionpb.Result) {
	result.Partition, result.Epoch = uint32(d.tenure.partition), d.epoch
	to.reply(result)
}

func (d *desk) serve(from *peer, c *partitionpb.Call) {
	if c == nil {
		for id, s := range d.sitters {
			if id.from == from {
				d.unseat(s, false)
			}
		}
		return
	}
	e, id, number := d.engine, seatID{from, c.Seat}, c.Number
	done := func() { d.reply(from, &partitionpb.Result{Number: number}) }
	finish := func(failure *wire.Failure) { d.reply(from, &partitionpb.Result{Number: number, Failure: failure}) }
	switch verb := c.Verb.(type) {
	case *partitionpb.Call_Join:
		d.join(id, c.Client, verb.Join)
		if number != 0 {
			e.After(done)
		}
	case *partitionpb.Call_Leave:
		d.leave(id, c.Client, verb.Leave, c.Written)
		e.After(done)
	case *partitionpb.Call_Subscribe:
		d.subscribe(id, verb.Subscribe)
	case *partitionpb.Call_Credit:
		switch {
		case d.sitters[id] == nil:
		case c.Drained > 0:
			e.DeliveriesWritten(c.Client, int(c.Drained))
		default:
			e.Credit(c.Client, verb.Credit.Subscription, verb.Credit.Kept, func() {})
		}
	case *partitionpb.Call_Settle:
		e.Settle(c.Client, verb.Settle, done)
	case *partitionpb.Call_Cancel:
		e.Cancel(c.Client, verb.Cancel, done)
	case *partitionpb.Call_Keep:
		e.Enqueue(batchOf(c.Client, verb.Keep), finish)
	case *partitionpb.Call_Prepare:
		e.Prepare(batchOf(c.Client, verb.Prepare), func(pinned int, failure *wire.Failure) {
			d.reply(from, &partitionpb.Result{Number: number, Failure: failure, Pinned: uint64(pinned)})
		})
	case *partitionpb.Call_Decide:
		var pinned []int
		for _, partition := range verb.Decide.Pinned {
			pinned = append(pinned, int(partition))
		}
		e.Decide(batchOf(c.Client, verb.Decide), pinned, finish)
	case *partitionpb.Call_Mail:
		e.Receive(int(verb.Mail.Source), verb.Mail.Numbers, verb.Mail.Letters, done)
	case *partitionpb.Call_Order:
		d.order(verb.Order, func(page *wire.QueuePage, failure *wire.Failure) {
			d.reply(from, &partitionpb.Result{Number: number, Failure: failure, Page: page})
		})
	default:
		finish(errUnknownCall)
	}
}

var errUnknownCall = wire.Fail(wire.Code_CODE_INVALID, "the partition's owner does not know that call; run one release on all gateways")

func batchOf(client string, work *partitionpb.Work) *queue.Batch {
	b := &queue.Batch{Client: client, Chain: string(work.Chain), ID: work.Id, Previous: work.Previous, Acks: work.Acks, Refusal: work.Refusal}
	for _, envelope := range work.Messages {
		m, err := queue.Restore(envelope)
		b.Messages = append(b.Messages, m)
		if err != nil {
			b.Refusal = cmp.Or(b.Refusal, wire.Fail(wire.Code_CODE_INVALID, "%v", err))
		}
	}
	return b
}

// join seats the later of two links. News of them comes through different gateways, in any order.
func (d *desk) join(id seatID, client string, arrival *partitionpb.Arrival) {
	s := &sitter{seatID: id, client: client, key: client, since: arrival.Since}
	if arrival.Sole {
		s.key = name.Base(client)
	}
	switch rival := d.holders[s.key]; {
	case rival == nil:
	case rival.seatID == id:
		return
	case rival.since > s.since:
		d.reply(id.from, &partitionpb.Result{Seat: id.id, Unseated: true})
		return
	default:
		d.unseat(rival, false)
		d.engine.After(func() { d.reply(rival.from, &partitionpb.Result{Seat: rival.id, Unseated: true}) })
	}
	d.sitters[id], d.holders[s.key] = s, s
	d.engine.Join(queue.ClientOptions{Client: client, Mailbox: arrival.Mailbox, Sole: arrival.Sole, Window: int(arrival.Window), Sink: func(envelope []byte) {
		d.reply(id.from, &partitionpb.Result{Seat: id.id, Delivery: slices.Clone(envelope)})
	}})
}

func (d *desk) unseat(s *sitter, forGood bool, written ...*wire.Cancel) {
	delete(d.sitters, s.seatID)
	delete(d.holders, s.key)
	d.engine.Leave(s.client, forGood, written...)
}

func (d *desk) leave(id seatID, client string, forGood bool, written []*wire.Cancel) {
	if s := d.sitters[id]; s != nil {
		d.unseat(s, forGood, written...)
	} else if forGood && d.holders[client] == nil && d.holders[name.Base(client)] == nil { // it sat with an earlier owner
		d.engine.Leave(client, true, written...)
	}
}

func (d *desk) subscribe(id seatID, request *wire.Subscribe) {
	s := d.sitters[id]
	if s == nil {
		return
	}
	done := func(answer *wire.Answer) { d.reply(id.from, &partitionpb.Result{Seat: id.id, Subscribed: answer}) }
	if filter, err := selector.Compile(request.Selector); err != nil {
		done(&wire.Answer{Id: request.Id, Failure: wire.Fail(wire.Code_CODE_SELECTOR, "%v", err)})
	} else {
		d.engine.Subscribe(s.client, request, filter, done)
	}
}

func (d *desk) order(o *partitionpb.Order, done func(*wire.QueuePage, *wire.Failure)) {
	filter, err := selector.Compile(o.Query.GetSelector())
	if err != nil {
		done(nil, wire.Fail(wire.Code_CODE_SELECTOR, "%v", err))
		return
	}
	e, query := d.engine, queue.Query{Queue: o.Query.GetQueue(), Selector: filter, Cursor: o.Query.GetCursor(), Done: done}
	switch o.Kind {
	case partitionpb.Order_KIND_LIST:
		e.List(query)
	case partitionpb.Order_KIND_BROWSE:
		e.Browse(query)
	case partitionpb.Order_KIND_PURGE:
		e.Purge(query)
	case partitionpb.Order_KIND_DELETE:
		e.Delete(query)
	case partitionpb.Order_KIND_FOLLOWERS:
		e.CountDurable(query)
	case partitionpb.Order_KIND_YIELD:
		e.Yield(query, int(o.Heir))
	case partitionpb.Order_KIND_FLUSH:
		e.Flush(func() { done(nil, nil) })
	case partitionpb.Order_KIND_REPLAY: // answered once they have arrived
		var page *wire.QueuePage
		var failure *wire.Failure
		query.Done = func(p *wire.QueuePage, f *wire.Failure) { page, failure = p, f }
		e.Replay(query)
		e.Flush(func() { done(page, failure) })
	default:
		done(nil, errUnknownCall)
	}
}
