package openwire

import (
	"math/rand/v2"
	"time"

	"github.com/mooring/mooring/internal/auth"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/frontend/openwire/jms"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	brokerName = "Mooring"
	// refusalLinger is how long a connection stays open after its login was refused. A failover:
	// client reconnects as soon as it is closed, and would otherwise do so a hundred times a second.
	refusalLinger = 2 * time.Second
	// frameReserve is what a message's frame may take beside its body and its properties.
	frameReserve = 64 << 10
)

// onGreeting takes the client's first command, and greets it in turn.
func (c *connection) onGreeting(first command.Command, err error) *wire.Failure {
	format, isFormat := first.(*command.WireFormat)
	switch {
	case !isFormat:
		return badCommand("the first command must be WireFormatInfo, not type %d", first.Type())
	case err != nil:
		return badCommand("%v", err)
	}
	c.format = format
	c.conn.Establish()
	c.awaitLogin()
	c.write(&command.WireFormat{Version: command.LatestVersion, Inactivity: inactivity, InitialDelay: initialDelay})
	if format.Version >= command.OldestVersion {
		c.write(&command.BrokerInfo{ID: &command.BrokerID{Value: brokerName}, Name: brokerName})
	}
	return nil
}

func (c *connection) onLogin(info *command.ConnectionInfo) {
	switch {
	case info.ID == nil:
		c.answer(info, jmsException, errNoID)
	case c.login != nil && *info.ID == *c.id: // A failover: client repeats a login that its last connection left unanswered.
		c.answer(info, jmsException, nil)
	case c.login != nil:
		c.answer(info, jmsException, invalid("this connection is logged in; open another for a second login"))
	default:
		if failure := c.logIn(info); failure != nil {
			c.refuseLogin(info, failure)
		}
	}
}

// logIn opens the client's session, and answers once every gateway can reach it.
func (c *connection) logIn(info *command.ConnectionInfo) *wire.Failure {
	b := c.server.broker
	switch {
	case c.format.Version < command.OldestVersion:
		return invalid("the client speaks OpenWire %d, and Mooring %d to %d; use a client of ActiveMQ 5.9 or later, without wireFormat.version",
			c.format.Version, command.OldestVersion, command.LatestVersion)
	case max(len(info.ClientID), len(info.ID.Value)) > maxID:
		return invalid("a client id has at most %d bytes; choose a shorter one", maxID)
	}
	claims, failure := b.Auth().Authenticate(auth.Credentials{User: info.User, Password: info.Password, Certificate: c.conn.Certificate()})
	if failure == auth.ErrNoCredentials {
		return wire.Fail(wire.Code_CODE_REFUSED, "the password is missing; give the token that `mooring token --shared` prints")
	}
	if failure != nil {
		return failure
	}
	if info.Failover && b.Isolated() {
		return errIsolated
	}
	l := &login{
		id:           info.ID,
		names:        jms.Names{Token: claims.Name},
		nonce:        rand.Uint64(),
		clientID:     fitClientID(info),
		failover:     info.Failover,
		restoring:    info.Reconnecting,
		producers:    make(map[producerKey]*producer),
		consumers:    make(map[string]*consumer),
		transactions: make(map[int64]*transaction),
	}
	answer := c.answerLater(info, jmsException)
	options := broker.SessionOptions{
		ClientID:          l.clientID,
		Instance:          jms.Number(info.ID.Value),
		Reconnects:        info.Failover,
		Unique:            true,
		DeclaresTemporary: true,
		IdleTimeout:       c.idleTimeout(),
		Expired:           c.server.expired.Inc,
		Reachable: func() {
			c.paused = false
			answer(nil)
		},
	}
	c.server.anonymous.remove(c.conn)
	l.session, failure = b.Open(c.conn, claims, options, c)
	if failure != nil {
		return failure
	}
	c.login = l
	c.wasLoggedIn = true
	c.paused = true
	c.parser.MaxFrame = jms.MaxEncoded(b.Settings().MaxBody+wire.MaxHeaders) + frameReserve
	c.server.connections.Inc()
	return nil
}

// mayRestore reports whether a command can be one by which a failover: client restores its state. It sends all of those before
// any other, and nothing marks their end. An idle client sends a KeepAlive within seconds.
func mayRestore(next command.Command) bool {
	switch next := next.(type) {
	case *command.DestinationInfo, *command.SessionInfo, *command.ProducerInfo, *command.ConsumerInfo, *command.Remove:
		return true
	case *command.TransactionInfo:
		return next.Operation == command.Begin
	case *command.Message:
		return next.Transaction != nil
	}
	return false
}

// refuseLogin tells the client why it cannot log in, and has the connection closed soon.
func (c *connection) refuseLogin(info *command.ConnectionInfo, failure *wire.Failure) {
	c.server.broker.CountRefusal(failure.Code.Label())
	c.refusal = failure
	c.closeAt = time.Now().Add(refusalLinger)
	c.conn.SetTimer(c.closeAt)
	if info.Failover && failure.Code == wire.Code_CODE_BUSY { // Left without any answer, the client repeats all its commands at another gateway.
		c.paused = true
		return
	}
	c.answer(info, jmsException, failure)
	if info.Reconnecting { // The client ignores the answers to what it repeats.
		c.reportAsync(jmsException, failure)
	}
}

// logOut closes the session in good order. Java's Connection.close waits for done. By then all that the client has sent is
// stored, and every gateway knows that its client id is free. The socket stays open, since the client may log in again.
func (c *connection) logOut(lastDelivered int64, done broker.Done) {
	c.paused = true
	loggedOut := func() {
		c.paused = false
		c.awaitLogin()
		done(nil)
	}
	closeSession := func(*wire.Failure) {
		c.endLogin(stream.Bye)
		c.server.broker.Mesh().Barrier(func() { c.conn.Post(loggedOut) })
	}
	all := c.consumersWhere(func(*consumer) bool { return true })
	c.afterSends = func() { c.closeConsumers(all, lastDelivered, closeSession) }
	c.checkSends()
}

// endLogin closes the session, and releases what the connection holds for it.
func (c *connection) endLogin(reason *wire.Failure) {
	for _, k := range c.consumers {
		k.stopPullTimer()
	}
	c.stopAdvisories()
	c.session.Close(reason)
	c.login = nil
	c.server.connections.Dec()
}
