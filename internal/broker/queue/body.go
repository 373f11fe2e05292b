package queue

import "fmt"

// minSaving is how many bytes sharing a body must save to be worth a record of its own.
const minSaving = 16 << 10

// A body is the stored envelope of a topic's message, which the copies in its durable
// subscriptions share. Without it, one publish would write the envelope once for each of
// them, and hold up every other call meanwhile. It is deleted with its last copy.
type body struct {
	number uint64 // its key in the store; 0 while no copy is kept
	copies uint32 // at first
	left   uint32 // the copies that are still kept
}

// bodyFor returns a body for so many copies of a message, or nil if each is to have its own envelope.
func (e *Engine) bodyFor(m *Message, copies int) *body {
	if copies < 2 || (copies-1)*len(m.encoded()) < minSaving {
		return nil
	}
	if e.outbox != nil && (e.outbox.MayShareBodies == nil || !e.outbox.MayShareBodies()) {
		return nil
	}
	return &body{copies: uint32(copies)}
}

// storeBody writes a body, unless an earlier copy has.
func (e *Engine) storeBody(m *entry, envelope []byte) {
	b := m.body
	if b.number != 0 {
		return
	}
	b.number = e.nextNumber()
	e.cache.put(b.number, envelope)
	e.turn.envelopes = append(e.turn.envelopes, Write{Key: numberKey(bodyPrefix, b.number), Value: envelope})
	e.turn.spent += m.work()
}

// dropBody deletes a body. Should a full queue drop the first copy at once, the next writes it anew.
func (e *Engine) dropBody(b *body, size uint32) {
	e.turn.envelopes = append(e.turn.envelopes, Write{Key: numberKey(bodyPrefix, b.number), Delete: true, Frees: int(size)})
	b.number = 0
}

func (e *Engine) readBody(m *entry) []byte {
	envelope, cached := e.cache.get(m.body.number)
	if cached {
		return envelope
	}
	envelope, err := e.store.Get(numberKey(bodyPrefix, m.body.number))
	e.fail(err)
	if envelope == nil {
		e.fail(errMissing(m))
		return nil
	}
	e.cache.put(m.body.number, envelope)
	return envelope
}

func errMissing(m *entry) error {
	return fmt.Errorf("message %d of %q is missing; restore the store from a back-up", m.number, m.queue.name)
}

// IsBody reports whether a key is that of a shared body. Format 1 of the store has none.
func IsBody(key []byte) bool { return len(key) > 0 && key[0] == bodyPrefix[0] }

// share returns the part of a message's size that counts against its subscription's owner.
func (b *body) share(size uint32) uint32 {
	if b == nil {
		return size
	}
	return size / b.copies
}
