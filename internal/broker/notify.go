package broker

import (
	"slices"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// Notify routes one notification for each of the encoded contents, all to one destination. Taking
// several at once saves a lock and a look-up for each. It may overwrite the slice contents.
func (c *Client) Notify(to []byte, contents [][]byte) error {
	b := c.broker
	b.metrics.messages[wire.KindNotify].Add(float64(len(contents)))
	cost := notificationCost(contents)
	f, err := c.spendCredit(to, cost, wire.LiveCost(len(contents[len(contents)-1])))
	if err != nil {
		return err
	}
	allowed := slices.DeleteFunc(contents, func(content []byte) bool {
		return !f.allowed || c.checkReplyTo(string(codec.ReplyTo(content))) != nil
	})
	if len(allowed) < len(contents) {
		b.metrics.drop("forbidden", len(contents)-len(allowed))
	}

	for i := 0; c.audited && i < len(allowed); i++ {
		c.auditCommand("notify", f.to, allowed[i])
	}

	m := routedMessage{Envelope: codec.Envelope{To: to, From: c.sender}}
	held := 0
	switch {
	case len(allowed) == 0:
	case f.topic:
		m.publish(b.topics.Match(f.to), allowed, c.flushLater)
	default:
		held = c.notifyOne(f, &m, allowed)
	}
	if held < cost {
		f.refund(cost - held)
	}
	return nil
}

func notificationCost(contents [][]byte) (cost int) {
	for _, content := range contents {
		cost += wire.LiveCost(len(content))
	}
	return cost
}

// spendCredit charges notifications to their flow. The last of them may overdraw it.
func (c *Client) spendCredit(to []byte, cost, costOfLast int) (*creditFlow, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.flows[string(to)]
	if f == nil {
		dest := string(to)
		if err := name.CheckDestination(dest); err != nil {
			return nil, wire.Fail(wire.Code_CODE_PROTOCOL, "a notification has an %v", err)
		}
		f = c.addFlow(dest)
		f.topic = name.KindOf(dest) == name.Topic
		f.allowed = token.MaySend(c.claims, dest)
	}
	if f.spent+cost-costOfLast >= c.broker.settings.Window {
		return nil, wire.Fail(wire.Code_CODE_PROTOCOL, "it overspent its credit for %q; wait for a Credit frame", f.to)
	}
	f.spent += cost
	return f, nil
}

// notifyOne gives each notification to one subscriber of a name or a queue. It returns the credit that stays spent.
func (c *Client) notifyOne(f *creditFlow, m *routedMessage, contents [][]byte) (held int) {
	b := c.broker
	if all := b.subscribersOf(f.to); len(all) == 1 && !all[0].filtered() {
		s := all[0]
		held = s.owner.offer(s, m.Envelope, contents, f)
		c.flushLater(s.owner.base())
		return held
	}
	for i, content := range contents {
		m.Content = content
		m.decoded = nil
		s := b.pick(f.to, m)
		if s == nil {
			b.metrics.drop("nobody", 1)
			continue
		}
		held += s.owner.offer(s, m.Envelope, contents[i:i+1], f)
		c.flushLater(s.owner.base())
	}
	return held
}
