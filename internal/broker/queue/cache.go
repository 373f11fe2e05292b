package queue

// cacheBytes is the size of one of the cache's two generations.
const cacheBytes = 1 << 20

// A cache holds the envelopes that were last written or read, by number, so that a
// consumer who keeps up costs no read, and one with a backlog a read for each page.
// It forgets only between turns, so it has all that the store does not have yet.
type cache struct {
	young, old   map[uint64][]byte
	bytes, limit int // of young
}

func newCache(limit int) cache {
	return cache{young: make(map[uint64][]byte), old: make(map[uint64][]byte), limit: limit}
}

func (c *cache) put(number uint64, envelope []byte) {
	c.young[number] = envelope
	c.bytes += len(envelope) + 64
}

func (c *cache) get(number uint64) ([]byte, bool) {
	envelope, ok := c.young[number]
	if !ok {
		envelope, ok = c.old[number]
	}
	return envelope, ok
}

// age drops the old generation once the young one is full, and both after an outsize turn.
func (c *cache) age() {
	switch {
	case c.bytes > 4*c.limit:
		*c = newCache(c.limit)
	case c.bytes > c.limit:
		clear(c.old)
		c.young, c.old, c.bytes = c.old, c.young, 0
	}
}

// read returns an entry's encoded wire.Envelope.
func (e *Engine) read(m *entry) []byte {
	if m.body != nil {
		return e.readBody(m)
	}
	envelope, ok := e.cache.get(m.number)
	if ok {
		return envelope
	}
	e.readEnvelopes(m.page)
	envelope, ok = e.cache.get(m.number)
	if !ok {
		e.fail(errMissing(m))
	}
	return envelope
}
