package rig

import "testing"

// Line is another name for Proxy.
type Line = Proxy

// NewLine is another name for NewProxy.
func NewLine(t testing.TB, target string) *Proxy { return NewProxy(t, target) }

// NewSpoiler is another name for NewSubscriptionBreaker.
func NewSpoiler(t testing.TB, gateway string) *SubscriptionBreaker {
	return NewSubscriptionBreaker(t, gateway)
}

// Patience is another name for Timeout.
const Patience = Timeout
