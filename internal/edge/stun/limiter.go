package stun

import (
	"hash/maphash"
	"net/netip"
	"sync"
	"time"
)

const buckets = 1 << 15

// A Limiter bounds the rate of each source, in fixed memory however many
// sources are forged. Sources whose hashes collide share an allowance; the hash
// is secret, so nobody can choose with whom.
type Limiter struct {
	gap  time.Duration // between requests, at the steady rate
	seed maphash.Seed

	mu    sync.Mutex
	epoch time.Time
	paid  [buckets]time.Duration // since epoch: when each bucket's requests so far are paid for
}

// NewLimiter allows each source perSecond requests a second, and as many at once.
func NewLimiter(now time.Time, perSecond int) *Limiter {
	return &Limiter{gap: time.Second / time.Duration(perSecond), seed: maphash.MakeSeed(), epoch: now}
}

// Allow counts a request, unless it is over the limit. An IPv6 source is a whole /64.
func (l *Limiter) Allow(now time.Time, source netip.Addr) bool {
	key := source.As16()
	if source.Is6() {
		clear(key[8:])
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	bucket, t := &l.paid[maphash.Comparable(l.seed, key)%buckets], now.Sub(l.epoch)
	paid := max(*bucket, t) + l.gap
	if paid > t+time.Second {
		return false
	}
	*bucket = paid
	return true
}
