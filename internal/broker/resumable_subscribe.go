package broker

import (
	"cmp"
	"slices"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// These are limits for one ResumableSession. Each of its messages may have to be matched against all its patterns.
const (
	maxSessionSubscriptions = wire.MaxTopics
	maxSessionPatterns      = 256
	maxSessionShares        = 128
)

// A RetainedPolicy says when a subscription starts with the retained values of its topics. A shared one never does.
type RetainedPolicy uint8

// The policies for retained values.
const (
	RetainedAlways RetainedPolicy = iota
	RetainedIfNew                 // not if it replaces a subscription
	RetainedNever
)

// A SubscribeRequest asks for one subscription.
type SubscribeRequest struct {
	Subscription
	Retained RetainedPolicy
}

// Subscribe adds subscriptions, each in the place of any with the same topics and group. It calls done with the
// failure, or nil, for each of them, once all gateways route to them and the queues store their messages.
func (r *ResumableSession) Subscribe(requests []SubscribeRequest, done func([]*wire.Failure)) {
	r.flushNotifications()
	r.beginChange()
	failures := make([]*wire.Failure, len(requests))
	before := r.subscriptions.Load().list()
	after := slices.Clone(before)
	var added, wantRetained []*subscription
	lowered := false // A subscription goes down to QoS 0.
	for i, request := range requests {
		place := indexOfSubscription(after, request.Subscription)
		s, failure := r.newSubscription(request.Subscription, after, place)
		failures[i] = failure
		if failure != nil {
			continue
		}
		if place >= 0 {
			lowered = lowered || after[place].hasDurableRoute() && !s.hasDurableRoute()
			after[place] = s
		} else {
			after = append(after, s)
		}
		added = append(added, s)
		if s.isPrivate() && (request.Retained == RetainedAlways || request.Retained == RetainedIfNew && place < 0) {
			wantRetained = append(wantRetained, s)
		}
	}
	r.client.AwaitCluster()
	if lowered {
		r.beforeQueueStops()
	}

	finish := func(kept []*subscription) {
		r.setSubscriptions(kept, slices.Concat(before, added))
		done(failures)
		r.finishChange()
	}
	r.storeSubscriptions(added, func(failure *wire.Failure) {
		if failure == nil {
			if slices.ContainsFunc(added, (*subscription).hasDurableRoute) {
				r.afterQueueStarts()
			}
			r.startRetained(wantRetained, func() { finish(after) })
			return
		}
		for i := range failures {
			failures[i] = cmp.Or(failures[i], failure)
		}
		finish(slices.Clone(before))
	})
}

func indexOfSubscription(list []*subscription, sub Subscription) int {
	return slices.IndexFunc(list, func(s *subscription) bool { return s.To == sub.To && s.Group == sub.Group })
}

// newSubscription checks a subscription that is to be added to a list, or to replace the one at a place in it unless that is -1.
func (r *ResumableSession) newSubscription(sub Subscription, list []*subscription, place int) (*subscription, *wire.Failure) {
	s := &subscription{Subscription: sub, identifier: [1]uint32{sub.Identifier}}
	var failure *wire.Failure
	switch {
	case place < 0:
		failure = checkRoomFor(s, list)
	case !list[place].route.durable || s.hasDurableRoute(): // The route brings all that s needs, and keeping it leaves no gap.
		s.route = list[place].route
		return s, nil
	}
	if failure == nil {
		s.route, failure = r.newRoute(s)
	}
	return s, failure
}

func checkRoomFor(s *subscription, list []*subscription) *wire.Failure {
	var patterns, shares int
	for _, other := range append(slices.Clip(list), s) {
		if other.Group != "" {
			shares++
		} else if name.IsPattern(other.To) {
			patterns++
		}
	}
	if len(list) >= maxSessionSubscriptions || patterns > maxSessionPatterns || shares > maxSessionShares {
		return wire.Fail(wire.Code_CODE_TOO_LARGE,
			"a session has at most %d subscriptions, of which %d have wildcards and %d are shared; unsubscribe from some, or use a wider filter",
			maxSessionSubscriptions, maxSessionPatterns, maxSessionShares)
	}
	return nil
}

// storeSubscriptions gives the queues some new subscriptions, if the session is stored or one of them needs that.
func (r *ResumableSession) storeSubscriptions(added []*subscription, done Done) {
	needsQueue := func(s *subscription) bool { return !s.isPrivate() || s.QoS > 0 }
	switch {
	case len(added) == 0, r.deliveries == nil && !slices.ContainsFunc(added, needsQueue):
		done(nil)
	case r.deliveries == nil:
		r.changeSubscriptions(r.newSessionChange(storepb.SessionChange_KIND_CREATE), added, done)
	default:
		r.changeSubscriptions(&storepb.SessionChange{Kind: storepb.SessionChange_KIND_SUBSCRIBE}, added, done)
	}
}

func (r *ResumableSession) changeSubscriptions(change *storepb.SessionChange, subs []*subscription, done Done) {
	for _, s := range subs {
		change.Subscriptions = append(change.Subscriptions, s.stored())
	}
	r.change(change, func(answer *storepb.SessionAnswer, failure *wire.Failure) {
		if r.deliveries == nil && answer.GetStored() {
			r.startDeliveries()
		}
		done(failure)
	})
}

// setSubscriptions makes kept the session's subscriptions. It closes the routes of those among the others that no longer have a use.
func (r *ResumableSession) setSubscriptions(kept, others []*subscription) {
	set := newSubscriptionSet(kept)
	for _, s := range others {
		if set.byRoute(s.route.id) == nil {
			r.client.removeSubscriber(s.route.subscriber)
		}
	}
	r.subscriptions.Store(set)
	r.updateConsumers()
}

// restore gives the session the subscriptions that the queues have stored for it, or reports that some are no longer allowed.
func (r *ResumableSession) restore(stored []*storepb.SessionSubscription) (allowed bool) {
	var list []*subscription
	for _, sub := range stored {
		s, failure := r.newSubscription(restoreSubscription(sub), nil, -1)
		if failure != nil {
			r.setSubscriptions(nil, list)
			return false
		}
		list = append(list, s)
	}
	if len(list) > 0 {
		r.client.AwaitCluster()
		r.setSubscriptions(list, nil)
	}
	return true
}

// Unsubscribe removes the subscriptions with the same topics and groups as the given ones. Once that
// is stored it calls done, and says for each whether the session had it.
func (r *ResumableSession) Unsubscribe(subs []Subscription, done func(existed []bool)) {
	r.flushNotifications()
	existed := make([]bool, len(subs))
	kept := slices.Clone(r.subscriptions.Load().list())
	var removed []*subscription
	for i, sub := range subs {
		if place := indexOfSubscription(kept, sub); place >= 0 {
			existed[i] = true
			removed = append(removed, kept[place])
			kept = slices.Delete(kept, place, place+1)
		}
	}
	r.setSubscriptions(kept, removed)
	if r.deliveries == nil || len(removed) == 0 {
		done(existed)
		return
	}
	r.beginChange()
	r.changeSubscriptions(&storepb.SessionChange{Kind: storepb.SessionChange_KIND_UNSUBSCRIBE}, removed, func(failure *wire.Failure) {
		if failure != nil {
			r.handler.Failed(failure)
			return
		}
		done(existed)
		r.finishChange()
	})
}
