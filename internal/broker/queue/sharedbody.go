package queue

// minSharedSaving is how many bytes sharing a body must save to be worth a record of its own.
const minSharedSaving = 16 << 10

// A sharedBody is the stored envelope of a topic's message, to which the copies in the topic's durable
// subscriptions all refer. Without it, one publish would write the envelope once for each
// subscription, and hold up every other call meanwhile. It is deleted with its last copy.
type sharedBody struct {
	number uint64 // its key in the store, or 0 while it is not stored
	copies uint32 // how many were made
	refs   uint32 // how many are still in a queue
}

// shareBody gives the copies of a message one body, unless each is to have its own envelope.
func (e *Engine) shareBody(m *Message, copies []placement) {
	if len(copies) < 2 || (len(copies)-1)*len(m.encoded()) < minSharedSaving {
		return
	}
	if e.outbox != nil && (e.outbox.MayShareBodies == nil || !e.outbox.MayShareBodies()) {
		return
	}
	body := &sharedBody{copies: uint32(len(copies))}
	for i := range copies {
		copies[i].body = body
	}
}

// writeSharedBody writes the body of m, unless an earlier copy has done so.
func (e *Engine) writeSharedBody(m *entry, envelope []byte) {
	b := m.body
	if b.number != 0 {
		return
	}
	b.number = e.nextNumber()
	e.cache.put(b.number, envelope)
	e.turn.envelopeWrites = append(e.turn.envelopeWrites, Write{Key: numberKey(bodyPrefix, b.number), Value: envelope})
	e.turn.work += m.cost()
}

// deleteSharedBody deletes a body that no copy refers to. If a full queue drops the first copy
// as soon as it is added, the next copy writes the body again under a new number.
func (e *Engine) deleteSharedBody(b *sharedBody, size uint32) {
	deletion := Write{Key: numberKey(bodyPrefix, b.number), Delete: true, Frees: int(size)}
	e.turn.envelopeWrites = append(e.turn.envelopeWrites, deletion)
	b.number = 0
}

// cacheSharedBody reads a body from the store into the cache, if the store has it.
func (e *Engine) cacheSharedBody(b *sharedBody) {
	envelope, err := e.store.Get(numberKey(bodyPrefix, b.number))
	e.failTurn(err)
	if envelope != nil {
		e.cache.put(b.number, envelope)
	}
}

// chargePerCopy returns the part of a message's size that counts against the quota of one copy's owner.
// b is nil for a message that shares nothing.
func (b *sharedBody) chargePerCopy(size uint32) uint32 {
	if b == nil {
		return size
	}
	return size / b.copies
}
