package queue

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/queue/record"
)

// A page ends at either limit, since to read or change one message is to read or write them all.
const (
	pageEntries = 64
	pageWeight  = 32 << 10
)

// maxReread bounds what one turn reads to rewrite pages that are mostly gone, as a start may
// find a whole backlog to be. The others keep their space until they next change.
const maxReread = 4 << 20

// A page is the messages that one queue got in one turn. The store's cost is by the
// key, and they will mostly be consumed together, so they share two records: their
// envelopes, and their entries, which are rewritten as they change.
type page struct {
	number  uint64   // its key in the store; no entry's is lower
	entries []*entry // those that are gone leave at the commit
	weight  uint32   // of all the messages in its record of envelopes; 0 if it has no such record
	stored  bool
	changed bool
}

// weight is about how many bytes m takes in its page's record of envelopes.
func (m *entry) weight() uint32 {
	if m.body != nil {
		return 0
	}
	return m.size + 64
}

// bind puts a new message on a page of q.
func (q *queue) bind(m *entry) {
	p := q.page
	if p == nil || p.stored || len(p.entries) == pageEntries || p.weight+m.weight() > pageWeight {
		p = &page{number: m.number}
		q.page = p
	}
	m.page, p.entries, p.weight = p, append(p.entries, m), p.weight+m.weight()
}

// change notes that m's page is to be written, once however often it changes in this turn.
func (e *Engine) change(m *entry) {
	e.turn.sync = e.turn.sync || !m.transient
	if p := m.page; !p.changed {
		p.changed = true
		e.turn.spent += len(p.entries) / 16 // The commit encodes all its entries.
		e.turn.changed = append(e.turn.changed, p)
	}
}

func (e *Engine) writePage(p *page) {
	p.entries = slices.DeleteFunc(p.entries, func(m *entry) bool { return m.queue == nil })
	var weight uint32
	for _, m := range p.entries {
		weight += m.weight()
	}
	switch {
	case weight == 0 && p.stored && p.weight > 0:
		e.turn.envelopes = append(e.turn.envelopes, Write{Key: numberKey(messagePrefix, p.number), Delete: true, Frees: int(p.weight)})
		p.weight = 0
	case weight == 0:
		p.weight = 0
	case !p.stored:
		e.writeEnvelopes(p, weight)
	case weight < p.weight/4 && e.turn.reread < maxReread: // A straggler must not pin the space of the others.
		e.turn.reread += int(p.weight)
		e.writeEnvelopes(p, weight)
	}
	if len(p.entries) > 0 {
		e.writeEntries(p)
	} else if p.stored {
		e.drop(numberKey(entryPrefix, p.number))
	}
	p.stored, p.changed = true, false
}

func (e *Engine) writeEnvelopes(p *page, weight uint32) {
	envelopes, size := make([][]byte, len(p.entries), pageEntries), 0
	for i, m := range p.entries {
		if m.body == nil {
			envelopes[i] = e.read(m)
			size += protowire.SizeVarint(m.number-p.number) + protowire.SizeBytes(len(envelopes[i]))
		}
	}
	w := Write{Key: numberKey(messagePrefix, p.number), Value: make([]byte, 0, size)}
	for i, m := range p.entries {
		if m.body == nil {
			w.Value = protowire.AppendBytes(protowire.AppendVarint(w.Value, m.number-p.number), envelopes[i])
		}
	}
	if p.stored {
		w.Frees, p.entries = int(p.weight), slices.Clone(p.entries)
	}
	e.turn.envelopes, p.weight = append(e.turn.envelopes, w), weight
}

// readEnvelopes puts a page's messages into the cache, up to any damage.
func (e *Engine) readEnvelopes(p *page) {
	b, err := e.store.Get(numberKey(messagePrefix, p.number))
	e.fail(err)
	e.turn.spent += 1 + len(p.entries)/8
	for len(b) > 0 {
		offset, n := protowire.ConsumeVarint(b)
		envelope, size := protowire.ConsumeBytes(b[max(n, 0):])
		if n < 0 || size < 0 {
			return
		}
		e.cache.put(p.number+offset, envelope)
		b = b[n+size:]
	}
}

// A draft is the room in which each page's record is put together in turn.
type draft struct {
	page    record.Page
	entries [pageEntries]record.Entry
}

func (e *Engine) writeEntries(p *page) {
	r := &e.draft.page
	r.Queue, r.Weight, r.Entries = p.entries[0].queue.name, p.weight, r.Entries[:0]
	for i, m := range p.entries {
		item := &e.draft.entries[i]
		*item = record.Entry{
			Offset: m.number - p.number, Size: m.size, Priority: uint32(m.priority), Expires: m.expires, Due: m.due,
			Transient: m.transient, Deliveries: m.deliveries, Missed: m.missed,
		}
		if b := m.body; b != nil {
			item.Body, item.Copies = b.number, b.copies
		}
		if l := m.lease; l != nil {
			item.Holder, item.Subscription, item.Tag = l.holder.client.name, l.holder.id, l.tag
		}
		r.Entries = append(r.Entries, item)
	}
	e.put(numberKey(entryPrefix, p.number), r)
}

// loadPage adds the shared bodies that it meets to bodies, by number.
func (e *Engine) loadPage(key, value []byte, bodies map[uint64]*body) error {
	var r record.Page
	if err := proto.Unmarshal(value, &r); err != nil || len(key) != 8 || len(r.Entries) == 0 || len(r.Entries) > pageEntries {
		return errDamaged
	}
	p := &page{number: binary.BigEndian.Uint64(key), entries: make([]*entry, len(r.Entries)), weight: r.Weight, stored: true}
	for i, item := range r.Entries {
		if item.Priority >= priorities || item.Holder != "" && item.Deliveries == 0 || item.Body != 0 && item.Copies == 0 {
			return errDamaged
		}
		if item.Body != 0 && bodies[item.Body] == nil {
			bodies[item.Body] = &body{number: item.Body, copies: item.Copies}
		}
		m := &entry{
			page: p, number: p.number + item.Offset, size: item.Size, priority: uint8(item.Priority),
			course: newCourse(course{item.Expires, item.Due, item.Deliveries, item.Missed, bodies[item.Body]}),
		}
		// A partition changes hands without any restart, and its log has lost no commit.
		if p.entries[i], m.transient = m, item.Transient; item.Transient && e.outbox == nil {
			e.change(m) // without a queue, so it is dropped
			continue
		}
		q := e.find(r.Queue)
		if q == nil {
			q = e.admit(r.Queue, new(record.QueueRecord))
		}
		if item.Holder != "" {
			m.lease = &lease{e.client(item.Holder).consumer(item.Subscription, q), item.Tag}
		}
		e.enter(q, m)
	}
	return nil
}
