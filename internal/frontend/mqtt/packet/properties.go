package packet

import (
	"encoding/binary"
	"iter"
)

// A PropertyID says what a property of MQTT 5 is.
type PropertyID uint8

// The properties that a client may send, and those that this server does.
const (
	PayloadFormat          PropertyID = 0x01
	MessageExpiry          PropertyID = 0x02
	ContentType            PropertyID = 0x03
	ResponseTopic          PropertyID = 0x08
	CorrelationData        PropertyID = 0x09
	SubscriptionIdentifier PropertyID = 0x0b
	SessionExpiry          PropertyID = 0x11
	AssignedClientID       PropertyID = 0x12
	ServerKeepAlive        PropertyID = 0x13
	AuthenticationMethod   PropertyID = 0x15
	AuthenticationData     PropertyID = 0x16
	RequestProblemInfo     PropertyID = 0x17
	WillDelay              PropertyID = 0x18
	RequestResponseInfo    PropertyID = 0x19
	ServerReference        PropertyID = 0x1c
	ReasonString           PropertyID = 0x1f
	ReceiveMaximum         PropertyID = 0x21
	TopicAliasMaximum      PropertyID = 0x22
	TopicAlias             PropertyID = 0x23
	UserProperty           PropertyID = 0x26
	MaximumPacketSize      PropertyID = 0x27
)

// An encoding is the form of a property's value.
type encoding uint8

const (
	unknown encoding = iota
	flag             // one byte, 0 or 1
	twoBytes
	fourBytes
	varint
	text
	data
	pair
)

// A propertyRule says how a property is encoded, and where a client may send it.
type propertyRule struct {
	encoding encoding
	in       uint16 // a bit for each Type
	nonZero  bool
}

// These are sets of Types.
const (
	inConnect    = 1 << TypeConnect
	inPublish    = 1 << TypePublish
	inMessage    = inPublish | 1<<typeWill
	inAck        = 1<<TypePuback | 1<<TypePubrec | 1<<TypePubrel | 1<<TypePubcomp
	inDisconnect = 1 << TypeDisconnect
	inAny        = 0xffff
)

var propertyRules = [...]propertyRule{
	PayloadFormat:          {encoding: flag, in: inMessage},
	MessageExpiry:          {encoding: fourBytes, in: inMessage},
	ContentType:            {encoding: text, in: inMessage},
	ResponseTopic:          {encoding: text, in: inMessage},
	CorrelationData:        {encoding: data, in: inMessage},
	SubscriptionIdentifier: {encoding: varint, in: 1 << TypeSubscribe, nonZero: true},
	SessionExpiry:          {encoding: fourBytes, in: inConnect | inDisconnect},
	AssignedClientID:       {encoding: text},
	ServerKeepAlive:        {encoding: twoBytes},
	AuthenticationMethod:   {encoding: text, in: inConnect},
	AuthenticationData:     {encoding: data, in: inConnect},
	RequestProblemInfo:     {encoding: flag, in: inConnect},
	WillDelay:              {encoding: fourBytes, in: 1 << typeWill},
	RequestResponseInfo:    {encoding: flag, in: inConnect},
	ServerReference:        {encoding: text, in: inDisconnect},
	ReasonString:           {encoding: text, in: inAck | inDisconnect},
	ReceiveMaximum:         {encoding: twoBytes, in: inConnect, nonZero: true},
	TopicAliasMaximum:      {encoding: twoBytes, in: inConnect},
	TopicAlias:             {encoding: twoBytes, in: inPublish},
	UserProperty:           {encoding: pair, in: inAny},
	MaximumPacketSize:      {encoding: fourBytes, in: inConnect, nonZero: true},
}

// A Property is one property, decoded. Its kind says which of the values it has.
type Property struct {
	ID     PropertyID
	Number uint32
	Name   []byte // of a user property
	Bytes  []byte // a string, binary data, or the value of a user property
}

// Properties are the properties of one packet, as they are encoded, without their length.
// Those that a Parse function returns have been checked. The Add methods append, as the built-in does.
type Properties []byte

