package openwire

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/frontend/openwire/jms"
	"github.com/mooring/mooring/pkg/wire"
)

// A consumer is a JMS consumer, durable subscriber or browser.
type consumer struct {
	*broker.PacedConsumer
	id          *command.ConsumerID
	destination *command.Destination
	browser     bool
	started     bool          // Its ConsumerInfo has been answered.
	lastPull    *command.Pull // nil unless it pulls its messages
	pullTimer   *time.Timer   // nil unless a pull has a timeout
}

// consumerName returns the name of a consumer in its session, or "" if id is nil.
func consumerName(id *command.ConsumerID) string {
	if id == nil {
		return ""
	}
	return strconv.FormatInt(id.Session, 10) + ":" + strconv.FormatInt(id.Consumer, 10)
}

func (c *connection) onConsumer(info *command.ConsumerInfo) {
	key := consumerName(info.ID)
	switch existing := c.consumers[key]; {
	case info.ID == nil:
		c.answer(info, jmsException, errNoID)
	case isTemporaryAdvisory(info.Destination):
		c.answer(info, invalidDestination, c.startAdvisories(info.ID))
	case info.Priority != 0:
		c.answer(info, jmsException, invalid("Mooring's consumers have no priorities; leave out consumer.priority, or use consumer.exclusive"))
	case existing == nil:
		c.startConsumer(key, info)
	case existing.started: // A failover: client has repeated the command. Otherwise the first one's answer serves for both.
		c.answer(info, jmsException, nil)
	}
}

func (c *connection) startConsumer(key string, info *command.ConsumerInfo) {
	answer := c.answerLater(info, invalidDestination)
	dests, failure := c.names.Parse(info.Destination)
	if failure != nil {
		answer(failure)
		return
	}
	anyTopic := slices.ContainsFunc(dests, func(dest string) bool { return name.KindOf(dest) == name.Topic })
	restored := c.restoring
	options := broker.SubscribeOptions{
		Name:     key,
		To:       dests[0],
		Also:     dests[1:],
		Selector: strings.TrimSpace(info.Selector),
		Durable:  c.durableName(info.Subscription),
		Unshared: true,
		NoLocal:  info.NoLocal,
		Retained: info.Retroactive,
		// The URL's option jms.exclusiveConsumer marks every consumer, and ActiveMQ applies it only to queues.
		Exclusive: info.Exclusive && !anyTopic,
		Prefetch:  uint64(max(info.Prefetch, 0)),
		Browse:    info.Browser,
		Resumed:   restored,
	}
	k := &consumer{id: info.ID, destination: info.Destination, browser: info.Browser}
	c.consumers[key] = k
	k.PacedConsumer = c.session.SubscribePaced(options, func(failure *wire.Failure) {
		k.started = true
		if failure != nil && c.consumers[key] == k {
			delete(c.consumers, key)
		}
		if failure != nil && restored { // The client ignores the answers to what it repeats, and would wait for messages in vain.
			c.reportAsync(invalidDestination, failure)
		}
		answer(failure)
	})
}

// maxClientID leaves half of a durable subscription's name to the client id.
const maxClientID = name.MaxLen / 2

// fitClientID returns a login's client id as Mooring's names have it. Without one, the connection is its own client.
func fitClientID(info *command.ConnectionInfo) string {
	return fitName(cmp.Or(info.ClientID, info.ID.Value), maxClientID)
}

// durableName returns Mooring's name for one of the client's durable subscriptions, or "" for "".
func (c *connection) durableName(given string) string {
	if given == "" {
		return ""
	}
	return fitName(given, name.MaxLen-len("@")-len(c.clientID))
}

// fitName returns a text unchanged if it can be a part of a name. JMS allows any text, so another becomes its start and a hash.
func fitName(text string, limit int) string {
	if len(text) <= limit && name.Check(text) == nil && !strings.Contains(text, "@") {
		return text
	}
	hash := fmt.Sprintf("-%016x", jms.Number(text))
	start := strings.Map(func(r rune) rune {
		if r <= ' ' || r >= '~' || strings.ContainsRune("*:@", r) {
			return '_'
		}
		return r
	}, text)
	return start[:min(len(start), limit-len(hash))] + hash
}

func (c *connection) onConsumerControl(control *command.ConsumerControl) {
	if k := c.consumers[consumerName(control.Consumer)]; k != nil {
		k.SetPrefetch(int(max(control.Prefetch, 0)))
	}
	c.answer(control, jmsException, nil)
}

func (c *connection) consumersWhere(condition func(*consumer) bool) (chosen []*consumer) {
	for _, k := range c.consumers {
		if condition(k) {
			chosen = append(chosen, k)
		}
	}
	return chosen
}

func (c *connection) removeConsumer(id *command.ConsumerID, lastDelivered int64, done broker.Done) {
	if c.advisories != nil && *c.advisories.consumer == *id {
		c.stopAdvisories()
	}
	var chosen []*consumer
	if k := c.consumers[consumerName(id)]; k != nil {
		chosen = append(chosen, k)
	}
	c.closeConsumers(chosen, lastDelivered, done)
}

// closeConsumers returns the consumers' unacknowledged messages to their queues. lastDelivered is as in command.Remove.
func (c *connection) closeConsumers(chosen []*consumer, lastDelivered int64, done broker.Done) {
	lastSeen := uint64(max(lastDelivered, 0))
	if lastDelivered == command.UnknownDelivered {
		lastSeen = math.MaxUint64
	}
	paced := make([]*broker.PacedConsumer, len(chosen))
	for i, k := range chosen {
		k.stopPullTimer()
		delete(c.consumers, consumerName(k.id))
		paced[i] = k.PacedConsumer
	}
	c.session.ClosePaced(paced, lastSeen, done)
}
