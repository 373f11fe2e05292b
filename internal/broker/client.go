package broker

import (
	"cmp"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A Conn is what a Client needs of its connection. *transport.Conn implements it, and describes the methods.
type Conn interface {
	RemoteAddr() net.Addr
	Establish()
	AddBuffered(bytes int)
	Progress() stream.Progress
	ObserveWrites(observer func())
	Close(reason *wire.Failure)
}

// A ClientOutbound is the Outbound of a Client. The same rules hold for its further methods.
type ClientOutbound interface {
	Outbound
	// Notify takes one notification for each of the contents, all with the given envelope.
	Notify(envelope codec.Envelope, contents [][]byte)
	// Deliver takes the encoded wire.Envelope of a persistent message. The front end
	// must report it to Client.TrackDelivery when it writes it to the connection.
	Deliver(envelope []byte)
	// KeepAlive is called by the Monitor, about once a second.
	KeepAlive(state KeepAliveState)
}

// ClientOptions describe a client that a front end has authenticated.
type ClientOptions struct {
	Claims *wire.Claims
	// Instance tells the runs of programs with the same token apart. A client that connects
	// again with the same one resumes its consumers, and has its resends recognised.
	Instance uint64
	// ClientID, if set, takes the place of Instance in the instance name. A connection with the
	// same one takes over from an earlier one, whose will is then sent like that of any that has failed.
	ClientID string
	// StartsAfresh is as in queue.ClientOptions.
	StartsAfresh bool
	// Run is wire.Hello.Run.
	Run uint32
	// Inbox has the client take the notifications and requests to its name from the start, with InboxCredit.
	// Without an inbox, it gets them while it subscribes to its own name.
	Inbox       bool
	InboxCredit uint64
	// IdleTimeout, unless 0, closes a client that has been silent for so long.
	IdleTimeout time.Duration
	// DeclaresTemporary is as in queue.ClientOptions.
	DeclaresTemporary bool
}

// A Client is one connection's state in the broker. Only the connection's Receiver may call its
// methods. They block only to slow down a client that overloads the queues, or for one round trip
// to the other gateways. Those that return an error do so when the connection must be closed.
//
// Most clients are idle, and each pays for every byte of this struct.
type Client struct {
	endpoint
	conn        Conn
	claims      *wire.Claims
	instance    uint64
	run         uint32
	instanceKey string // the instance name, by which the queues know the client
	sender      []byte // the client's name, as its messages carry it
	idleTimeout time.Duration
	registered  sync.WaitGroup // until Close has finished

	superseded      atomic.Bool  // A newer connection has taken the name.
	hasWill         atomic.Bool  // It has left a will, and endWill has not been called.
	heard           atomic.Bool  // since the Monitor last looked
	silentFor       atomic.Int64 // a time.Duration, as of the Monitor's last look
	tokenExpires    atomic.Int64 // as last renewed
	unansweredBytes atomic.Int32 // of its persistent messages that have no receipt yet
	queueCalls      atomic.Int32 // the cost of its calls that the queues have yet to answer
	queueState      atomic.Pointer[queueState]

	// These belong to the Receiver.
	inbox                   *subscriber   // nil unless ClientOptions.Inbox is set
	subscriptions           []*subscriber // in the order of their ids
	selectorBytes           int32
	subscriptionCount       int16 // each counted by the weight of its topics
	declaresTemporary       bool
	takesOver, startsAfresh bool
	audited                 bool // Its commands go into the audit trail.

	// These are guarded by mu.
	heldBytes    int32           // of the notifications that its subscribers hold
	relayCallers map[string]bool // the names that it may relay datagrams back to
}

// NewClient returns a Client that no message reaches before Register.
func (b *Broker) NewClient(conn Conn, out ClientOutbound, options ClientOptions) *Client {
	claims := options.Claims
	c := &Client{
		endpoint:    endpoint{broker: b, out: out, name: claims.Name},
		conn:        conn,
		claims:      claims,
		instance:    options.Instance,
		run:         options.Run,
		idleTimeout: options.IdleTimeout,

		declaresTemporary: options.DeclaresTemporary,
		takesOver:         options.ClientID != "",
		startsAfresh:      options.StartsAfresh,
		audited:           b.auditsCommands(claims),
	}
	switch {
	case options.ClientID == "":
		c.instanceKey = name.Instance(claims.Name, options.Instance)
	case token.NamesInstances(claims):
		c.instanceKey = name.ClientInstance(claims.Name, options.ClientID)
	default:
		c.instanceKey = name.SoleClientInstance(claims.Name, options.ClientID)
	}
	if token.NamesInstances(claims) {
		c.name = c.instanceKey
	}
	c.sender = []byte(c.senderName())
	c.tokenExpires.Store(claims.Expires)
	c.heard.Store(true)
	if options.Inbox {
		c.inbox = &subscriber{owner: c, routes: c.ownNames(), credit: int32(min(options.InboxCredit, maxCredit))}
	}
	return c
}

// senderName returns the name that the client's messages carry. The console's carry that of its user.
func (c *Client) senderName() string { return cmp.Or(c.claims.OnBehalfOf, c.name) }

// ownNames returns the client's name and, under a shared token, the token's name too.
func (c *Client) ownNames() []string {
	if c.claims.Shared && token.IsTerminal(c.claims) {
		return []string{c.name, c.claims.Name}
	}
	return []string{c.name}
}

func (c *Client) outbound() ClientOutbound { return c.out.(ClientOutbound) }

// Register makes the client the holder of its name, and displaces any older connection with that
// name. It waits for that one to close, so that nothing it sent takes effect after what this one sends.
//
// savedKey is the id of the cluster key behind the token that the client has saved, or 0 if that is
// the one in its claims. The will is from NewWill, or nil. Register calls reachable, which must not
// block, once all gateways route to the client.
func (c *Client) Register(savedKey uint32, will *queue.Message, reachable func()) {
	b := c.broker
	address := c.Address()
	c.conn.Establish()
	c.registered.Add(1)
	b.registered.Add(1)
	b.metrics.opened.Inc()
	for _, older := range b.clients.Replace(c.name, c) {
		older.superseded.Store(true)
		older.displace(c.instance, address)
		older.registered.Wait()
	}
	if will != nil {
		c.hasWill.Store(true)
		c.conn.AddBuffered(len(will.Content))
	}
	b.queues.Join(queue.ClientOptions{
		Will:    will,
		Run:     c.run,
		Client:  c.instanceKey,
		Mailbox: !c.claims.Temporary && !c.claims.Server && token.IsTerminal(c.claims),
		Sole:    !name.IsTemporary(c.name),
		Sink:    c.outbound().Deliver,
		Flush:   c.out.Flush,
		Window:  b.settings.deliveryWindow(),

		DeclaresTemporary: c.declaresTemporary,
		TakesOver:         c.takesOver,
		StartsAfresh:      c.startsAfresh,
	})
	if c.inbox != nil {
		c.addRoutes(c.inbox)
	}
	if !token.IsTerminal(c.claims) {
		address = ""
	}
	b.mesh.Register(c.name, address, c.instance, cmp.Or(savedKey, c.claims.KeyId), c.displace)
	b.mesh.Barrier(reachable)
}

// displace closes the client because its name has connected again.
func (c *Client) displace(instance uint64, address string) {
	switch {
	case instance == c.instance:
		c.hasWill.Store(false) // The Agent is not gone, and its new connection replaces the will.
		// The Agent may have given up either connection, so this reason must not make it stop for good.
		c.conn.Close(wire.Fail(wire.Code_CODE_CUT, "the same Agent has connected again"))
	case c.takesOver && name.IsTemporary(c.name):
		c.conn.Close(wire.Fail(wire.Code_CODE_REPLACED, "%q has connected again from %s; give each program its own client id", c.name, address))
	default:
		c.conn.Close(wire.Fail(wire.Code_CODE_REPLACED,
			"%q has connected again from %s; a token holds one connection, so give each process its own or issue it with --shared", c.name, address))
	}
	c.closeInbox() // Messages are to go to the newer connection at once.
}

func (c *Client) closeInbox() {
	if c.inbox != nil {
		c.removeRoutes(c.inbox)
	}
}

// Leave tells the queues that the client is going for good, and has received all that was written to it.
func (c *Client) Leave() {
	c.endWill(stream.Bye)
	c.broker.queues.Leave(c.instanceKey, true)
}

// Close unregisters a client whose connection has closed. Unless it has left for good, its
// consumers keep their unacknowledged messages for the grace period, so that it can resume them.
func (c *Client) Close(forGood bool) {
	b := c.broker
	reason := c.out.CloseReason()
	c.Flush()
	c.closeInbox()
	for _, s := range c.subscriptions {
		c.removeRoutes(s)
	}
	c.failRequests(everyRequest, wire.Fail(wire.Code_CODE_LEFT, "the connection of %s closed before it replied: %s", c.name, reason.Text))
	c.endWill(reason)
	b.queues.Leave(c.instanceKey, forGood, c.lastWrittenTags()...)
	if !c.superseded.Load() {
		c.recordDeparture(reason)
	}
	b.clients.Remove(c.name, c)
	b.registered.Add(-1)

	b.metrics.closed.WithLabelValues(reason.Code.Label()).Inc()
	switch reason.Code {
	case wire.Code_CODE_SLOW, wire.Code_CODE_PROTOCOL, wire.Code_CODE_TOO_LARGE:
		b.warnings.Do(func() { b.log.Warn("closed a connection", "name", c.name, "cause", reason.Text) })
	}
	b.log.Debug("a connection closed", "name", c.name, "cause", reason.Text)
	c.registered.Done()
}

// AwaitCluster returns once the other gateways know all that this one has told them of the client.
func (c *Client) AwaitCluster() {
	known := make(chan struct{})
	c.broker.mesh.Barrier(func() { close(known) })
	<-known
}

// ClosedByClient reports whether the client or the network ended a connection, and not the gateway.
func ClosedByClient(reason *wire.Failure) bool {
	return reason.Code == wire.Code_CODE_CUT || reason.Code == wire.Code_CODE_BYE
}

// recordDeparture notes, for `mooring who`, why the connection closed. An Agent often learns from its
// login server that its token is no longer good, and hangs up first. The token is then the real reason.
func (c *Client) recordDeparture(reason *wire.Failure) {
	now := time.Now()
	if ClosedByClient(reason) {
		reason = cmp.Or(c.CheckToken(now), reason)
	}
	if reason.Code == wire.Code_CODE_REFUSED {
		c.broker.RecordRefusal(c.name, reason.Text)
	}
	var silence time.Duration // It is exact only to within the Monitor's interval.
	if !c.heard.Load() {
		silence = time.Duration(c.silentFor.Load())
	}
	c.broker.mesh.Disconnected(now, c.name, reason.Text, silence)
}

// Name returns the name by which the client is reached. Under a shared token, that is its instance name.
func (c *Client) Name() string { return c.name }

// Address returns the remote address of the client's connection.
func (c *Client) Address() string { return c.conn.RemoteAddr().String() }

// InstanceName returns the name that owns the client's temporary destinations.
func (c *Client) InstanceName() string { return c.instanceKey }

// Claims returns what the client's token says.
func (c *Client) Claims() *wire.Claims { return c.claims }

// MarkHeard notes that the client has sent something, and so is not idle.
func (c *Client) MarkHeard() { c.heard.Store(true) }

// ExtendToken notes the expiry of the client's renewed token.
func (c *Client) ExtendToken(expires int64) { c.tokenExpires.Store(expires) }

// CheckToken says whether the client's token has expired or been revoked.
func (c *Client) CheckToken(now time.Time) *wire.Failure {
	return c.broker.auth.CheckStillValid(c.claims, c.tokenExpires.Load(), now)
}

// CheckSend says why the client may not send to a destination, if so.
func (c *Client) CheckSend(to string) *wire.Failure {
	if err := name.CheckDestination(to); err != nil {
		return wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	if !token.MaySend(c.claims, to) {
		return token.NoSendGrant(c.claims, to)
	}
	return nil
}

// CheckReceive says why the client may not read a destination, if so.
func (c *Client) CheckReceive(dest string) *wire.Failure {
	if err := name.CheckDestination(dest); err != nil {
		return wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	if !token.MayReceive(c.claims, c.instanceKey, dest) {
		return token.NoReceiveGrant(c.claims, dest)
	}
	return nil
}

// checkReplyTo refuses a reply-to by which the client would make another write where it has no grant itself.
func (c *Client) checkReplyTo(replyTo string) *wire.Failure {
	if replyTo == "" {
		return nil
	}
	return token.CheckReplyTo(c.claims, c.instanceKey, replyTo)
}
