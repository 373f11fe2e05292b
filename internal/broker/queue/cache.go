package queue

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	// cacheBytes is the size of each of the cache's two generations.
	cacheBytes = 1 << 20
	// cacheOverhead is about how much memory an envelope takes in the cache beside its own bytes.
	cacheOverhead = 64
)

// A cache holds the envelopes that were last written or read, by number. So a consumer that keeps
// up costs no read of the store, and a consumer with a backlog costs one read for each page.
// The cache evicts only between turns, so it has every envelope that is not committed yet.
type cache struct {
	young, old   map[uint64][]byte
	bytes, limit int // of young
}

func newCache(limit int) cache {
	return cache{young: make(map[uint64][]byte), old: make(map[uint64][]byte), limit: limit}
}

func (c *cache) put(number uint64, envelope []byte) {
	c.young[number] = envelope
	c.bytes += len(envelope) + cacheOverhead
}

func (c *cache) get(number uint64) ([]byte, bool) {
	envelope, ok := c.young[number]
	if !ok {
		envelope, ok = c.old[number]
	}
	return envelope, ok
}

// evict drops the old generation once the young one is full. After an unusually large turn it drops both.
func (c *cache) evict() {
	switch {
	case c.bytes > 4*c.limit:
		*c = newCache(c.limit)
	case c.bytes > c.limit:
		clear(c.old)
		c.young, c.old = c.old, c.young
		c.bytes = 0
	}
}

// readEnvelope returns an entry's encoded wire.Envelope, from the cache or else from the store.
func (e *Engine) readEnvelope(m *entry) []byte {
	number := m.number
	if m.body != nil {
		number = m.body.number
	}
	if envelope, ok := e.cache.get(number); ok {
		return envelope
	}
	if m.body != nil {
		e.cacheSharedBody(m.body)
	} else {
		e.cachePage(m.page)
	}
	envelope, ok := e.cache.get(number)
	if !ok {
		e.failTurn(fmt.Errorf("message %d of %q is missing; restore the store from a back-up", m.number, m.queue.name))
	}
	return envelope
}

// readMessage returns an entry's message, decoded.
func (e *Engine) readMessage(m *entry) *Message {
	message := e.decode(e.readEnvelope(m))
	message.Deliveries = m.deliveries
	return message
}

// decode returns the message of an envelope from the store.
func (e *Engine) decode(envelope []byte) *Message {
	message := &Message{Envelope: new(wire.Envelope), Decoded: new(wire.Content)}
	e.failTurn(proto.Unmarshal(envelope, message.Envelope))
	e.failTurn(unmarshalContent(message.Content, message.Decoded))
	return message
}

// examine is readMessage that also charges the turn's budget.
func (e *Engine) examine(m *entry) *Message {
	e.turn.work += m.cost()
	return e.readMessage(m)
}
