package broker

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// maxRemoteRequests limits the requests in flight from one other gateway. A caller that has left cannot be seen from here.
const maxRemoteRequests = 1 << 20

// A Remote is another gateway of the cluster, for the life of one trunk. Its clients' subscriptions
// are subscribers in this gateway's route table. So selectors, groups, credit and requests work
// across gateways by the same code that serves one.
//
// The sender's gateway checks the grants and chooses the subscriber. The other gateway trusts both.
type Remote struct {
	endpoint
	trunk *trunkOutbound
	// inboxes has one subscriber, which stands for the inboxes of all the remote gateway's clients.
	inboxes []*subscriber

	// These belong to the goroutine that calls Handle.
	subscribers  map[uint64]*subscriber // by the id under which the remote gateway exports them
	reservations map[reservation]bool   // those of the remote gateway's sessions
	run          meshpb.Run

	credits remoteCredits // guarded by mu
	// dropped says that a persistent message for the remote gateway has been dropped, which it has yet to be told.
	dropped atomic.Bool
}

// AddRemote returns a Remote whose frames go to out. One goroutine must make all calls to it.
func (b *Broker) AddRemote(out *stream.Writer) *Remote {
	trunk := &trunkOutbound{Writer: out, limit: b.settings.MaxBacklog()}
	r := &Remote{
		endpoint:     endpoint{broker: b, out: trunk, shared: true},
		trunk:        trunk,
		subscribers:  make(map[uint64]*subscriber),
		reservations: make(map[reservation]bool),
		credits:      remoteCredits{byKey: make(map[string]*remoteCredit), byFlow: make(map[*creditFlow]*remoteCredit)},
	}
	r.inboxes = []*subscriber{{owner: r}}
	b.exports.addRemote(r)
	b.reservations.addRemote(r)
	b.feeds.disturbed.Store(true) // What it has published since the last trunk ended has not come here.
	return r
}

// Handle takes one frame from the remote gateway. Flush must follow.
func (r *Remote) Handle(kind wire.Kind, payload []byte) error {
	switch kind {
	case meshpb.KindRun:
		return r.onNotifications(payload)
	case meshpb.KindFollow:
		return stream.Apply(payload, r.onExport)
	case meshpb.KindReservation:
		return stream.Apply(payload, r.onReservation)
	case wire.KindCredit:
		return stream.Handle(payload, r.onCredit)
	case wire.KindRequest, wire.KindReply, wire.KindRelay:
		var in codec.Envelope
		if err := in.Parse(payload); err != nil {
			return err
		}
		switch kind {
		case wire.KindRequest:
			r.onRequest(in)
		case wire.KindReply:
			r.onReply(in)
		default:
			r.relayTo(r.chosenSubscribers(0, in.To), codec.Envelope{To: in.To, From: in.From, Content: in.Content}, in.ID == relayGranted)
		}
	}
	return nil
}

// Flush sends what Handle has routed. It fails if the remote gateway takes too little of what it is sent.
func (r *Remote) Flush() error {
	r.endpoint.Flush()
	// Every refund is sent at once. A sender's window may be spread so thinly over gateways that none would ever be worth a frame.
	r.mu.Lock()
	r.sendRefunds()
	r.mu.Unlock()
	if reason := r.trunk.CloseReason(); reason != nil {
		return reason
	}
	return nil
}

// Close removes the remote gateway's subscribers, fails the requests that it was serving, and frees the credit that it had.
func (r *Remote) Close(cause error) {
	lost := wire.Fail(wire.Code_CODE_LEFT, "the other side's gateway was lost before the reply came: %v", cause)
	r.trunk.close(lost)
	r.endpoint.Flush()
	r.broker.exports.removeRemote(r)
	r.broker.reservations.removeRemote(r)
	for _, s := range r.subscribers {
		r.removeRoute(s)
	}
	r.refundAllCredit()
	r.failRequests(everyRequest, lost)
}

// onExport adds a subscriber of the remote gateway to the route table. Without a destination, it removes one.
func (r *Remote) onExport(export *meshpb.Follow) {
	b := r.broker
	if s := r.subscribers[export.Id]; s != nil {
		delete(r.subscribers, export.Id)
		r.removeRoute(s)
	}
	if export.Dropped {
		b.feeds.disturbed.Store(true)
	}
	if export.To == "" {
		return
	}
	s := &subscriber{owner: r, id: export.Id, durable: export.Durable}
	var selectorErr, topicsErr error
	s.selector, selectorErr = selector.Compile(export.Selector)
	if name.KindOf(export.To) == name.Topic {
		s.topics = &topicSubscription{group: export.Group, excluded: export.Except, ordered: export.Ordered}
		s.topics.filter, topicsErr = topic.NewFilter(append(export.Topics, export.To), export.Grants)
	}
	if err := errors.Join(selectorErr, topicsErr); err != nil { // Only a later version of Mooring would have accepted it.
		b.log.Warn("cannot serve another gateway's subscription; run one version on all", "to", export.To, "cause", err)
		return
	}
	r.subscribers[export.Id] = s
	if s.topics != nil {
		b.topics.Add(s)
	} else {
		s.routes = []string{export.To}
		b.routes.Add(export.To, s)
	}
}

