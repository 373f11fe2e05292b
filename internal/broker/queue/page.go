package queue

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/storepb"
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
	number  uint64 // its key in the store; no entry's is lower
	last    *entry // the others follow from it by earlier; those that are gone leave at the commit
	weight  uint32 // of all the messages in its record of envelopes; 0 if it has no such record
	count   uint8  // of its entries
	stored  bool
	changed bool
}

func (p *page) push(m *entry) {
	m.page, m.earlier = p, p.last
	p.last = m
	p.count++
}

// prune takes the entries that are gone off the page, and appends the others to list, in order.
func (p *page) prune(list []*entry) []*entry {
	for m := p.last; m != nil; m = m.earlier {
		list = append(list, m)
	}
	slices.Reverse(list)
	p.last, p.count = nil, 0
	left := list[:0]
	for _, m := range list {
		m.earlier = nil
		if m.queue != nil {
			p.push(m)
			left = append(left, m)
		}
	}
	return left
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
	if p == nil || p.stored || p.count == pageEntries || p.weight+m.weight() > pageWeight {
		p = &page{number: m.number}
		q.page = p
	}
	p.push(m)
	p.weight += m.weight()
}

// change notes that m's page is to be written, once however often it changes in this turn.
func (e *Engine) change(m *entry) {
	e.turn.sync = e.turn.sync || !m.transient
	if p := m.page; !p.changed {
		p.changed = true
		e.turn.spent += int(p.count) / 16 // The commit encodes all its entries.
		e.turn.changed = append(e.turn.changed, p)
	}
}

func (e *Engine) writePage(p *page) {
	var room [pageEntries]*entry
	entries := p.prune(room[:0])
	var weight uint32
	for _, m := range entries {
		weight += m.weight()
	}
	switch {
	case weight == 0 && p.stored && p.weight > 0:
		e.turn.envelopes = append(e.turn.envelopes, Write{Key: numberKey(messagePrefix, p.number), Delete: true, Frees: int(p.weight)})
		p.weight = 0
	case weight == 0:
		p.weight = 0
	case !p.stored:
		e.writeEnvelopes(p, entries, weight)
	case weight < p.weight/4 && e.turn.reread < maxReread: // A straggler must not pin the space of the others.
		e.turn.reread += int(p.weight)
		e.writeEnvelopes(p, entries, weight)
	}
	if len(entries) > 0 {
		e.writeEntries(p, entries)
	} else if p.stored {
		e.drop(numberKey(entryPrefix, p.number))
	}
	p.stored, p.changed = true, false
}

func (e *Engine) writeEnvelopes(p *page, entries []*entry, weight uint32) {
	envelopes, size := make([][]byte, len(entries), pageEntries), 0
	for i, m := range entries {
		if m.body == nil {
			envelopes[i] = e.read(m)
			size += protowire.SizeVarint(m.number-p.number) + protowire.SizeBytes(len(envelopes[i]))
		}
	}
	w := Write{Key: numberKey(messagePrefix, p.number), Value: make([]byte, 0, size)}
	for i, m := range entries {
		if m.body == nil {
			w.Value = protowire.AppendBytes(protowire.AppendVarint(w.Value, m.number-p.number), envelopes[i])
		}
	}
	if p.stored {
		w.Frees = int(p.weight)
	}
	e.turn.envelopes, p.weight = append(e.turn.envelopes, w), weight
}

// readEnvelopes puts a page's messages into the cache, up to any damage.
func (e *Engine) readEnvelopes(p *page) {
	b, err := e.store.Get(numberKey(messagePrefix, p.number))
	e.fail(err)
	e.turn.spent += 1 + int(p.count)/8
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
	page    storepb.Page
	entries [pageEntries]storepb.Entry
}

func (e *Engine) writeEntries(p *page, entries []*entry) {
	r := &e.draft.page
	r.Queue, r.Weight, r.Entries = entries[0].queue.name, p.weight, r.Entries[:0]
	for i, m := range entries {
		item := &e.draft.entries[i]
		*item = storepb.Entry{
			Offset: m.number - p.number, Size: m.size, Priority: uint32(m.priority), Expires: m.expires, Due: m.due,
			Transient: m.transient, Deliveries: m.deliveries, Missed: m.missed,
		}
		if b := m.body; b != nil {
			item.Body, item.Copies = b.number, b.copies
		}
		if l := m.lease; l.holder != nil {
			item.Holder, item.Subscription, item.Tag = l.holder.client.name, l.holder.id, l.tag
		}
		r.Entries = append(r.Entries, item)
	}
	e.put(numberKey(entryPrefix, p.number), r)
}

// loadPage adds the shared bodies that it meets to bodies, by number.
func (e *Engine) loadPage(key, value []byte, bodies map[uint64]*body) error {
	var r storepb.Page
	if err := proto.Unmarshal(value, &r); err != nil || len(key) != 8 || len(r.Entries) == 0 || len(r.Entries) > pageEntries {
		return errDamaged
	}
	p := &page{number: binary.BigEndian.Uint64(key), weight: r.Weight, stored: true}
	for _, item := range r.Entries {
		if item.Priority >= priorities || item.Holder != "" && item.Deliveries == 0 || item.Body != 0 && item.Copies == 0 {
			return errDamaged
		}
		if item.Body != 0 && bodies[item.Body] == nil {
			bodies[item.Body] = &body{number: item.Body, copies: item.Copies}
		}
		m := &entry{
			number: p.number + item.Offset, size: item.Size, priority: uint8(item.Priority), transient: item.Transient,
			course: newCourse(course{expires: item.Expires, due: item.Due, deliveries: item.Deliveries, missed: item.Missed, body: bodies[item.Body]}),
		}
		p.push(m)
		// A partition changes hands without any restart, and its log has lost no commit.
		if item.Transient && e.outbox == nil {
			e.change(m) // without a queue, so it is dropped
			continue
		}
		q := e.find(r.Queue)
		if q == nil {
			q = e.admit(r.Queue, new(storepb.QueueRecord))
		}
		if item.Holder != "" {
			m.lease = lease{e.client(item.Holder).consumer(item.Subscription, q), item.Tag}
		}
		e.enter(q, m)
	}
	return nil
}
