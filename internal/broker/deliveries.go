package broker

import (
	"sync"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/pkg/wire"
)

// A deliveryTracker follows a client's persistent messages from the queues to its socket, for two purposes.
//
// The queues send a client only a window of bytes, and more as those are written. Credit alone would
// not do, since it counts for each subscription, and a client may have thousands.
//
// When the connection ends, the queues are told which deliveries were written. The client cannot
// have seen the others, so they do not bring their messages any closer to the dead letters.
//
// For both, a delivery counts as written as soon as a write has started on it. That is earlier than
// transport.Conn.AfterWrite, because from then on the client may have seen it.
type deliveryTracker struct {
	mu          sync.Mutex
	observing   bool              // The connection reports its writes.
	unwritten   []TrackedDelivery // in the order of their offsets
	lastWritten map[uint64]uint64 // the tag of each subscription's last written delivery
	unreported  int               // bytes that have been written, and that the queues still count against the window
}

// A TrackedDelivery is a persistent message on its way to the socket.
type TrackedDelivery struct {
	Subscription uint64
	// Tag is the queues' number for the delivery, or 0 if the front end has dropped it.
	Tag uint64
	// Size is that of the envelope that ClientOutbound.Deliver got.
	Size int
	// Offset says when the client may have seen the message: once the connection's Progress.Begun has reached it.
	Offset int64
}

// deliveryWindow returns how many bytes of deliveries may wait for one client.
func (s Settings) deliveryWindow() int { return max(s.LinkBacklog/8, queue.MinWindow) }

// TrackDelivery notes a persistent message that is being written to the client. Any goroutine may call it.
func (c *Client) TrackDelivery(delivery TrackedDelivery) {
	t := &c.needQueueState().deliveries
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.observing {
		t.observing = true
		c.conn.ObserveWrites(c.followWrites)
	}
	t.unwritten = append(t.unwritten, delivery)
}

// followWrites takes note of the deliveries that a write has started on.
func (c *Client) followWrites() { c.markWritten(c.conn.Progress().Begun) }

// markWritten takes note of the deliveries up to an offset, and reopens the window for them.
func (c *Client) markWritten(offset int64) {
	t := &c.needQueueState().deliveries
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.unwritten) > 0 && t.unwritten[0].Offset <= offset {
		d := t.unwritten[0]
		t.unwritten = t.unwritten[1:]
		t.unreported += d.Size
		t.setLastWritten(d.Subscription, d.Tag)
	}
	if len(t.unwritten) == 0 {
		t.unwritten = nil
	}
	if t.unreported >= queue.MinWindow/2 && c.out.CloseReason() == nil {
		c.broker.queues.DeliveriesWritten(c.instanceKey, t.unreported)
		t.unreported = 0
	}
}

// setLastWritten does nothing for tag 0. The caller holds t.mu.
func (t *deliveryTracker) setLastWritten(subscription, tag uint64) {
	if tag == 0 {
		return
	}
	if t.lastWritten == nil {
		t.lastWritten = make(map[uint64]uint64)
	}
	t.lastWritten[subscription] = tag
}

// hasUnwrittenDeliveries reports whether the client cannot yet have seen all of its deliveries.
func (c *Client) hasUnwrittenDeliveries() bool {
	c.followWrites()
	t := &c.needQueueState().deliveries
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.unwritten) > 0
}

// resumeDeliveries notes the last tag that a subscription got on an earlier connection, if any.
func (c *Client) resumeDeliveries(request *wire.Subscribe) {
	if request.After == 0 {
		return
	}
	t := &c.needQueueState().deliveries
	t.mu.Lock()
	defer t.mu.Unlock()
	t.setLastWritten(request.Id, request.After)
}

// forgetDeliveries drops what is known of a subscription that the queues have ended.
func (c *Client) forgetDeliveries(subscription uint64) {
	t := &c.needQueueState().deliveries
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.lastWritten, subscription)
	for i := range t.unwritten {
		if t.unwritten[i].Subscription == subscription {
			t.unwritten[i].Tag = 0
		}
	}
}

// lastWrittenTags returns the last written delivery of each of the client's subscriptions.
// Queues.Leave takes these as wire.Cancel, whose two fields mean the same.
func (c *Client) lastWrittenTags() []*wire.Cancel {
	c.followWrites()
	t := &c.needQueueState().deliveries
	t.mu.Lock()
	defer t.mu.Unlock()
	written := make([]*wire.Cancel, len(c.subscriptions))
	for i, s := range c.subscriptions {
		written[i] = &wire.Cancel{Subscription: s.id, After: t.lastWritten[s.id]}
	}
	return written
}
