package openwire

import (
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/frontend/openwire/jms"
	"github.com/mooring/mooring/pkg/wire"
)

// A Java client refuses to send to another connection's temporary destination until an advisory message has told it
// that this exists. ActiveMQ tells everybody of all. Mooring tells a client of those that it can know by name:
// the ones of other connections with its token, and the JMSReplyTo of each message that it is given.
const (
	queueAdvisories = jms.AdvisoryPrefix + "TempQueue"
	topicAdvisories = jms.AdvisoryPrefix + "TempTopic"
	// generationSize is how many reply-to destinations a client is at least left to believe in. It knows at most twice as many.
	generationSize = 4096
)

// advisories is what a client has been told of temporary destinations.
type advisories struct {
	consumer *command.ConsumerID
	count    uint64
	declared map[string]bool // by other connections with its token
	// The gateway is not told when any other destination ends. So it keeps two generations, and withdraws the older when the recent one is full.
	recent, older map[string]bool
	bytes         int // about the memory of the three sets
}

func (c *connection) onDestination(info *command.DestinationInfo) {
	done := c.answerLater(info, invalidDestination)
	dest, failure := c.names.ParseOne(info.Destination)
	switch temporary := name.IsTemporary(dest); {
	case failure != nil:
		done(failure)
	case temporary && info.Remove:
		c.session.DeleteTemporary(dest, done)
	case temporary:
		c.session.CreateTemporary(dest, done)
	case info.Remove:
		done(wire.Fail(wire.Code_CODE_FORBIDDEN, "a JMS client can delete only its temporary destinations; use `mooring queues delete`"))
	default: // A queue is created by its first use, and a topic needs no creating.
		done(nil)
	}
}

// isTemporaryAdvisory reports whether dest is the topic to which each Java connection subscribes by itself.
func isTemporaryAdvisory(dest *command.Destination) bool {
	return dest != nil && dest.Kind == command.TypeTopic && dest.Name == queueAdvisories+","+topicAdvisories
}

func (c *connection) startAdvisories(id *command.ConsumerID) *wire.Failure {
	if c.advisories != nil {
		if *c.advisories.consumer != *id {
			return invalid("only the connection itself can consume the advisories about temporary destinations; leave this consumer out")
		}
		return nil
	}
	a := &advisories{consumer: id, declared: make(map[string]bool), recent: make(map[string]bool)}
	c.advisories = a
	c.session.WatchTemporary(func(dest string, exists bool) {
		if c.advisories != a {
			return
		}
		c.setKnown(a.declared, dest, exists)
		c.setKnown(a.recent, dest, false)
		c.setKnown(a.older, dest, false)
		c.advise(dest, exists)
	})
	return nil
}

func (c *connection) stopAdvisories() {
	if c.advisories != nil {
		c.session.WatchTemporary(nil)
		c.conn.AddBuffered(-c.advisories.bytes)
		c.advisories = nil
	}
}

// setKnown adds a destination to one of the sets, or removes it, and counts its memory.
func (c *connection) setKnown(set map[string]bool, dest string, known bool) {
	if set[dest] == known {
		return
	}
	const entrySize = 64
	bytes := entrySize + len(dest)
	if known {
		set[dest] = true
	} else {
		delete(set, dest)
		bytes = -bytes
	}
	c.advisories.bytes += bytes
	c.conn.AddBuffered(bytes)
}

// adviseOfReplyTo makes sure that the client will send to the reply-to of the message that it is about to get.
func (c *connection) adviseOfReplyTo(dest string) {
	a := c.advisories
	if a == nil || !name.IsTemporary(dest) || name.KindOf(dest) == name.Agent {
		return
	}
	if a.declared[dest] || a.recent[dest] || name.Owner(dest) == c.session.InstanceName() {
		return
	}
	if !a.older[dest] {
		c.advise(dest, true)
	}
	c.setKnown(a.older, dest, false)
	c.setKnown(a.recent, dest, true)
	if len(a.recent) < generationSize {
		return
	}
	for unused := range a.older {
		c.setKnown(a.older, unused, false)
		c.advise(unused, false)
	}
	a.older = a.recent
	a.recent = make(map[string]bool)
}

// advise writes an advisory message. The client acknowledges those, but nothing depends on that.
func (c *connection) advise(dest string, exists bool) {
	a := c.advisories
	topic := &command.Destination{Kind: command.TypeTopic, Name: queueAdvisories}
	if name.KindOf(dest) == name.Topic {
		topic.Name = topicAdvisories
	}
	m := &command.Message{
		Kind:        command.TypeMessage,
		Destination: topic,
		ID:          new(command.MessageID),
		Attached:    &command.DestinationInfo{Destination: c.names.Show(dest), Remove: !exists},
	}
	a.count++
	setLabel(m, broker.Label{^c.nonce, a.count}, 0)
	c.write(&command.Dispatch{Consumer: a.consumer, Destination: topic, Message: m})
}
