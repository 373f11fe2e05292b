package broker

import (
	"slices"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// routeWindow is how many bytes of one subscription's messages with QoS 0 may wait for the socket. Further ones are held, and then dropped.
const routeWindow = 1 << 20

// A Publication says how a ResumableSession's client is to be sent some messages. Its slices are valid only during the call that it is passed to.
type Publication struct {
	// To is the topic, or nil for a message to the client's name.
	To, From []byte
	QoS      uint8
	// PacketID is set for a QoS above 0. Redelivered says that the client may have had the message before.
	PacketID    uint16
	Redelivered bool
	// Retained says that the message is a retained value which a new subscription has asked for.
	Retained bool
	// These come from the subscriptions that the message is for.
	RetainAsPublished bool
	Identifiers       []uint32
	// These are as in wire.Envelope. A notification has no Expires, and its content's time to live is all left.
	Expires int64
	Missed  uint64
	// RequestID is set for a request, which waits for ResumableSession.Reply until Expires.
	RequestID uint64
}

// A liveRoute is the subscriber by which one subscription gets what no queue stores for it.
type liveRoute struct {
	*subscriber
	withheld int32 // credit that it gets once the client has had its answer; belongs to the Receiver

	// These are guarded by the client's mu.
	spent     int32            // credit that has yet to be given back
	setBefore *subscriptionSet // for the held messages that are marked; see resumable_switch.go
}

// hasDurableRoute reports whether a queue stores the persistent messages of the subscription's topics, so that they need no route.
func (s *subscription) hasDurableRoute() bool { return !s.isInbox() && (s.Group != "" || s.QoS > 0) }

// newRoute checks a subscription against the client's grants and limits, and adds its route. That holds its messages until startRoutes.
func (r *ResumableSession) newRoute(s *subscription) (*liveRoute, *wire.Failure) {
	c := r.client
	added := &subscriber{owner: c, id: r.nextCallID()}
	if s.isInbox() {
		added.routes = c.ownNames()
	} else {
		var failure *wire.Failure
		added, failure = c.newSubscriber(&wire.Subscribe{Id: added.id, To: s.To, Group: s.Group}, false)
		if failure != nil {
			return nil, failure
		}
	}
	added.durable = s.hasDurableRoute()
	if s.Group != "" {
		added.topics.group = queue.SharedQueueName(c.instanceKey, s.stored())
	}
	c.addSubscriber(added)
	return &liveRoute{subscriber: added, withheld: routeWindow}, nil
}

// withholdCredit has the route hold its messages until startRoutes. The caller holds the client's mu.
func (route *liveRoute) withholdCredit() {
	taken := max(route.credit, 0)
	route.credit -= taken
	route.withheld += taken
}

// startRoutes gives the routes the credit that has been withheld from them.
func (r *ResumableSession) startRoutes() {
	for _, s := range r.subscriptions.Load().list() {
		if credit := s.route.withheld; credit > 0 {
			s.route.withheld = 0
			r.client.addCredit(s.route.subscriber, uint64(credit))
		}
	}
}

// resumableOutbound is the ClientOutbound of a ResumableSession.
type resumableOutbound struct{ *ResumableSession }

func (r resumableOutbound) Flush()       { r.conn.Flush() }
func (r resumableOutbound) FlushInline() { r.conn.FlushInline() }
func (r resumableOutbound) Backlog() int { return r.conn.Backlog() }

func (r resumableOutbound) KeepAlive(KeepAliveState)   { r.keepAliveIfPaused() }
func (r resumableOutbound) CloseReason() *wire.Failure { return r.reasonToClose() }

// Refund spares a client that only publishes to topics a Tick. It never runs out of credit for those.
func (r resumableOutbound) Refund(string, int) {
	if r.awaitsCredit.Load() {
		r.conn.Wake()
	}
}

// Notify writes messages that have come by a route, unless the client is to get them from its queue.
func (r resumableOutbound) Notify(envelope codec.Envelope, contents [][]byte) {
	c := r.client
	set := r.subscriptions.Load()
	s := set.byRoute(envelope.Subscription)
	if s == nil || r.conn.CloseReason() != nil {
		c.broker.metrics.drop("left", len(contents))
		return
	}
	p := Publication{From: envelope.From}
	if !s.isInbox() {
		p.To = envelope.To
	}
	// A message is storable if it was published with a QoS above 0.
	storable := false
	if isStoredCopy(&envelope) { // It comes alone.
		headers := envelope.Decode()
		p.Retained = headers.Retained
		p.Expires = headers.Expires
		storable = codec.QosOf(contents[0]) != wire.Qos_QOS_AT_MOST_ONCE
	}
	var m match
	if p.Retained {
		m.add(s, false)
	} else {
		m = set.matchBy(s, envelope.To, string(envelope.From) == c.name)
	}
	if envelope.ID == heldBeforeSwitch {
		m.queued = s.route.setBefore.match(string(envelope.To), false).queued
	}
	comesFromQueue := storable && m.queued
	if m.found && !comesFromQueue {
		p.RetainAsPublished = m.retainAsPublished
		p.Identifiers = m.identifiers
		_ = r.handler.Write(p, contents) // The front end counts what it leaves out, and no sender waits to be told.
	}
	r.refundRoute(s.route, notificationCost(contents))
}

// refundRoute gives a route credit back once its messages have been written, a quarter of the window at a time. The caller holds the client's mu.
func (r *ResumableSession) refundRoute(route *liveRoute, cost int) {
	route.spent += int32(cost)
	if route.spent < routeWindow/4 {
		return
	}
	credit := route.spent
	route.spent = 0
	r.post(func() {
		r.conn.AfterWrite(func() {
			if r.changing {
				route.withheld += credit
			} else {
				r.client.addCredit(route.subscriber, uint64(credit))
			}
		})
	})
}

// Forward takes a request to the client's name. The client makes no requests, and takes no relayed datagrams.
func (r resumableOutbound) Forward(kind wire.Kind, envelope codec.Envelope) {
	size := wire.LiveCost(len(envelope.Content))
	if kind != wire.KindRequest || !r.conn.Reserve(size) {
		return
	}
	p := Publication{From: slices.Clone(envelope.From), RequestID: envelope.ID, Expires: time.Now().UnixMilli() + int64(envelope.Timeout)}
	content := slices.Clone(envelope.Content)
	r.postReserved(size, func() { r.writeRequest(envelope.Subscription, p, content) })
}

func (r *ResumableSession) writeRequest(routeID uint64, p Publication, content []byte) {
	failure := errUnsubscribed
	if s := r.subscriptions.Load().byRoute(routeID); s != nil && r.opened {
		p.Identifiers = s.identifiers()
		failure = r.handler.Write(p, [][]byte{content})
	}
	if failure != nil {
		r.failRequest(p.RequestID, failure)
	}
}
