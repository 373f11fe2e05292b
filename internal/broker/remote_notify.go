package broker

import (
	"strconv"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/pkg/wire"
)

// A remoteCredit is a local sender's credit while its notifications are with another gateway. That
// gateway gives it back as they leave, so a slow receiver there holds up its senders, and not the trunk.
type remoteCredit struct {
	key    []byte // names it on the trunk
	flow   *creditFlow
	amount int
}

// remoteCredits are all that one remote gateway has yet to give back. The maps are nil once it is closed.
type remoteCredits struct {
	byKey   map[string]*remoteCredit
	byFlow  map[*creditFlow]*remoteCredit
	lastKey uint64
}

// add notes that the remote gateway has more of a flow's credit, and returns the key to give it back by.
func (c *remoteCredits) add(f *creditFlow, amount int) (key []byte) {
	credit := c.byFlow[f]
	if credit == nil {
		c.lastKey++
		credit = &remoteCredit{key: strconv.AppendUint(nil, c.lastKey, 36), flow: f}
		c.byFlow[f] = credit
		c.byKey[string(credit.key)] = credit
	}
	credit.amount += amount
	return credit.key
}

// offer implements recipient. The subscriber's own credit is kept by its own gateway, so nothing is held here.
func (r *Remote) offer(s *subscriber, envelope codec.Envelope, contents [][]byte, f *creditFlow) (held int) {
	b := r.broker
	run := meshpb.Run{ExportID: s.id, To: envelope.To, From: envelope.From, Extra: envelope.Extra, Contents: contents}
	cost := notificationCost(contents)
	// A topic's notifications tie up no credit. They are dropped well below the backlog at which requests are refused.
	limit := 2 * b.settings.LinkBacklog
	if f == nil {
		limit = b.settings.LinkBacklog / 2
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.credits.byKey == nil:
		b.metrics.drop("left", len(contents))
		return 0
	case r.trunk.Backlog() > limit:
		b.metrics.drop("slow", len(contents))
		if isStoredCopy(&envelope) {
			r.dropped.Store(true)
		}
		return 0
	case f != nil:
		run.CreditKey = r.credits.add(f, cost)
	}
	r.trunk.write(cost, run.Append)
	return cost
}

// onCredit passes the credit that the remote gateway gives back on to its sender.
func (r *Remote) onCredit(refund *wire.Credit) error {
	r.mu.Lock()
	credit := r.credits.byKey[refund.To]
	if credit == nil || refund.Live > uint64(credit.amount) {
		r.mu.Unlock()
		return wire.Fail(wire.Code_CODE_PROTOCOL, "it gave back more credit than it had")
	}
	credit.amount -= int(refund.Live)
	if credit.amount == 0 {
		delete(r.credits.byKey, refund.To)
		delete(r.credits.byFlow, credit.flow)
	}
	r.mu.Unlock()
	credit.flow.refund(int(refund.Live))
	return nil
}

// refundAllCredit gives the senders back all the credit that a lost gateway had.
func (r *Remote) refundAllCredit() {
	r.mu.Lock()
	credits := r.credits.byKey
	r.credits = remoteCredits{}
	r.mu.Unlock()
	for _, credit := range credits {
		credit.flow.refund(credit.amount)
	}
}

// onNotifications takes notifications that the remote gateway has routed to subscribers of this one.
func (r *Remote) onNotifications(payload []byte) error {
	run := &r.run
	if err := run.Parse(payload); err != nil {
		return err
	}
	defer clear(run.Contents)
	var f *creditFlow
	cost := 0
	if len(run.CreditKey) > 0 {
		cost = notificationCost(run.Contents)
		f = r.spendRemoteCredit(run.CreditKey, cost)
	}
	subscribers := r.chosenSubscribers(run.ExportID, run.To)
	persistent := len(run.Extra) > 0 // Such a message comes from its partition's owner, and not from its sender's gateway.
	if !persistent && r.senderHasMoved(run.From) {
		subscribers = nil
	}
	if len(subscribers) == 0 {
		r.broker.metrics.drop("left", len(run.Contents))
	}

	envelope := codec.Envelope{To: run.To, From: run.From, Extra: run.Extra}
	held := 0
	for _, s := range subscribers {
		if !s.excludes(run.From) {
			held += s.owner.offer(s, envelope, run.Contents, f)
			r.flushLater(s.owner.base())
		}
	}
	if held < cost {
		f.refund(cost - held)
	}
	return nil
}

// spendRemoteCredit charges notifications to a flow. A Remote's flows go by the other gateway's keys, and not by destination.
func (r *Remote) spendRemoteCredit(key []byte, cost int) *creditFlow {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.flows[string(key)]
	if f == nil {
		f = r.addFlow(string(key))
	}
	f.spent += cost
	return f
}

// senderHasMoved reports whether a sender has connected to yet another gateway. What it
// sent through this one could then arrive after what it has sent since.
func (r *Remote) senderHasMoved(sender []byte) bool {
	current, connected := r.broker.mesh.Locate(string(sender))
	return connected && current != r
}
