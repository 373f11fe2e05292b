package mqtt

import (
	"math"
	"slices"
	"sync"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
)

// resolveAlias gives a message that has only a topic alias its topic. If it has both, the alias stands for that topic from now on.
func (c *connection) resolveAlias(m *packet.Publish) *packet.Error {
	property, aliased := m.Properties.Find(packet.TopicAlias)
	alias := property.Number
	switch {
	case !aliased && len(m.Topic) == 0:
		return packet.Errorf(packet.ProtocolError, "PUBLISH has no topic; give one")
	case !aliased:
		return nil
	case alias == 0 || alias > maxAliases:
		return packet.Errorf(packet.TopicAliasInvalid, "PUBLISH has the topic alias %d; use 1 to %d", alias, maxAliases)
	case len(m.Topic) > maxAliasedTopic:
		return packet.Errorf(packet.TopicNameInvalid, "the topic has %d bytes, limit %d; choose a shorter one", len(m.Topic), name.MaxLen)
	case len(m.Topic) > 0:
		if c.aliases == nil {
			c.aliases = make(map[uint32][]byte)
		}
		c.aliases[alias] = slices.Clone(m.Topic)
	case c.aliases[alias] == nil:
		return packet.Errorf(packet.ProtocolError, "the topic alias %d stands for nothing on this connection; give the topic with it first", alias)
	default:
		m.Topic = c.aliases[alias]
	}
	return nil
}

// maxAliasedTopic bounds the memory of a client's aliases. No destination has a longer topic.
const maxAliasedTopic = 1 << 10

// clientLimits are what an MQTT 5 client has said about the packets that it can be sent.
type clientLimits struct {
	maxPacket  int
	maxAliases int

	// mu is held while a message is written, so that no packet uses an alias before the packet that defines it.
	mu      sync.Mutex
	aliases map[string]uint32 // by topic; the first topics keep them for the whole connection
}

// newClientLimits returns nil if CONNECT has no such limit.
func newClientLimits(connect packet.Properties) *clientLimits {
	limits := &clientLimits{
		maxPacket:  int(min(connect.Number(packet.MaximumPacketSize, math.MaxInt32), math.MaxInt32)),
		maxAliases: int(min(connect.Number(packet.TopicAliasMaximum, 0), maxAliases)),
	}
	if limits.maxPacket == math.MaxInt32 && limits.maxAliases == 0 {
		return nil
	}
	return limits
}

// allows reports whether the client takes a packet of some size. l may be nil.
func (l *clientLimits) allows(size int) bool { return l == nil || size <= l.maxPacket }

// withAlias returns a message with a topic alias, if one is free for it and it still fits then. The caller holds l.mu, and must write the result.
func (l *clientLimits) withAlias(m packet.Publish) packet.Publish {
	aliased := m
	alias, defined := l.aliases[string(m.Topic)]
	if defined {
		aliased.Topic = nil
	} else {
		alias = uint32(len(l.aliases) + 1)
	}
	aliased.Properties = slices.Clip(m.Properties).AddNumber(packet.TopicAlias, alias)
	if int(alias) > l.maxAliases || !l.allows(aliased.Size(packet.V5)) {
		return m
	}
	if !defined {
		if l.aliases == nil {
			l.aliases = make(map[string]uint32)
		}
		l.aliases[string(m.Topic)] = alias
	}
	return aliased
}
