package broker

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// An Outbound takes the messages that the broker has routed to a Client or a Remote. Any goroutine may call
// its methods, also while holding the broker's locks. So they must not block, must not call the
// broker, and must copy the bytes that they keep. Nothing need be sent before Flush or FlushInline.
type Outbound interface {
	// Forward takes a request, a reply or a relayed datagram.
	Forward(kind wire.Kind, envelope codec.Envelope)
	// Refund gives back credit that the client spent on notifications to a destination.
	Refund(to string, credit int)

	// Flush starts the sending. FlushInline is Flush for a caller that has no more to add.
	Flush()
	FlushInline()
	// Backlog returns how many bytes have yet to be sent.
	Backlog() int
	// CloseReason returns nil while messages are still taken.
	CloseReason() *wire.Failure
}

// A recipient is what non-persistent messages are routed to: a Client, or a Remote gateway.
type recipient interface {
	base() *endpoint
	// offer takes notifications for one of the recipient's subscribers. The flow is the sender's
	// credit, or nil from a topic. It returns how much of that credit stays spent for now.
	offer(s *subscriber, envelope codec.Envelope, contents [][]byte, f *creditFlow) (held int)
	// relay takes a datagram for the Agent that envelope.To names.
	relay(envelope codec.Envelope, granted bool)
}

// An endpoint is the state that a Client and a Remote have in common, as senders and as recipients.
type endpoint struct {
	broker *Broker
	out    Outbound
	name   string // empty for a Remote

	unflushed    *flushList   // belongs to the Receiver; nil when empty
	openRequests atomic.Int32 // made by this endpoint, and not yet answered
	shared       bool         // It carries the traffic of many clients, as a Remote does.

	// mu also guards the endpoint's subscribers and flows. No other endpoint's is taken while it is held.
	mu            sync.Mutex
	flows         map[string]*creditFlow // by destination
	refundsDue    []*creditFlow          // those with credit to give back
	serving       map[uint64]*request    // the requests that wait for this endpoint's reply, by the id that it was given
	lastRequestID uint64
}

func (e *endpoint) base() *endpoint { return e }

const (
	// maxInlineFlushes limits the writes that a Receiver makes itself after one read.
	// Senders make the rest, on other cores if there are any.
	maxInlineFlushes = 64
	// worthAWrite is the backlog at which a recipient is written to without waiting for the end of the read.
	worthAWrite = 32 << 10
)

// A flushList holds the recipients that a Receiver has routed something to since its last Flush.
// One write for all the messages of a read costs far less than one write for each.
type flushList struct{ recipients []*endpoint }

var flushLists = sync.Pool{New: func() any { return new(flushList) }}

// flushLater has target flushed by e's next Flush, or now if it has enough to write. That way the
// sender to a topic with many subscribers does the writing, and copies do not pile up.
func (e *endpoint) flushLater(target *endpoint) {
	if target.out.Backlog() >= worthAWrite {
		target.out.FlushInline()
		return
	}
	if e.unflushed == nil {
		e.unflushed = flushLists.Get().(*flushList)
	}
	list := e.unflushed
	latest := list.recipients[max(len(list.recipients)-4, 0):] // Flushing one twice costs less than searching all.
	if !slices.Contains(latest, target) {
		list.recipients = append(list.recipients, target)
	}
}

// Flush sends all that the calls since the last Flush have routed. Call it at the end of each read.
func (e *endpoint) Flush() {
	list := e.unflushed
	if list == nil {
		return
	}
	for i, target := range list.recipients {
		if i < maxInlineFlushes {
			target.out.FlushInline()
		} else {
			target.out.Flush()
		}
	}
	clear(list.recipients)
	list.recipients = list.recipients[:0]
	flushLists.Put(list)
	e.unflushed = nil
}
