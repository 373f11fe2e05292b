package openwire

import (
	"errors"
	"time"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/frontend/openwire/jms"
	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A connection is one client. It is the transport.Handler of its socket, and the broker.Handler of its session.
type connection struct {
	server   *server
	conn     *transport.Conn
	parser   command.Parser
	buffered int  // what the parser held at the last count
	heard    bool // The client has sent something.

	format    *command.WireFormat // the client's; nil before its greeting
	keepAlive keepAlive
	paused    bool // A login or a logout is under way, and later commands must wait for it.

	// A connection whose login has been refused gives that answer to every command, until closeAt.
	refusal *wire.Failure
	closeAt time.Time

	*login           // nil unless the client is logged in
	wasLoggedIn bool // maxAnonymousBacklog no longer applies, since deliveries may outlast a logout.
}

// A login is all that lasts from a client's ConnectionInfo to its logout.
type login struct {
	session *broker.Session
	id      *command.ConnectionID
	names   jms.Names
	// nonce tells this login's requests and notifications from those of the client's earlier connections.
	nonce    uint64
	clientID string // as the names of durable subscriptions have it

	failover  bool
	restoring bool // The client has reconnected, and all its commands so far may be ones that it repeats.

	producers    map[producerKey]*producer
	consumers    map[string]*consumer // by consumerName
	transactions map[int64]*transaction
	advisories   *advisories // nil unless the client has asked for them

	pendingSends int    // that the broker has yet to answer
	afterSends   func() // what waits for those, or nil
}

// Ready implements transport.Handler.
func (c *connection) Ready() bool {
	return !c.paused && (c.login == nil || c.session.Writable())
}

// Read implements transport.Handler.
func (c *connection) Read(data []byte) error {
	switch {
	case c.login != nil:
		c.session.MarkHeard()
	case c.heard:
	case data[0] == transport.TLSHandshake:
		return errLacksTLS
	case data[0] != 0: // An OpenWire client starts with the length of a short frame.
		return badCommand("this port speaks OpenWire, and the client does not; check its port")
	}
	c.heard = true
	c.parser.Feed(data)
	return c.Tick()
}

// Tick implements transport.Handler. It does all that nothing holds up any longer.
func (c *connection) Tick() error {
	defer c.conn.FlushInline()
	for c.conn.CloseReason() == nil && c.Ready() {
		next, err := c.parser.Next()
		if next == nil {
			break
		}
		c.conn.Fail(c.handle(next, err))
	}
	if c.login == nil && c.conn.Backlog() > maxAnonymousBacklog && !c.wasLoggedIn {
		return errAnonymousBacklog
	}
	c.conn.AddBuffered(c.parser.Held() - c.buffered)
	c.buffered = c.parser.Held()
	return c.checkTimers(time.Now())
}

// Closed implements transport.Handler.
func (c *connection) Closed(reason *wire.Failure) {
	c.server.anonymous.remove(c.conn)
	if reason == errNeedsTLS || reason == errLacksTLS {
		c.server.warnings.Do(func() {
			c.server.log.Warn("refused an OpenWire client", "from", c.conn.RemoteAddr(), "cause", reason.Text)
		})
	}
	// An error would make a framework such as Spring discard a connection that is about to reconnect.
	reconnects := c.login != nil && c.failover && reason.Code != wire.Code_CODE_REFUSED && reason.Code != wire.Code_CODE_REPLACED
	if !reconnects && !broker.ClosedByClient(reason) && reason != c.refusal {
		last := &command.ConnectionError{Exception: c.exception(reason, jmsException)}
		c.conn.WriteLast(func(b []byte) []byte { return command.Append(b, last) })
	}
	if c.login != nil {
		c.endLogin(reason)
	}
}

// Failed implements broker.Handler. A client cannot be told that only one of its consumers has stopped.
func (c *connection) Failed(failure *wire.Failure) { c.conn.Close(failure) }

// handle starts what a command asks for. With err, the parser has read only a part of it. It returns the reason if the connection must close.
func (c *connection) handle(next command.Command, err error) *wire.Failure {
	if c.format == nil {
		return c.onGreeting(next, err)
	}
	if c.login != nil && c.restoring {
		c.restoring = mayRestore(next)
	}
	m, isMessage := next.(*command.Message)
	switch {
	case next.Type() == command.TypeShutdown:
		return stream.Bye
	case next.Type() == command.TypeKeepAlive:
		c.onKeepAlive(next.Head())
	case c.refusal != nil:
		if next.Head().ResponseRequired {
			c.answer(next, jmsException, c.refusal)
		}
	case isMessage && c.login != nil:
		c.onMessage(m, err)
	case errors.Is(err, command.ErrMalformed):
		return badCommand("%v", err)
	case err != nil:
		c.answer(next, jmsException, jms.Failure("the command", err))
	default:
		return c.handleWhole(next)
	}
	return nil
}

func (c *connection) handleWhole(next command.Command) *wire.Failure {
	switch next := next.(type) {
	case *command.ConnectionControl: // A failover: client sends it before its login, to say what ConnectionInfo says too.
		c.answer(next, jmsException, nil)
		return nil
	case *command.ConnectionInfo:
		c.onLogin(next)
		return nil
	}
	if c.login == nil {
		return badCommand("a command of type %d came before the login; send ConnectionInfo first", next.Type())
	}
	switch next := next.(type) {
	case *command.SessionInfo: // A JMS session is only a part of its producers' and consumers' ids.
		c.answer(next, jmsException, nil)
	case *command.ProducerInfo:
		c.answer(next, invalidDestination, c.onProducer(next))
	case *command.ConsumerInfo:
		c.onConsumer(next)
	case *command.ConsumerControl:
		c.onConsumerControl(next)
	case *command.Pull:
		c.onPull(next)
	case *command.Ack:
		c.onAck(next)
	case *command.TransactionInfo:
		c.onTransaction(next)
	case *command.DestinationInfo:
		c.onDestination(next)
	case *command.RemoveSubscription:
		c.session.DeleteDurable(c.durableName(next.Name), c.answerLater(next, invalidDestination))
	case *command.Remove:
		c.onRemove(next)
	default:
		return badCommand("only a broker sends a command of type %d; connect a JMS client", next.Type())
	}
	return nil
}

// onRemove closes a producer, a consumer, or all that is in a JMS session or the connection.
func (c *connection) onRemove(remove *command.Remove) {
	done := c.answerLater(remove, jmsException)
	switch id := remove.ID.(type) {
	case *command.ProducerID:
		delete(c.producers, keyOf(id))
		done(nil)
	case *command.ConsumerID:
		c.removeConsumer(id, remove.LastDelivered, done)
	case *command.SessionID:
		c.removeProducersOf(id.Session)
		c.closeConsumers(c.consumersWhere(func(k *consumer) bool { return k.id.Session == id.Session }), remove.LastDelivered, done)
	case *command.ConnectionID:
		c.logOut(remove.LastDelivered, done)
	default:
		done(errNoID)
	}
}

// An answerable is a command, or only its header.
type answerable interface{ Head() *command.Header }

// answer tells the client the result of a command. If that requires no response, only a failure
// is told, to the connection's ExceptionListener. The class is as for exception.
func (c *connection) answer(to answerable, class exceptionClass, failure *wire.Failure) {
	switch head := to.Head(); {
	case failure.GetCode() == wire.Code_CODE_BUSY && c.shouldMove():
		c.conn.Close(errIsolated) // The client repeats the command at another gateway.
	case head.ResponseRequired:
		c.write(&command.Response{To: head.CommandID, Exception: c.exception(failure, class)})
	case failure != nil:
		c.reportAsync(class, failure)
	}
}

// answerLater returns a function that calls answer. It does not keep the command, which may be large.
func (c *connection) answerLater(to command.Command, class exceptionClass) broker.Done {
	head := new(*to.Head())
	return func(failure *wire.Failure) { c.answer(head, class, failure) }
}

// reportAsync passes a failure to the client's ExceptionListener. The connection goes on.
func (c *connection) reportAsync(class exceptionClass, failure *wire.Failure) {
	c.write(&command.ConnectionError{Exception: c.exception(failure, class)})
}

// write queues a command for the client. The end of Tick sends it.
func (c *connection) write(next command.Command) {
	size := 256
	if d, isDispatch := next.(*command.Dispatch); isDispatch && d.Message != nil {
		size += 256 + len(d.Message.Body) + len(d.Message.Properties)
	}
	c.conn.Write(size, func(b []byte) []byte { return command.Append(b, next) })
}

var errNoID = invalid("the command lacks its id; use one of ActiveMQ's clients")

func badCommand(format string, args ...any) *wire.Failure {
	return wire.Fail(wire.Code_CODE_PROTOCOL, format, args...)
}

func invalid(format string, args ...any) *wire.Failure {
	return wire.Fail(wire.Code_CODE_INVALID, format, args...)
}
