package broker

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A ResumableHandler is the front end's side of a ResumableSession. Its methods run on the connection's Receiver, except for Write.
type ResumableHandler interface {
	// Opened is the first call, unless Failed is. It says whether an earlier session has been resumed.
	Opened(resumed bool)
	// Write writes one message for each of the encoded contents. If it leaves any out, it returns the reason.
	// A message with QoS 0 may be written from any goroutine, under the rules of an Outbound.
	Write(p Publication, contents [][]byte) *wire.Failure
	// WriteRelease tells the client that the delivery with QoS 2 which it has confirmed will not come again.
	WriteRelease(packetID uint16)
	// Failed reports that the session cannot go on.
	Failed(failure *wire.Failure)
}

// ResumableOptions are what a front end asks of a ResumableSession.
type ResumableOptions struct {
	// ClientID names the session among those of its token name. It has 1 to name.MaxLen bytes.
	ClientID string
	// Resume takes up the stored session, if there is one. Otherwise that is discarded.
	Resume bool
	// Expiry is how long the session outlasts the connection.
	Expiry time.Duration
	// Window is how many deliveries the client can have unacknowledged. It is brought within 1 to wire.MaxPrefetch.
	Window int
	// These are as in SessionOptions.
	Will        *Message
	IdleTimeout time.Duration
}

// A ResumableSession is the broker's interface for a client that expects the server to remember its subscriptions
// and its unfinished deliveries. The queues store those, so a connection to any gateway can resume them. A session
// without an expiry is stored only once it has a subscription that needs a queue. queue/session.go is the other half.
//
// Messages have a quality of service, or QoS: 0 for at most once, 1 for at least once, and 2 for exactly once.
// A client gets a message with the lower of its publisher's QoS and its own subscription's:
//
//   - With QoS 0 it comes by a route, and is written on its sender's goroutine (resumable_live.go).
//   - Otherwise it comes from a queue, under a packet id that the queues give it (resumable_deliver.go).
//
// Only the connection's Receiver may call a ResumableSession. It must call Flush after each read and each Tick.
// Most clients are idle, so all that not every client needs is allocated on first use.
type ResumableSession struct {
	sessionCore
	handler  ResumableHandler
	expiry   time.Duration
	window   uint16
	opened   bool
	changing bool // It is opening, or its subscriptions are changing.

	subscriptions atomic.Pointer[subscriptionSet] // nil while there are none
	deliveries    *deliveries                     // nil unless the session is stored

	notifications *notificationBatch // nil between a Flush and the next Notify
	received      *receivedIDs       // nil until the client sends a message exactly once
	awaitsCredit  atomic.Bool        // It has notified a name or a queue, and so may have run out of credit.
	retaining     int32              // its messages with QoS 0 that are on their way through the queues
}

// OpenResumable registers a client that the front end has authenticated, and displaces any older connection with its name.
// The session is not Writable before the handler's Opened. Unless OpenResumable fails, the front end must call Close.
func (b *Broker) OpenResumable(conn SessionConn, claims *wire.Claims, options ResumableOptions, handler ResumableHandler) (*ResumableSession, *wire.Failure) {
	if size := len(options.ClientID); size == 0 || size > name.MaxLen {
		return nil, invalid("the client id has %d bytes; give 1 to %d", size, name.MaxLen)
	}
	if failure := b.queues.CheckUpgraded(); failure != nil {
		return nil, failure
	}
	r := &ResumableSession{
		sessionCore: sessionCore{conn: conn, series: rand.Uint64() | 1, brief: true},
		handler:     handler,
		expiry:      options.Expiry,
		window:      uint16(min(max(options.Window, 1), wire.MaxPrefetch)),
		changing:    true,
	}
	r.client = b.NewClient(conn, resumableOutbound{r}, ClientOptions{
		Claims: claims, Instance: rand.Uint64(), ClientID: options.ClientID, StartsAfresh: !options.Resume, IdleTimeout: options.IdleTimeout,
		DeclaresTemporary: true, // The client has no temporary queues, and no message may create one in its name.
	})
	// A client may repeat a reply on a later connection, where that must not answer another request.
	r.client.lastRequestID = uint64(rand.Uint32()) << 16
	will, failure := r.newWill(options.Will)
	if failure != nil {
		return nil, failure
	}
	r.client.Register(0, will, func() { r.post(func() { r.open(options.Resume) }) })
	return r, nil
}

