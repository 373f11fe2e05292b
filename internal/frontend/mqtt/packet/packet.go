// Package packet reads the packets that MQTT 3.1.1 and 5 clients send, and writes those that a server sends.
//
// A [Parser] cuts the stream into packets, and the Parse functions check and decode each kind. What
// they return points into the stream's bytes, so PUBLISH and its acknowledgements cost no allocation.
package packet

import "fmt"

// A Version is the protocol level in CONNECT.
type Version uint8

// The versions that the package knows.
const (
	V311 Version = 4
	V5   Version = 5
)

// A Type is a kind of packet.
type Type uint8

// The kinds of packet.
const (
	TypeConnect Type = iota + 1
	TypeConnack
	TypePublish
	TypePuback
	TypePubrec
	TypePubrel
	TypePubcomp
	TypeSubscribe
	TypeSuback
	TypeUnsubscribe
	TypeUnsuback
	TypePingreq
	TypePingresp
	TypeDisconnect
	TypeAuth
)

// typeWill stands for a will's properties, among the kinds of packet that a property may be in. No packet has this type.
const typeWill Type = 0

// String returns the name that the specifications use.
func (t Type) String() string {
	return [...]string{
		"the will", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
		"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
	}[t&0x0f]
}

// fixedFlags returns the flags that every packet of a kind other than PUBLISH has.
func (t Type) fixedFlags() byte {
	if t == TypePubrel || t == TypeSubscribe || t == TypeUnsubscribe {
		return 0b0010
	}
	return 0
}

// A Packet is one packet whose body has not been decoded.
type Packet struct {
	Type  Type
	Flags byte
	Body  []byte
}

// A Reason is a reason code of MQTT 5. Those from 0x80 on are failures.
type Reason uint8

// The reason codes that a server sends, or acts on.
const (
	Success                Reason = 0x00
	DisconnectWithWill     Reason = 0x04
	NoSubscriptionExisted  Reason = 0x11
	UnspecifiedError       Reason = 0x80
	MalformedPacket        Reason = 0x81
	ProtocolError          Reason = 0x82
	ImplementationSpecific Reason = 0x83
	UnsupportedVersion     Reason = 0x84
	ClientIDNotValid       Reason = 0x85
	BadUserNameOrPassword  Reason = 0x86
	NotAuthorized          Reason = 0x87
	ServerUnavailable      Reason = 0x88
	ServerBusy             Reason = 0x89
	ServerShuttingDown     Reason = 0x8b
	BadAuthentication      Reason = 0x8c
	KeepAliveTimeout       Reason = 0x8d
	SessionTakenOver       Reason = 0x8e
	TopicFilterInvalid     Reason = 0x8f
	TopicNameInvalid       Reason = 0x90
	PacketIDNotFound       Reason = 0x92
	ReceiveMaximumExceeded Reason = 0x93
	TopicAliasInvalid      Reason = 0x94
	PacketTooLarge         Reason = 0x95
	QuotaExceeded          Reason = 0x97
	AdministrativeAction   Reason = 0x98
	PayloadFormatInvalid   Reason = 0x99
)

// IsFailure reports whether the code says that something has failed.
func (r Reason) IsFailure() bool { return r >= UnspecifiedError }

// An Error is why a packet, or what it asks for, is refused.
type Error struct {
	Reason Reason
	Text   string
}

func (e *Error) Error() string { return e.Text }

// Errorf returns an Error with a formatted text.
func Errorf(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Text: fmt.Sprintf(format, args...)}
}
