package mqtt

import (
	"cmp"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/pkg/wire"
)

// retainedPolicies are the broker's names for the values of a subscription's retain handling.
var retainedPolicies = [...]broker.RetainedPolicy{broker.RetainedAlways, broker.RetainedIfNew, broker.RetainedNever}

// inboxQoS is the highest QoS of a subscription to the inbox. A mailbox delivers at least once.
const inboxQoS = 1

func (c *connection) onSubscribe(p packet.Packet) *packet.Error {
	subscribe, err := packet.ParseSubscribe(p, c.version)
	if err != nil {
		return err
	}
	identifier := subscribe.Properties.Number(packet.SubscriptionIdentifier, 0)
	errs := make([]*packet.Error, len(subscribe.Filters))
	var requests []broker.SubscribeRequest
	for i, f := range subscribe.Filters {
		var sub broker.Subscription
		sub, errs[i] = parseFilter(f.Text)
		switch {
		case errs[i] != nil:
			continue
		case sub.Group != "" && f.NoLocal:
			return packet.Errorf(packet.ProtocolError, "a shared subscription cannot have the option no local; leave it out")
		case sub.To == "":
			f.QoS = min(f.QoS, inboxQoS)
		}
		sub.QoS = f.QoS
		sub.NoLocal = f.NoLocal
		sub.RetainAsPublished = f.RetainAsPublished
		sub.Identifier = identifier
		requests = append(requests, broker.SubscribeRequest{Subscription: sub, Retained: retainedPolicies[f.RetainHandling]})
	}
	c.session.Subscribe(requests, func(failures []*wire.Failure) {
		answer := packet.Suback{Type: packet.TypeSuback, PacketID: subscribe.PacketID, Reasons: make([]packet.Reason, len(errs))}
		next := 0 // in requests
		for i := range errs {
			if errs[i] == nil {
				errs[i] = errorOf(failures[next], packet.TopicFilterInvalid)
				answer.Reasons[i] = packet.Reason(requests[next].QoS)
				next++
			}
			if errs[i] != nil {
				c.server.refused.WithLabelValues("subscribe").Inc()
				answer.Reasons[i] = errs[i].Reason
			}
		}
		if first := cmp.Or(errs...); first != nil {
			answer.Properties = c.detail(first, len(errs))
			c.session.RecordRefusal(first.Text) // 3.1.1 cannot tell the client the cause.
		}
		c.writeSuback(answer)
	})
	return nil
}

func (c *connection) onUnsubscribe(p packet.Packet) *packet.Error {
	unsubscribe, err := packet.ParseSubscribe(p, c.version)
	if err != nil {
		return err
	}
	answer := packet.Suback{Type: packet.TypeUnsuback, PacketID: unsubscribe.PacketID, Reasons: make([]packet.Reason, len(unsubscribe.Filters))}
	var subs []broker.Subscription
	var places []int // of subs among the filters
	for i, f := range unsubscribe.Filters {
		sub, err := parseFilter(f.Text)
		if err != nil {
			answer.Reasons[i] = err.Reason
			answer.Properties = c.detail(err, len(answer.Reasons))
			continue
		}
		subs = append(subs, sub)
		places = append(places, i)
	}
	c.session.Unsubscribe(subs, func(existed []bool) {
		for i, place := range places {
			if !existed[i] {
				answer.Reasons[place] = packet.NoSubscriptionExisted
			}
		}
		c.writeSuback(answer)
	})
	return nil
}

func (c *connection) writeSuback(answer packet.Suback) {
	c.conn.Write(len(answer.Reasons), func(b []byte) []byte { return answer.Append(b, c.version) })
}