// open asks the queues for the client's session.
func (r *ResumableSession) open(resume bool) {
	change := r.newSessionChange(storepb.SessionChange_KIND_OPEN)
	change.Resume = resume
	r.change(change, func(answer *storepb.SessionAnswer, failure *wire.Failure) {
		if failure != nil {
			r.handler.Failed(failure)
			return
		}
		if !r.restore(answer.Subscriptions) {
			// Its token no longer allows them all. Without its session, the client subscribes again and learns which.
			r.open(false)
			return
		}
		if answer.Stored {
			r.startDeliveries()
		}
		for _, id := range answer.Received {
			r.MarkReceived(uint16(id))
		}
		r.opened = true
		r.handler.Opened(answer.Resumed)
		r.finishChange()
	})
}

// newSessionChange returns a change that opens or creates the session.
func (r *ResumableSession) newSessionChange(kind storepb.SessionChange_Kind) *storepb.SessionChange {
	return &storepb.SessionChange{
		Kind: kind, Connection: rand.Uint64(), Expiry: uint64(r.expiry.Milliseconds()), Grants: token.TopicGrants(r.client.claims),
	}
}

// change passes a change to the queues, as often as they ask for that. It then calls done on the Receiver.
func (r *ResumableSession) change(change *storepb.SessionChange, done func(*storepb.SessionAnswer, *wire.Failure)) {
	c := r.client
	cost := callCost{total: 1 + len(change.Subscriptions) + len(change.PacketIds)/64}
	if err := c.beginCall(cost); err != nil {
		r.conn.Fail(err)
		return
	}
	c.broker.queues.ChangeSession(c.instanceKey, change, func(answer *storepb.SessionAnswer, failure *wire.Failure) {
		c.endCall(cost)
		r.post(func() {
			if failure == nil && answer.GetAgain() {
				r.change(change, done)
			} else {
				done(answer, failure)
			}
		})
	})
}

// beginChange stops the client's calls and its deliveries from the queues, while its subscriptions change.
func (r *ResumableSession) beginChange() { r.changing = true }

// finishChange undoes beginChange. The client has had its answer by then, so that comes before the first message.
func (r *ResumableSession) finishChange() {
	r.changing = false
	r.startRoutes()
	r.writeWaiting()
}

// RecordRefusal notes, for `mooring who`, why something that the client has sent was refused.
// Presence forgets an instance when it leaves, so the note is under the token's name.
func (r *ResumableSession) RecordRefusal(cause string) {
	c := r.client
	if c.name != c.claims.Name {
		cause = c.name + ": " + cause
	}
	c.broker.RecordRefusal(c.claims.Name, cause)
}

// MarkHeard is as for a Session.
func (r *ResumableSession) MarkHeard() { r.client.MarkHeard() }

// Writable is as for a Session.
func (r *ResumableSession) Writable() bool { return r.writable(!r.changing) }

// Expiry returns how long the session outlasts the connection.
func (r *ResumableSession) Expiry() time.Duration { return r.expiry }

// SetExpiry changes that. It has no effect on a session whose expiry is 0, since that has not been stored whole.
func (r *ResumableSession) SetExpiry(expiry time.Duration) {
	if r.expiry != 0 {
		r.expiry = expiry
	}
}

// Flush passes on the notifications and acknowledgements that have built up, so that many of the client's packets share one call.
func (r *ResumableSession) Flush() {
	r.flushNotifications()
	r.flushReleases()
	r.writeWaiting()
	r.flushSettlements()
	r.client.Flush()
}

// Close ends the connection's part in the session. The will is sent unless the reason is stream.Bye, or the session has never opened.
func (r *ResumableSession) Close(reason *wire.Failure) {
	c := r.client
	r.flushNotifications()
	r.flushSettlements()
	if !r.opened {
		c.endWill(stream.Bye)
	} else if r.deliveries != nil {
		closed := &storepb.SessionChange{Kind: storepb.SessionChange_KIND_CLOSE, Expiry: uint64(r.expiry.Milliseconds())}
		c.broker.queues.ChangeSession(c.instanceKey, closed, func(*storepb.SessionAnswer, *wire.Failure) {})
	}
	r.close(reason, r.expiry == 0)
}
