package queue

import (
	"slices"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A Sink receives a client's deliveries, each as an encoded wire.Envelope. It must not
// block, and must not retain the bytes.
type Sink func(envelope []byte)

// A client is one run of a program that connects to the gateway. After it has lost its
// connection, the Engine remembers it for the grace period, so that it can resume. A client with a session lasts as long as that does.
type client struct {
	name           string        // the instance name
	sink           Sink          // nil while it is disconnected
	flush          func()        // nil while it is disconnected, or if its connection needs no flush
	disconnectedAt int64         // in uptime
	consumers      []*consumer   // sorted by id
	temporary      []*queue      // its temporary queues
	run            uint32        // ClientOptions.Run
	declares       bool          // ClientOptions.DeclaresTemporary
	flushPending   bool          // it is in turn.toFlush
	highest        *highestBatch // nil until it sends

	session   *session            // nil unless it has one
	packetIDs map[uint16]struct{} // of its leases; nil while there are none

	window    int            // ClientOptions.Window
	unwritten int            // bytes of deliveries that DeliveriesWritten has not reported yet
	blocked   ring[consumer] // its consumers that wait for unwritten to fall below window
}

// A gracePeriod is the time that a disconnected client has to come back and resume its consumers.
type gracePeriod struct {
	client *client
	ends   int64 // in uptime
}

// MinWindow is the least ClientOptions.Window other than 0. A connection must call
// DeliveriesWritten before it has written half of that without reporting it.
const MinWindow = 64 << 10

// ClientOptions describes a client's new connection.
type ClientOptions struct {
	Client  string // the instance name
	Mailbox bool   // create a mailbox for the token name, which is a permanent one
	Sole    bool   // the token allows one connection, so any earlier instance has ended
	// DeclaresTemporary has only the client's own subscription create one of its temporary queues, and no
	// message. So a late reply does not bring back a queue that the client has deleted.
	DeclaresTemporary bool
	// Run is wire.Hello.Run. A process that continues another's instance cannot resume that one's consumers.
	Run uint32
	// Will, unless it is nil, is sent if the client goes away; see will.go. Its delay is how long the client may be away.
	Will *Message
	// TakesOver has a connection that this one replaces count as failed, also in a cluster, where its end may be reported later.
	TakesOver bool
	// StartsAfresh has the will of a failed connection sent now. Otherwise a new connection calls that off.
	StartsAfresh bool

	Sink Sink
	// Window, unless it is 0, holds deliveries back while that many bytes of them have
	// gone to Sink and have not been reported to DeliveriesWritten.
	Window int
	// Flush, unless it is nil, is called once after all that a turn has for the client: its
	// deliveries, and the answers to its calls of Enqueue and Settle. It must not block.
	Flush func()
}

// Join registers a client's new connection. Leave must have been called for its previous one.
func (e *Engine) Join(options ClientOptions) {
	e.calls.submit(options.Client, beforeLater, func() {
		if ended := e.clients[options.Client]; ended != nil && ended.run != 0 && ended.run != options.Run {
			e.removeClient(ended)
		}
		c := e.ensureClient(options.Client)
		c.run = options.Run
		c.declares = options.DeclaresTemporary
		c.sink = options.Sink
		c.flush = options.Flush
		c.window = options.Window
		c.unwritten = 0
		e.recheck(&c.blocked)

		e.replaceWill(options)
		e.stopSessionTimer(c.session)
		tokenName := name.Base(options.Client)
		if options.Mailbox {
			e.ensureQueue(tokenName, "")
		}
		earlier := e.soleClients[tokenName]
		if options.Sole {
			if earlier != nil && earlier != c {
				e.removeClient(earlier)
			}
			e.soleClients[tokenName] = c
		} else if earlier == c {
			delete(e.soleClients, tokenName)
		}
	})
}

// Leave reports that a client's connection has ended. With forGood the client has said that it
// will not come back, so it gets no grace period.
//
// Each of written names a subscription, and the last of its deliveries that reached the socket.
// The client cannot have seen the later ones, so those do not use up a message's tries.
func (e *Engine) Leave(client string, forGood bool, written ...*wire.Cancel) {
	e.calls.submit(client, beforeLater, func() {
		e.startWillTimer(e.wills.of(client), e.settings.Grace)
		c := e.clients[client]
		if c == nil {
			return
		}
		for _, w := range written {
			consumer := c.findConsumer(w.Subscription)
			switch {
			case consumer == nil:
			case forGood:
				e.releaseUnreceived(consumer, w.After)
			default:
				consumer.lastWritten = w.After
			}
		}
		if forGood {
			e.removeClient(c)
		} else {
			e.disconnect(c)
		}
	})
}

// ensureClient returns the client with an instance name, and creates it if necessary.
func (e *Engine) ensureClient(instance string) *client {
	c := e.clients[instance]
	if c == nil {
		c = &client{name: instance}
		e.clients[instance] = c
		if isPreparedTx(instance) {
			owner := clientOfPreparedTx(instance)
			e.preparedTxs[owner] = append(e.preparedTxs[owner], c)
		}
	}
	return c
}

// disconnect stops a client's deliveries and starts its grace period. Its consumers keep their leases.
func (e *Engine) disconnect(c *client) {
	c.sink = nil
	c.flush = nil
	c.disconnectedAt = e.uptime
	for _, consumer := range c.consumers {
		if consumer.connected() {
			consumer.disconnectedAt = e.uptime
			e.stop(consumer)
		}
	}
	e.gracePeriods = append(e.gracePeriods, gracePeriod{client: c, ends: e.uptime + e.settings.Grace.Milliseconds()})
}

// endGracePeriods removes the clients that have not come back in time, and the consumers
// that a client which did come back has not resumed.
func (e *Engine) endGracePeriods() {
	cutoff := e.uptime - e.settings.Grace.Milliseconds()
	for len(e.gracePeriods) > 0 && e.gracePeriods[0].ends <= e.uptime {
		c := popFront(&e.gracePeriods).client
		if isPreparedTx(c.name) {
			e.requestVerdict(c)
			continue
		}
		if c.sink == nil && c.disconnectedAt <= cutoff {
			e.removeClient(c)
		}
		for _, consumer := range slices.Clone(c.consumers) {
			if !consumer.connected() && consumer.disconnectedAt <= cutoff {
				e.abandon(consumer)
			}
		}
	}
}

// removeClient requeues the messages that a client holds, and deletes its temporary queues.
// If the client's session outlasts its connection, it only suspends that.
func (e *Engine) removeClient(c *client) {
	if e.clients[c.name] != c {
		return
	}
	if tokenName := name.Base(c.name); e.soleClients[tokenName] == c {
		delete(e.soleClients, tokenName)
	}
	if s := c.session; s != nil {
		if s.record.Expiry != 0 {
			e.suspendSession(s)
			return
		}
		e.endSession(s, endedByClient)
		e.hastenWill(c.name)
	}
	for len(c.consumers) > 0 {
		e.removeConsumer(c.consumers[0])
	}
	e.destroyTemporaryQueues(c)
	delete(e.clients, c.name)
	if isPreparedTx(c.name) {
		owner := clientOfPreparedTx(c.name)
		e.preparedTxs[owner] = without(e.preparedTxs[owner], c)
		if len(e.preparedTxs[owner]) == 0 {
			delete(e.preparedTxs, owner)
		}
	}
}

// destroyTemporaryQueues deletes the queues that are named after a client's instance, which may include a mailbox.
func (e *Engine) destroyTemporaryQueues(c *client) {
	for _, q := range slices.Clone(c.temporary) {
		e.destroyQueue(q)
	}
}
