package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxSubscriptions and maxSelectorBytes are limits for one client. A subscription counts once for each of its topics and wildcards.
	maxSubscriptions = 4096
	maxSelectorBytes = 1 << 20
)

var errTooManySubscriptions = wire.Fail(wire.Code_CODE_TOO_LARGE,
	"a connection holds at most %d subscriptions, counting each topic and wildcard; close some, or use a wider pattern", maxSubscriptions)

func invalid(format string, args ...any) *wire.Failure {
	return wire.Fail(wire.Code_CODE_INVALID, format, args...)
}

// newSubscriber checks a subscription against the client's grants and the limits, and returns its subscriber.
// With narrowed, which is the result of narrowToScope, its topic needs no grant.
func (c *Client) newSubscriber(request *wire.Subscribe, narrowed bool) (*subscriber, *wire.Failure) {
	kind := name.KindOf(request.To)
	s := &subscriber{owner: c, id: request.Id, durable: request.Durable != "", credit: int32(min(request.Live, maxCredit))}
	failure := c.checkRole(request)
	switch {
	case failure != nil:
		return nil, failure
	case int(c.subscriptionCount)+len(request.Topics) >= maxSubscriptions:
		return nil, errTooManySubscriptions
	case int(c.selectorBytes)+len(request.Selector) > maxSelectorBytes:
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE, "a connection's selectors take at most %d bytes; close some subscriptions", maxSelectorBytes)
	case request.Fresh && !s.durable:
		return nil, invalid("only a durable subscription can start afresh; name one, or leave fresh out")
	case request.NotFrom != "" && (request.NotFrom != c.name || !request.NoLocal || !s.durable):
		return nil, invalid("not_from needs a durable subscription with no-local, and must be the subscriber's own name, %q", c.name)
	case kind == name.Topic:
		failure = c.setTopics(s, request, narrowed)
	default:
		failure = c.checkQueueSubscription(request)
	}
	if failure == nil && request.NeedsModel2() {
		failure = c.broker.queues.CheckUpgraded()
	}
	if failure != nil {
		return nil, failure
	}

	// The notifications and requests to a name are meant for its holder, and not for others who read its mailbox.
	standsInForInbox := c.inbox == nil && c.isOwnName(request.To)
	if kind != name.Topic && (kind != name.Agent || standsInForInbox) {
		s.routes = []string{request.To}
	}
	s.selector, failure = compileSelector(request.Selector)
	return s, failure
}

// checkQueueSubscription checks a subscription to a queue or a mailbox.
func (c *Client) checkQueueSubscription(request *wire.Subscribe) *wire.Failure {
	if failure := c.CheckReceive(request.To); failure != nil {
		return failure
	}
	switch {
	case request.Durable != "" || request.Group != "" || request.NoLocal:
		return invalid("durable, group and no-local are for topics, and %q is not one; leave them out", request.To)
	case request.Retained != wire.Retained_RETAINED_UNSPECIFIED || request.Expiry != 0 || request.Ordered:
		return invalid("retained, expiry and ordered are for topics, and %q is not one; leave them out", request.To)
	case len(request.Topics) == 0:
		return nil
	// Otherwise a grant to read a queue would let a client fill it.
	case !slices.Equal(request.Topics, []string{name.VirtualTopicOf(request.To)}):
		return invalid("only topics can share a subscription, and %q is not one; subscribe to each by itself", request.To)
	}
	return c.CheckReceive(request.Topics[0])
}

// setTopics checks a subscription to topics, and gives its subscriber what is particular to those.
func (c *Client) setTopics(s *subscriber, request *wire.Subscribe, narrowed bool) *wire.Failure {
	filter, failure := c.newFilter(queue.TopicsOf(request))
	if narrowed {
		filter, _ = topic.NewFilter([]string{request.To}, nil) // It is one of the servers' topics, and so is valid.
		failure = nil
	}
	group := cmp.Or(request.Durable, request.Group)
	switch {
	case failure != nil:
		return failure
	case int(c.subscriptionCount)+filter.Weight() > maxSubscriptions:
		return errTooManySubscriptions
	case s.durable && slices.ContainsFunc(filter.Topics(), name.IsTemporary):
		return invalid("a temporary topic cannot have a durable subscription; use a named topic")
	case group != "" && name.Check(group) != nil:
		return invalid("the subscription has an %v", name.Check(group))
	case !s.durable && (request.Expiry != 0 || request.Exclusive):
		return invalid("only a durable subscription to a topic can expire or be exclusive; name one, or leave those out")
	case group == "" && request.Ordered:
		return invalid("ordered is for subscribers that share a topic; give a durable subscription or a group, or leave it out")
	case request.Retained == wire.Retained_RETAINED_STATE && !filter.IsSingle():
		return invalid("only one topic has a state to follow; name it without a wildcard")
	}
	s.topics = &topicSubscription{filter: filter, ordered: request.Ordered}
	if request.Retained != wire.Retained_RETAINED_UNSPECIFIED {
		s.topics.feed = c.newFeed(s, request.Retained)
	}
	if group != "" {
		s.topics.group = name.Subscription(c.claims.Name, group)
	}
	if request.NoLocal {
		s.topics.excluded = c.name
	}
	return nil
}

// newFilter returns the filter of some topics and patterns. The client must have a grant for each topic, and for a part of each pattern.
func (c *Client) newFilter(topics []string) (*topic.Filter, *wire.Failure) {
	if c.claims.Enrolment != nil {
		return nil, token.ErrOnlyEnrols
	}
	if len(topics) > wire.MaxTopics {
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE, "a subscription has at most %d topics and patterns; use a wider pattern", wire.MaxTopics)
	}
	filter, err := topic.NewFilter(topics, token.TopicGrants(c.claims))
	if err != nil {
		return nil, invalid("%v", err)
	}
	if pattern := filter.Ungranted(); pattern != "" {
		return nil, wire.Fail(wire.Code_CODE_FORBIDDEN,
			"%q may read no topic that %q matches; issue its token with a --receive pattern that covers some", c.claims.Name, pattern)
	}
	for _, text := range filter.Topics() {
		if name.IsPattern(text) {
			continue
		}
		if failure := c.CheckReceive(text); failure != nil {
			return nil, failure
		}
	}
	return filter, nil
}

func (c *Client) isOwnName(dest string) bool { return dest == c.name || dest == c.claims.Name }

func compileSelector(text string) (*selector.Selector, *wire.Failure) {
	filter, err := selector.Compile(text)
	if err != nil {
		return nil, SelectorFailure(err)
	}
	return filter, nil
}

// SelectorFailure returns the failure for a selector that does not compile.
func SelectorFailure(err error) *wire.Failure {
	// The code already says "bad selector".
	return wire.Fail(wire.Code_CODE_SELECTOR, "%s", strings.TrimPrefix(err.Error(), "bad selector "))
}
