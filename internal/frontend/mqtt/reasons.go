package mqtt

import (
	"strings"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/pkg/wire"
)

// errorOf returns one of the broker's refusals with MQTT's code for it, or nil for nil. The code for an
// invalid request depends on the packet. The others are allowed in CONNACK, PUBACK, PUBREC, SUBACK and DISCONNECT alike.
func errorOf(failure *wire.Failure, invalid packet.Reason) *packet.Error {
	if failure == nil {
		return nil
	}
	reason := packet.UnspecifiedError
	switch failure.Code {
	case wire.Code_CODE_INVALID:
		reason = invalid
	case wire.Code_CODE_FORBIDDEN:
		reason = packet.NotAuthorized
	case wire.Code_CODE_QUEUE_FULL, wire.Code_CODE_DISK_FULL, wire.Code_CODE_TOO_LARGE:
		reason = packet.QuotaExceeded
	case wire.Code_CODE_NOBODY, wire.Code_CODE_BUSY:
		reason = packet.ImplementationSpecific
	}
	return &packet.Error{Reason: reason, Text: failure.Text}
}

// reasonToDisconnect returns the code for the reason with which a connection has been closed.
func (c *connection) reasonToDisconnect(reason *wire.Failure) packet.Reason {
	if c.reason != packet.Success {
		return c.reason
	}
	if reason == broker.ErrDisconnected {
		return packet.AdministrativeAction
	}
	switch reason.Code {
	case wire.Code_CODE_SHUTDOWN:
		return packet.ServerShuttingDown
	case wire.Code_CODE_IDLE:
		return packet.KeepAliveTimeout
	case wire.Code_CODE_REPLACED:
		return packet.SessionTakenOver
	case wire.Code_CODE_REFUSED:
		return packet.NotAuthorized
	case wire.Code_CODE_SLOW:
		return packet.QuotaExceeded
	case wire.Code_CODE_PROTOCOL:
		return packet.ProtocolError
	}
	return packet.UnspecifiedError
}

// reasonString returns the property that gives a text to the client, or none if the packet would then be too large for it.
// codes is how many reason codes the packet has beyond one.
func (c *connection) reasonString(text string, codes int) packet.Properties {
	const overhead = 16 // for the header, the packet identifier, one code, and the property's own fields
	if c.version != packet.V5 || !c.limits.allows(overhead+codes+len(text)) {
		return nil
	}
	return packet.Properties(nil).Add(packet.ReasonString, strings.ReplaceAll(strings.ToValidUTF8(text, "?"), "\x00", "?"))
}

// detail is reasonString for an acknowledgement, in which a client can ask to have none. err may be nil.
func (c *connection) detail(err *packet.Error, codes int) packet.Properties {
	if err == nil || c.noDetail {
		return nil
	}
	return c.reasonString(err.Text, codes)
}
