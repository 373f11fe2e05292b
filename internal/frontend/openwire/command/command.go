// Package command encodes and decodes OpenWire, the protocol of ActiveMQ Classic. It has the commands that
// pass between a client and a broker in versions 10 to 12, in the loose encoding and without the cache.
//
// A frame is a 32-bit length, a type byte and that type's fields. Each type lists its fields once, in a
// method that a coder runs either to read them or to write them. So the two directions cannot disagree.
package command

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// The versions of the protocol that this package speaks. They differ only in what brokers send each other.
const (
	OldestVersion = 10
	LatestVersion = 12
)

// Every error of this package wraps one of these.
var (
	ErrMalformed   = errors.New("malformed OpenWire")
	ErrUnsupported = errors.New("unsupported")
	ErrTooLarge    = errors.New("too large")
)

// A Type is the byte that says what an object is.
type Type uint8

// The types of command.
const (
	TypeWireFormat         Type = 1
	TypeBrokerInfo         Type = 2
	TypeConnectionInfo     Type = 3
	TypeSessionInfo        Type = 4
	TypeConsumerInfo       Type = 5
	TypeProducerInfo       Type = 6
	TypeTransactionInfo    Type = 7
	TypeDestinationInfo    Type = 8
	TypeRemoveSubscription Type = 9
	TypeKeepAlive          Type = 10
	TypeShutdown           Type = 11
	TypeRemove             Type = 12
	TypeConnectionError    Type = 16
	TypeConsumerControl    Type = 17
	TypeConnectionControl  Type = 18
	TypeProducerAck        Type = 19
	TypePull               Type = 20
	TypeDispatch           Type = 21
	TypeAck                Type = 22
	TypeMessage            Type = 23 // It has no body.
	TypeBytesMessage       Type = 24
	TypeMapMessage         Type = 25
	TypeObjectMessage      Type = 26
	TypeStreamMessage      Type = 27
	TypeTextMessage        Type = 28
	TypeBlobMessage        Type = 29
	TypeResponse           Type = 30
	TypeExceptionResponse  Type = 31
)

// The types of identifier.
const (
	TypeQueue            Type = 100
	TypeTopic            Type = 101
	TypeTemporaryQueue   Type = 102
	TypeTemporaryTopic   Type = 103
	TypeMessageID        Type = 110
	TypeLocalTransaction Type = 111
	TypeXATransaction    Type = 112
	TypeConnectionID     Type = 120
	TypeSessionID        Type = 121
	TypeConsumerID       Type = 122
	TypeProducerID       Type = 123
	TypeBrokerID         Type = 124
)

// An Object is a command or an identifier.
type Object interface {
	Type() Type
	fields(c *coder)
}

// A Command is an Object that can be a frame by itself.
type Command interface {
	Object
	Head() *Header
}

// A Header starts every command but WireFormat.
type Header struct {
	CommandID        int32
	ResponseRequired bool
}

// Head returns the header of the command that embeds h.
func (h *Header) Head() *Header { return h }

func (h *Header) fields(c *coder) {
	c.int32(&h.CommandID)
	c.bool(&h.ResponseRequired)
}

// An Unknown is a command of a type that this package lacks. It has only the header, so that it can be refused.
type Unknown struct {
	Header
	Kind Type
}

// Type implements Object.
func (u *Unknown) Type() Type { return u.Kind }

// newObject returns an empty object of a type, or nil if the type is not known.
func newObject(t Type) Object {
	switch t {
	case TypeWireFormat:
		return new(WireFormat)
	case TypeBrokerInfo:
		return new(BrokerInfo)
	case TypeConnectionInfo:
		return new(ConnectionInfo)
	case TypeSessionInfo:
		return new(SessionInfo)
	case TypeConsumerInfo:
		return new(ConsumerInfo)
	case TypeProducerInfo:
		return new(ProducerInfo)
	case TypeTransactionInfo:
		return new(TransactionInfo)
	case TypeDestinationInfo:
		return new(DestinationInfo)
	case TypeRemoveSubscription:
		return new(RemoveSubscription)
	case TypeKeepAlive:
		return new(KeepAlive)
	case TypeShutdown:
		return new(Shutdown)
	case TypeRemove:
		return new(Remove)
	case TypeConnectionError:
		return new(ConnectionError)
	case TypeConsumerControl:
		return new(ConsumerControl)
	case TypeConnectionControl:
		return new(ConnectionControl)
	case TypeProducerAck:
		return new(ProducerAck)
	case TypePull:
		return new(Pull)
	case TypeDispatch:
		return new(Dispatch)
	case TypeAck:
		return new(Ack)
	case TypeMessage, TypeBytesMessage, TypeMapMessage, TypeObjectMessage, TypeStreamMessage, TypeTextMessage, TypeBlobMessage:
		return &Message{Kind: t}
	case TypeResponse, TypeExceptionResponse:
		return &Response{failed: t == TypeExceptionResponse}
	case TypeQueue, TypeTopic, TypeTemporaryQueue, TypeTemporaryTopic:
		return &Destination{Kind: t}
	case TypeMessageID:
		return new(MessageID)
	case TypeLocalTransaction, TypeXATransaction:
		return &TransactionID{XA: t == TypeXATransaction}
	case TypeConnectionID:
		return new(ConnectionID)
	case TypeSessionID:
		return new(SessionID)
	case TypeConsumerID:
		return new(ConsumerID)
	case TypeProducerID:
		return new(ProducerID)
	case TypeBrokerID:
		return new(BrokerID)
	}
	return nil
}

// lengthSize is the size of the length that starts a frame.
const lengthSize = 4

// Append appends a command as a whole frame.
func Append(b []byte, command Command) []byte {
	start := len(b)
	c := coder{buf: append(b, 0, 0, 0, 0, byte(command.Type()))}
	command.fields(&c)
	binary.BigEndian.PutUint32(c.buf[start:], uint32(len(c.buf)-start-lengthSize))
	return c.buf
}

// Decode returns the command in a frame that has no length before it. Its byte slices point into frame.
//
// With an error, the command still has the fields that came before the fault, so that it can be answered.
// The command is nil only for a frame that is empty, which the protocol allows and which means nothing.
func Decode(frame []byte) (Command, error) {
	if len(frame) == 0 || frame[0] == 0 {
		return nil, nil
	}
	kind := Type(frame[0])
	c := coder{decoding: true, buf: frame[1:]}
	command, known := newObject(kind).(Command)
	if !known {
		command = &Unknown{Kind: kind}
		command.fields(&c)
		return command, fmt.Errorf("%w: a command of type %d; only a JMS client can connect, and not another broker", ErrUnsupported, kind)
	}
	command.fields(&c)
	if len(c.buf) > 0 {
		c.fail(ErrMalformed, "%d bytes follow a command of type %d", len(c.buf), kind)
	}
	return command, c.err
}
