package command

import (
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// This file has the commands about a connection as a whole.

const magic = "ActiveMQ"

// A WireFormat is the first command of each side. Of each number, the lower of the two applies.
//
// An option applies only if both sides ask for it. This package never asks for the tight encoding,
// the cache or stack traces, so those are off whatever the other side would like.
type WireFormat struct {
	Header  // It is not on the wire.
	Version int32
	// Inactivity is how long a side may be silent, once InitialDelay has passed. Zero means for ever.
	Inactivity, InitialDelay time.Duration
	// ProviderVersion is the release of the Java client or broker, such as 5.17.2.
	ProviderVersion string
}

// The keys of a WireFormat's options.
const (
	inactivityKey   = "MaxInactivityDuration"
	initialDelayKey = "MaxInactivityDurationInitalDelay" // The protocol spells it so.
	noDelayKey      = "TcpNoDelayEnabled"
	providerKey     = "ProviderVersion"
)

// Type implements Object.
func (*WireFormat) Type() Type { return TypeWireFormat }

func (w *WireFormat) fields(c *coder) {
	var encoded []byte
	if !c.decoding {
		c.buf = append(c.buf, magic...)
		encoded = AppendMap(nil, w.options(), ModifiedUTF8)
	} else if string(c.take(len(magic))) != magic {
		c.fail(ErrMalformed, "the first command does not start with %q", magic)
	}
	c.int32(&w.Version)
	c.bytes(&encoded)
	if !c.decoding || c.err != nil {
		return
	}
	var options map[string]*wire.Value
	options, c.err = DecodeMap(encoded)
	duration := func(key string) time.Duration {
		return time.Duration(min(max(options[key].GetInteger(), 0), (24*time.Hour).Milliseconds())) * time.Millisecond
	}
	w.Inactivity = duration(inactivityKey)
	w.InitialDelay = duration(initialDelayKey)
	w.ProviderVersion = options[providerKey].GetText()
}

func (w *WireFormat) options() map[string]*wire.Value {
	options := map[string]*wire.Value{
		inactivityKey:   {Kind: &wire.Value_Integer{Integer: w.Inactivity.Milliseconds()}},
		initialDelayKey: {Kind: &wire.Value_Integer{Integer: w.InitialDelay.Milliseconds()}},
		noDelayKey:      {Kind: &wire.Value_Flag{Flag: true}}, // Otherwise Java leaves Nagle's algorithm on.
	}
	if w.ProviderVersion != "" {
		options[providerKey] = &wire.Value{Kind: &wire.Value_Text{Text: w.ProviderVersion}}
	}
	return options
}

// A BrokerInfo follows the broker's WireFormat.
type BrokerInfo struct {
	Header
	ID   *BrokerID
	Name string
}

// Type implements Object.
func (*BrokerInfo) Type() Type { return TypeBrokerInfo }

func (b *BrokerInfo) fields(c *coder) {
	b.Header.fields(c)
	nested(c, &b.ID)
	c.skipString() // its URL
	c.skipList()   // its peers
	c.string(&b.Name)
	c.skip(5 + 8)  // five flags and a number, about networks of brokers
	c.skipString() // the URL for uploading blobs
	c.skipString() // the properties of a network
}

// A ConnectionInfo logs a client in.
type ConnectionInfo struct {
	Header
	ID                       *ConnectionID
	ClientID, Password, User string
	// Failover says that the client will reconnect by itself, and then repeat its unanswered commands.
	Failover     bool
	Reconnecting bool
}

// Type implements Object.
func (*ConnectionInfo) Type() Type { return TypeConnectionInfo }

func (i *ConnectionInfo) fields(c *coder) {
	i.Header.fields(c)
	nested(c, &i.ID)
	c.string(&i.ClientID)
	c.string(&i.Password)
	c.string(&i.User)
	c.skipList() // the path through other brokers
	c.skip(3)    // flags about replication and management
	c.bool(&i.Failover)
	c.bool(&i.Reconnecting)
	c.skipString() // the client's address
}

// A SessionInfo announces a JMS session.
type SessionInfo struct {
	Header
	ID *SessionID
}

// Type implements Object.
func (*SessionInfo) Type() Type { return TypeSessionInfo }

func (s *SessionInfo) fields(c *coder) {
	s.Header.fields(c)
	nested(c, &s.ID)
}

// A DestinationInfo creates or deletes a destination. Inside an advisory message, it says that this has happened.
type DestinationInfo struct {
	Header
	Connection  *ConnectionID
	Destination *Destination
	Remove      bool
}

// Type implements Object.
func (*DestinationInfo) Type() Type { return TypeDestinationInfo }

func (d *DestinationInfo) fields(c *coder) {
	d.Header.fields(c)
	nested(c, &d.Connection)
	nested(c, &d.Destination)
	c.bool(&d.Remove)
	c.skip(8)    // a timeout
	c.skipList() // the path through other brokers
}

// A Remove closes a consumer, a producer, a session or the connection, with all that is in it.
type Remove struct {
	Header
	ID Object // a *ConsumerID, *ProducerID, *SessionID or *ConnectionID
	// LastDelivered is the BrokerSequence of the last message that the application has seen, or one of the two constants.
	LastDelivered int64
}

// The special values of Remove.LastDelivered.
const (
	NoneDelivered    = -1
	UnknownDelivered = -2
)

// Type implements Object.
func (*Remove) Type() Type { return TypeRemove }

func (r *Remove) fields(c *coder) {
	r.Header.fields(c)
	nested(c, &r.ID)
	c.int64(&r.LastDelivered)
}

// A KeepAlive is sent by a side that has nothing else to send. One that requires a response is answered with another.
type KeepAlive struct{ Header }

// Type implements Object.
func (*KeepAlive) Type() Type { return TypeKeepAlive }

// A Shutdown is a side's last command.
type Shutdown struct{ Header }

// Type implements Object.
func (*Shutdown) Type() Type { return TypeShutdown }

// A ConnectionControl steers a failover: client between brokers. Mooring uses none of its fields.
type ConnectionControl struct{ Header }

// Type implements Object.
func (*ConnectionControl) Type() Type { return TypeConnectionControl }

func (k *ConnectionControl) fields(c *coder) {
	k.Header.fields(c)
	c.skip(5)      // close, exit, failover, resume and suspend
	c.skipString() // the brokers' URLs
	c.skipString() // the one to reconnect to
	c.skip(1)      // rebalance
	c.skipBytes()  // a token
}

// An Exception is what a client throws.
type Exception struct {
	Class string // the full name of a Java class
	Text  string
}

// Error returns the exception as Java prints it.
func (e *Exception) Error() string { return e.Class + ": " + e.Text }

func (c *coder) exception(p **Exception) {
	if !c.present(*p != nil) {
		return
	}
	if c.decoding {
		*p = new(Exception)
	}
	c.string(&(*p).Class)
	c.string(&(*p).Text)
}

// A Response answers a command that requires one.
type Response struct {
	Header
	To        int32      // the CommandID of that command
	Exception *Exception // nil if it has succeeded

	failed bool // The frame that is being read has the type for an exception.
}

// Type implements Object.
func (r *Response) Type() Type {
	if r.failed || r.Exception != nil {
		return TypeExceptionResponse
	}
	return TypeResponse
}

func (r *Response) fields(c *coder) {
	r.Header.fields(c)
	c.int32(&r.To)
	if r.Type() == TypeExceptionResponse {
		c.exception(&r.Exception)
	}
	if r.failed && r.Exception == nil { // It must not pass for a success.
		r.Exception = new(Exception)
	}
}

// A ConnectionError reports the failure of a command that requires no response. The connection goes on.
type ConnectionError struct {
	Header
	Exception  *Exception
	Connection *ConnectionID
}

// Type implements Object.
func (*ConnectionError) Type() Type { return TypeConnectionError }

func (e *ConnectionError) fields(c *coder) {
	e.Header.fields(c)
	c.exception(&e.Exception)
	nested(c, &e.Connection)
}
