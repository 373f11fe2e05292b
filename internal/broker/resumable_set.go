package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
)

// A Subscription is one subscription of a ResumableSession. It must not change once the session has it.
type Subscription = storepb.SessionSubscription

// A subscription is a Subscription with the route by which its messages with QoS 0 come. It is immutable.
type subscription struct {
	*Subscription
	route       *liveRoute
	identifiers []uint32 // its Identifier, if it has one
}

func (s *subscription) isInbox() bool { return s.To == "" }

// isPrivate reports whether s is one to topics that only its own session takes.
func (s *subscription) isPrivate() bool { return !s.isInbox() && s.Group == "" }

// A subscriptionSet is all the subscriptions of a session at one time. It is immutable, since any goroutine that routes a message reads it.
type subscriptionSet struct {
	all      []*subscription // in the order of their routes' ids, which is that of their age
	named    []*subscription // the private ones that name a topic outright, in the order of their topics
	patterns []*subscription // the other private ones, in the order of their age
}

// newSubscriptionSet returns nil for no subscriptions. It keeps all.
func newSubscriptionSet(all []*subscription) *subscriptionSet {
	if len(all) == 0 {
		return nil
	}
	slices.SortFunc(all, func(a, b *subscription) int { return cmp.Compare(a.route.id, b.route.id) })
	set := &subscriptionSet{all: all}
	for _, s := range all {
		switch {
		case !s.isPrivate():
		case name.IsPattern(s.To):
			set.patterns = append(set.patterns, s)
		default:
			set.named = append(set.named, s)
		}
	}
	slices.SortFunc(set.named, func(a, b *subscription) int { return strings.Compare(a.To, b.To) })
	return set
}

// list returns the subscriptions, which the caller must not change. Like the other methods, it accepts a nil set.
func (set *subscriptionSet) list() []*subscription {
	if set == nil {
		return nil
	}
	return set.all
}

// byRoute returns the subscription whose route has an id, or nil.
func (set *subscriptionSet) byRoute(id uint64) *subscription {
	all := set.list()
	if i, found := slices.BinarySearchFunc(all, id, func(s *subscription, id uint64) int { return cmp.Compare(s.route.id, id) }); found {
		return all[i]
	}
	return nil
}

// mayOverlap reports whether a message can match more than one private subscription.
func (set *subscriptionSet) mayOverlap() bool {
	return set != nil && len(set.patterns) > 0 && len(set.patterns)+len(set.named) > 1
}

// matching yields the private subscriptions that take a message to a topic, always in the same order.
// If the client has published the message itself, it leaves out those with NoLocal.
func (set *subscriptionSet) matching(topic string, own bool, yield func(*subscription) (more bool)) {
	if set == nil {
		return
	}
	takes := func(s *subscription) bool { return !own || !s.NoLocal }
	i, found := slices.BinarySearchFunc(set.named, topic, func(s *subscription, topic string) int { return strings.Compare(s.To, topic) })
	if found && takes(set.named[i]) && !yield(set.named[i]) {
		return
	}
	for _, s := range set.patterns {
		if takes(s) && s.route.Filter().Match(topic) && !yield(s) {
			return
		}
	}
}

// A match is what the subscriptions that take one message ask for together. The client gets the message once for all of them.
type match struct {
	found             bool
	qos               uint8
	retainAsPublished bool
	identifiers       []uint32
}

func (m *match) add(s *subscription) {
	if m.found {
		m.identifiers = append(slices.Clip(m.identifiers), s.identifiers...)
	} else {
		m.identifiers = s.identifiers
	}
	m.found = true
	m.qos = max(m.qos, uint8(s.Qos))
	m.retainAsPublished = m.retainAsPublished || s.RetainAsPublished
}

// match returns the match of all the private subscriptions that take a message.
func (set *subscriptionSet) match(topic string, own bool) (m match) {
	set.matching(topic, own, func(s *subscription) bool {
		m.add(s)
		return true
	})
	return m
}

// matchBy is match for a message that has come by the route of s. It comes by the route of each subscription that
// takes it. So only for the first of those is the match found.
func (set *subscriptionSet) matchBy(s *subscription, topic []byte, own bool) (m match) {
	switch {
	case own && s.NoLocal:
	case !s.isPrivate() || !set.mayOverlap():
		m.add(s)
	default:
		set.matching(string(topic), own, func(other *subscription) bool {
			if m.found || other == s {
				m.add(other)
			}
			return m.found
		})
	}
	return m
}