func (r *Remote) removeRoute(s *subscriber) {
	if s.topics != nil {
		r.broker.topics.Remove(s)
	} else {
		r.broker.routes.Remove(s.routes[0], s)
	}
}

// reportDrops tells the remote gateway if its subscribers may have missed a retained value. The Monitor calls it.
func (r *Remote) reportDrops() {
	if r.dropped.Swap(false) {
		announce(&meshpb.Follow{Dropped: true}, r)
	}
}

// chosenSubscribers returns the local subscribers that the remote gateway means: those of an export, or for id 0 a client's inbox.
func (r *Remote) chosenSubscribers(exportID uint64, to []byte) []*subscriber {
	if exportID != 0 {
		return r.broker.exports.subscribers(exportID)
	}
	all := r.broker.routes.Peek(string(to))
	if i := slices.IndexFunc(all, func(s *subscriber) bool { return s.owner.base().name == string(to) }); i >= 0 {
		return all[i : i+1]
	}
	return nil
}

func (r *Remote) onRequest(in codec.Envelope) {
	now := time.Now()
	req := &request{caller: &r.endpoint, id: in.ID, began: now, deadline: now.Add(time.Duration(in.Timeout) * time.Millisecond)}
	if r.openRequests.Add(1) > maxRemoteRequests {
		req.fail(wire.Fail(wire.Code_CODE_BUSY, "%d requests between two gateways are in flight; try again later", maxRemoteRequests))
		return
	}
	to := string(in.To)
	m := routedMessage{Envelope: codec.Envelope{To: in.To, From: in.From, Timeout: in.Timeout, Content: in.Content}}
	var callee *subscriber
	if chosen := r.chosenSubscribers(in.Subscription, in.To); len(chosen) > 0 {
		callee = chosen[0]
	} else if in.Subscription != 0 { // The chosen subscriber has just left, and another may stand in.
		callee = r.broker.pick(to, &m)
	}
	if failure := r.forwardRequest(req, to, callee, m.Envelope); failure != nil {
		req.fail(failure)
	}
}

func (r *Remote) onReply(in codec.Envelope) {
	if req := r.takeRequest(in.ID); req != nil {
		r.forwardReply(req, in)
	}
}

// relayGranted is the ID of a datagram between gateways whose sender has a grant for its recipient.
const relayGranted = 1

// relay implements recipient.
func (r *Remote) relay(envelope codec.Envelope, granted bool) {
	if granted {
		envelope.ID = relayGranted
	}
	r.trunk.Forward(wire.KindRelay, envelope)
}

// A trunkOutbound is the Outbound of a Remote. It writes frames to the trunk.
type trunkOutbound struct {
	*stream.Writer
	limit  int
	reason atomic.Pointer[wire.Failure]
}

func (t *trunkOutbound) Backlog() int               { return t.Queued() }
func (t *trunkOutbound) CloseReason() *wire.Failure { return t.reason.Load() }

func (t *trunkOutbound) Forward(kind wire.Kind, envelope codec.Envelope) {
	t.write(len(envelope.Content), func(b []byte) []byte { return envelope.Append(b, kind) })
}

func (t *trunkOutbound) Refund(key string, credit int) {
	t.writeFrame(wire.KindCredit, &wire.Credit{To: key, Live: uint64(credit)})
}

func (t *trunkOutbound) writeFrame(kind wire.Kind, payload proto.Message) {
	t.write(0, func(b []byte) []byte { return wire.AppendFrame(b, kind, payload) })
}

func (t *trunkOutbound) write(size int, encode func([]byte) []byte) {
	if t.Queued() > t.limit {
		t.close(wire.Fail(wire.Code_CODE_SLOW, "over %d MiB were waiting for it to read; raise gateway.link-backlog", t.limit>>20))
	}
	t.AppendSized(size, encode)
}

// close stops the writing. Remote.Flush then reports the reason, and the Mesh starts the trunk over.
func (t *trunkOutbound) close(reason *wire.Failure) {
	if t.reason.CompareAndSwap(nil, reason) {
		t.Close()
	}
}