// properties reads and checks a packet's properties. A packet of 3.1.1 has none.
func (r *reader) properties(version Version) Properties {
	if version != V5 {
		return nil
	}
	all := r.take(int(r.varint()))
	inner := reader{rest: all, in: r.in}
	var seen uint64
	for len(inner.rest) > 0 {
		p := inner.property()
		switch rule := propertyRules[p.ID]; {
		case inner.err != nil:
		case rule.in&(1<<r.in) == 0:
			inner.fail(MalformedPacket, "has the property 0x%02x, which a client may not send there; leave it out", uint8(p.ID))
		case seen&(1<<p.ID) != 0 && p.ID != UserProperty:
			inner.fail(ProtocolError, "has the property 0x%02x twice; give it once", uint8(p.ID))
		case rule.nonZero && p.Number == 0, rule.encoding == flag && p.Number > 1:
			inner.fail(ProtocolError, "gives the property 0x%02x the value %d, which it cannot have; leave it out", uint8(p.ID), p.Number)
		case p.ID == ResponseTopic && hasWildcard(p.Bytes):
			inner.fail(ProtocolError, "has the response topic %.60q; + and # are only for subscribing", string(p.Bytes))
		}
		seen |= 1 << p.ID
	}
	if inner.err != nil && r.err == nil {
		*r = inner
	}
	return all
}

// property reads one property. After an error its ID is 0.
func (r *reader) property() (p Property) {
	id := r.byte()
	if int(id) >= len(propertyRules) || propertyRules[id].encoding == unknown {
		r.fail(MalformedPacket, "has the property 0x%02x, which no client sends; leave it out", id)
		return p
	}
	p.ID = PropertyID(id)
	switch propertyRules[id].encoding {
	case flag:
		p.Number = r.number(1)
	case twoBytes:
		p.Number = r.number(2)
	case fourBytes:
		p.Number = r.number(4)
	case varint:
		p.Number = r.varint()
	case text:
		p.Bytes = r.string()
	case data:
		p.Bytes = r.binary()
	case pair:
		p.Name = r.string()
		p.Bytes = r.string()
	}
	return p
}

// All yields the properties in their order.
func (ps Properties) All() iter.Seq[Property] {
	return func(yield func(Property) bool) {
		r := reader{rest: ps}
		for len(r.rest) > 0 {
			if !yield(r.property()) {
				return
			}
		}
	}
}

// Find returns the first property with an id.
func (ps Properties) Find(id PropertyID) (_ Property, found bool) {
	for p := range ps.All() {
		if p.ID == id {
			return p, true
		}
	}
	return Property{}, false
}

// Number returns the value of a numeric property, or the given default if it is absent.
func (ps Properties) Number(id PropertyID, ifAbsent uint32) uint32 {
	if p, found := ps.Find(id); found {
		return p.Number
	}
	return ifAbsent
}

// AddNumber adds a numeric property.
func (ps Properties) AddNumber(id PropertyID, value uint32) Properties {
	ps = append(ps, byte(id))
	switch propertyRules[id].encoding {
	case flag:
		return append(ps, byte(value))
	case twoBytes:
		return binary.BigEndian.AppendUint16(ps, uint16(value))
	case fourBytes:
		return binary.BigEndian.AppendUint32(ps, value)
	}
	return binary.AppendUvarint(ps, uint64(value))
}

// Add adds a property whose value is a string or binary data, of at most MaxString bytes.
func (ps Properties) Add(id PropertyID, value string) Properties {
	return appendBinary(append(ps, byte(id)), value)
}

// AddUser adds a user property. IsString must hold for its name and its value.
func (ps Properties) AddUser(name, value string) Properties {
	return appendBinary(ps.Add(UserProperty, name), value)
}

// size returns how much append adds.
func (ps Properties) size(version Version) int {
	if version != V5 {
		return 0
	}
	return sizeVarint(len(ps)) + len(ps)
}

// append appends the properties with their length, or nothing for 3.1.1.
func (ps Properties) append(b []byte, version Version) []byte {
	if version != V5 {
		return b
	}
	return append(binary.AppendUvarint(b, uint64(len(ps))), ps...)
}
