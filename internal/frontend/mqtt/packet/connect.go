package packet

// The flags in CONNECT.
const (
	connectReserved = 1 << iota
	connectCleanStart
	connectWill
	connectWillQoS // the lower of two bits
	_
	connectWillRetain
	connectPassword
	connectUserName
)

// Connect is a CONNECT packet.
type Connect struct {
	Version    Version
	CleanStart bool   // 3.1.1 calls it clean session.
	KeepAlive  uint16 // in seconds
	Properties Properties
	ClientID   string
	Will       *Publish // nil without one; it has no packet identifier
	UserName   string
	Password   []byte
}

// ParseConnect decodes a CONNECT packet. With an error, it still returns the version if that is a known one.
func ParseConnect(p Packet) (c Connect, _ *Error) {
	r := reader{rest: p.Body, in: TypeConnect}
	protocol, level := string(r.string()), Version(r.byte())
	switch {
	case r.err != nil:
		return c, r.err
	case protocol != "MQTT" && protocol != "MQIsdp": // The second is the name in MQTT 3.1.
		return c, Errorf(MalformedPacket, "CONNECT names the protocol %.20q; this port speaks MQTT", protocol)
	case protocol != "MQTT" || level != V311 && level != V5:
		return c, Errorf(UnsupportedVersion, "the client speaks %s of level %d; set it to MQTT 3.1.1 or 5", protocol, level)
	}
	c.Version = level
	flags := r.byte()
	checkConnectFlags(&r, flags, c.Version)
	c.CleanStart = flags&connectCleanStart != 0
	c.KeepAlive = uint16(r.number(2))
	c.Properties = r.properties(c.Version)
	c.ClientID = string(r.string())
	if flags&connectWill != 0 {
		r.in = typeWill
		c.Will = &Publish{QoS: willQoS(flags), Retain: flags&connectWillRetain != 0}
		c.Will.Properties = r.properties(c.Version)
		c.Will.Topic = r.topicName()
		c.Will.Payload = r.binary()
		r.in = TypeConnect
	}
	if flags&connectUserName != 0 {
		c.UserName = string(r.string())
	}
	if flags&connectPassword != 0 {
		c.Password = r.binary()
	}
	return c, r.end()
}

func willQoS(flags byte) uint8 { return flags / connectWillQoS & 0b11 }

func checkConnectFlags(r *reader, flags byte, version Version) {
	switch {
	case flags&connectReserved != 0:
		r.fail(MalformedPacket, "has its reserved flag set; clear it")
	case willQoS(flags) > 2:
		r.fail(MalformedPacket, "gives its will QoS 3; use 0, 1 or 2")
	case flags&connectWill == 0 && (willQoS(flags) != 0 || flags&connectWillRetain != 0):
		r.fail(MalformedPacket, "has no will, and gives that a QoS or the retain flag; clear those")
	case version == V311 && flags&connectPassword != 0 && flags&connectUserName == 0:
		r.fail(MalformedPacket, "has a password without a user name, which 3.1.1 forbids; give any user name")
	}
}

// AppendConnack appends a CONNACK packet. For 3.1.1, it gives the return code that is nearest to the reason.
func AppendConnack(b []byte, version Version, sessionPresent bool, reason Reason, properties Properties) []byte {
	var flags byte
	if sessionPresent {
		flags = 1
	}
	code := byte(reason)
	if version != V5 {
		code = returnCode(reason)
	}
	b = appendHeader(b, TypeConnack, 0, 2+properties.size(version))
	return properties.append(append(b, flags, code), version)
}

// returnCode returns 3.1.1's code in CONNACK for a reason.
func returnCode(reason Reason) byte {
	switch reason {
	case Success:
		return 0
	case UnsupportedVersion:
		return 1
	case ClientIDNotValid:
		return 2
	case BadUserNameOrPassword:
		return 4
	case NotAuthorized, TopicNameInvalid: // Only its will can have a topic.
		return 5
	}
	return 3 // The server is unavailable.
}

// Disconnect is a DISCONNECT packet.
type Disconnect struct {
	Reason     Reason
	Properties Properties
}

// ParseDisconnect decodes a DISCONNECT packet.
func ParseDisconnect(p Packet, version Version) (d Disconnect, _ *Error) {
	r := reader{rest: p.Body, in: TypeDisconnect}
	d.Reason, d.Properties = r.optionalReason(version)
	return d, r.end()
}

// optionalReason reads the reason code and the properties with which some packets of MQTT 5 may end.
func (r *reader) optionalReason(version Version) (reason Reason, properties Properties) {
	if version == V5 && len(r.rest) > 0 {
		reason = Reason(r.byte())
	}
	if len(r.rest) > 0 {
		properties = r.properties(version)
	}
	return reason, properties
}

// AppendDisconnect appends a DISCONNECT packet. Only in MQTT 5 does a server send one.
func AppendDisconnect(b []byte, d Disconnect) []byte {
	b = appendHeader(b, TypeDisconnect, 0, 1+d.Properties.size(V5))
	return d.Properties.append(append(b, byte(d.Reason)), V5)
}

// ParsePingreq checks a PINGREQ packet.
func ParsePingreq(p Packet) *Error {
	r := reader{rest: p.Body, in: TypePingreq}
	return r.end()
}

// AppendPingresp appends a PINGRESP packet.
func AppendPingresp(b []byte) []byte { return appendHeader(b, TypePingresp, 0, 0) }
