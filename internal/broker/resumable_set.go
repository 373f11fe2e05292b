package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
)

// A Subscription is one subscription of a ResumableSession. storepb.SessionSubscription is its stored form, and describes the fields.
type Subscription struct {
	To, Group                  string
	Identifier                 uint32
	QoS                        uint8
	NoLocal, RetainAsPublished bool
}

func (s Subscription) stored() *storepb.SessionSubscription {
	return &storepb.SessionSubscription{
		To: s.To, Group: s.Group, Identifier: s.Identifier, Qos: uint32(s.QoS), NoLocal: s.NoLocal, RetainAsPublished: s.RetainAsPublished,
	}
}

func restoreSubscription(s *storepb.SessionSubscription) Subscription {
	return Subscription{To: s.To, Group: s.Group, Identifier: s.Identifier, QoS: uint8(s.Qos), NoLocal: s.NoLocal, RetainAsPublished: s.RetainAsPublished}
}

// A subscription is a Subscription with the route by which its messages with QoS 0 come. It is immutable.
type subscription struct {
	Subscription
	route      *liveRoute
	identifier [1]uint32 // its Identifier, as an array that identifiers need not allocate
}

// identifiers returns its Identifier, if it has one.
func (s *subscription) identifiers() []uint32 { return s.identifier[:min(s.Identifier, 1)] }

// leavesOut reports whether s does not want a message of its topics. own says that the client has published that itself.
func (s *subscription) leavesOut(own bool) bool { return own && s.NoLocal }

func (s *subscription) isInbox() bool { return s.To == "" }

// isPrivate reports whether s is one to topics that only its own session takes.
func (s *subscription) isPrivate() bool { return !s.isInbox() && s.Group == "" }

// A subscriptionSet is all the subscriptions of a session at one time. It is immutable, since any goroutine that routes a message reads it.
type subscriptionSet struct {
	all   []*subscription    // in the order of their routes' ids, which is that of their age
	index *subscriptionIndex // nil for a set of one, which is what many idle clients have
}

// A subscriptionIndex has the private subscriptions of a set.
type subscriptionIndex struct {
	named    []*subscription // those that name a topic outright, in the order of their topics
	patterns []*subscription // the others, in the order of their age
}

// newSubscriptionSet returns nil for no subscriptions. It keeps all.
func newSubscriptionSet(all []*subscription) *subscriptionSet {
	if len(all) == 0 {
		return nil
	}
	slices.SortFunc(all, func(a, b *subscription) int { return cmp.Compare(a.route.id, b.route.id) })
	if len(all) == 1 {
		return &subscriptionSet{all: all}
	}
	index := new(subscriptionIndex)
	for _, s := range all {
		switch {
		case !s.isPrivate():
		case name.IsPattern(s.To):
			index.patterns = append(index.patterns, s)
		default:
			index.named = append(index.named, s)
		}
	}
	slices.SortFunc(index.named, func(a, b *subscription) int { return strings.Compare(a.To, b.To) })
	return &subscriptionSet{all: all, index: index}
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
	return set != nil && set.index != nil && len(set.index.patterns) > 0
}

// matching yields the private subscriptions that match a topic, the oldest first.
func (set *subscriptionSet) matching(topic string, yield func(*subscription) (more bool)) {
	if set == nil {
		return
	}
	var named *subscription
	toMatch := set.all
	if index := set.index; index != nil {
		i, found := slices.BinarySearchFunc(index.named, topic, func(s *subscription, topic string) int { return strings.Compare(s.To, topic) })
		if found {
			named = index.named[i]
		}
		toMatch = index.patterns
	}
	for _, s := range toMatch {
		if named != nil && named.route.id < s.route.id {
			if !yield(named) {
				return
			}
			named = nil
		}
		if s.isPrivate() && s.route.Filter().Match(topic) && !yield(s) {
			return
		}
	}
	if named != nil {
		yield(named)
	}
}

// A match is what the subscriptions that take one message ask for together. The client gets the message once for all of them.
type match struct {
	found             bool
	queued            bool // The session's queue stores the topic's persistent messages. NoLocal does not affect that.
	qos               uint8
	retainAsPublished bool
	identifiers       []uint32
}

// add includes a subscription that matches the topic. own says that the client has published the message itself.
func (m *match) add(s *subscription, own bool) {
	m.queued = m.queued || s.hasDurableRoute()
	if s.leavesOut(own) {
		return
	}
	if m.found {
		m.identifiers = append(slices.Clip(m.identifiers), s.identifiers()...)
	} else {
		m.identifiers = s.identifiers()
	}
	m.found = true
	m.qos = max(m.qos, s.QoS)
	m.retainAsPublished = m.retainAsPublished || s.RetainAsPublished
}

// match returns the match of all the private subscriptions that take a message.
func (set *subscriptionSet) match(topic string, own bool) (m match) {
	set.matching(topic, func(s *subscription) bool {
		m.add(s, own)
		return true
	})
	return m
}

// matchBy is match for a message that has come by the route of s. It comes by the route of each subscription that
// takes it, so the match is found only for the oldest of those. A new subscription does not change which that is.
func (set *subscriptionSet) matchBy(s *subscription, topic []byte, own bool) (m match) {
	if !s.isPrivate() || !set.mayOverlap() {
		m.add(s, own)
		return m
	}
	set.matching(string(topic), func(other *subscription) bool {
		olderTakesIt := !m.found && other != s && !other.leavesOut(own)
		if !olderTakesIt {
			m.add(other, own)
		}
		return !olderTakesIt
	})
	return m
}
