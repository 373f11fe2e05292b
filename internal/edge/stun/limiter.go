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
	interval time.Duration // between requests, at the steady rate
	seed     maphash.Seed

	mu    sync.Mutex
	epoch time.Time
	// Each request adds one interval to its bucket's time, which counts from epoch. A request
	// is refused if that time would be more than a second ahead of the clock.
	busyUntil [buckets]time.Duration
}

// NewLimiter allows each source perSecond requests a second, and as many at once.
func NewLimiter(now time.Time, perSecond int) *Limiter {
	return &Limiter{interval: time.Second / time.Duration(perSecond), seed: maphash.MakeSeed(), epoch: now}
}

// Allow counts a request, unless it is over the limit. An IPv6 source is a whole /64.
func (l *Limiter) Allow(now time.Time, source netip.Addr) bool {
	key := source.As16()
	if source.Is6() {
		clear(key[8:])
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	bucket := &l.busyUntil[maphash.Comparable(l.seed, key)%buckets]
	t := now.Sub(l.epoch)
	busyUntil := max(*bucket, t) + l.interval
	if busyUntil > t+time.Second {
		return false
	}
	*bucket = busyUntil
	return true
}
