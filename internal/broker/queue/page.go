package queue

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/storepb"
)

// A page ends at either of these limits, because to read or change one message is to read or write them all.
const (
	maxPageEntries = 64
	maxPageBytes   = 32 << 10
)

const (
	// envelopeOverhead is about how much larger a stored envelope is than its content.
	envelopeOverhead = 64
	// maxRereadBytes bounds what one turn reads to compact pages whose messages have mostly gone. After a
	// restart that may be true of a whole backlog. The other pages keep their space until they next change.
	maxRereadBytes = 4 << 20
)

// A page is the messages that one queue got in one turn. A store's cost depends on the number
// of keys, and these messages will mostly be consumed together. So they share two records: one with
// their envelopes, and one with their entries, which is rewritten whenever an entry changes.
type page struct {
	number        uint64 // its key in the store; none of its entries has a lower number
	last          *entry // the head of a list linked by prevOnPage; removed entries stay in it until the commit
	envelopeBytes uint32 // the estimated size of its record of envelopes, or 0 if it has none
	count         uint8  // of its entries
	stored        bool   // it has been committed, so it takes no more messages
	changed       bool   // it is in turn.changedPages
}

func (p *page) push(m *entry) {
	m.page = p
	m.prevOnPage = p.last
	p.last = m
	p.count++
}

// prune takes the removed entries off the page. It returns the others in order, in the memory of buffer, which must be empty.
func (p *page) prune(buffer []*entry) []*entry {
	all := buffer
	for m := p.last; m != nil; m = m.prevOnPage {
		all = append(all, m)
	}
	slices.Reverse(all)
	p.last = nil
	p.count = 0
	remaining := all[:0]
	for _, m := range all {
		m.prevOnPage = nil
		if !m.removed() {
			p.push(m)
			remaining = append(remaining, m)
		}
	}
	return remaining
}

// bytesOnPage returns about how many bytes m takes in its page's record of envelopes.
func (m *entry) bytesOnPage() uint32 {
	if m.body != nil {
		return 0
	}
	return m.size + envelopeOverhead
}

// addToPage puts a new message on q's last page, or on a new page if that one is committed or full.
func (q *queue) addToPage(m *entry) {
	p := q.lastPage
	if p == nil || p.stored || p.count == maxPageEntries || p.envelopeBytes+m.bytesOnPage() > maxPageBytes {
		p = &page{number: m.number}
		q.lastPage = p
	}
	p.push(m)
	p.envelopeBytes += m.bytesOnPage()
}

// markChanged makes the commit write m's page. It is written once, however often it changes in the turn.
func (e *Engine) markChanged(m *entry) {
	if !m.transient {
		e.turn.sync = true
	}
	p := m.page
	if !p.changed {
		p.changed = true
		e.turn.work += int(p.count) / 16 // The commit encodes all its entries.
		e.turn.changedPages = append(e.turn.changedPages, p)
	}
}

// writePage adds the writes for a page that has changed to the turn's commit.
func (e *Engine) writePage(p *page) {
	var buffer [maxPageEntries]*entry
	entries := p.prune(buffer[:0])
	var liveBytes uint32
	for _, m := range entries {
		liveBytes += m.bytesOnPage()
	}
	switch {
	case liveBytes == 0:
		if p.stored && p.envelopeBytes > 0 {
			deletion := Write{Key: numberKey(messagePrefix, p.number), Delete: true, Frees: int(p.envelopeBytes)}
			e.turn.envelopeWrites = append(e.turn.envelopeWrites, deletion)
		}
		p.envelopeBytes = 0
	case !p.stored:
		e.writeEnvelopes(p, entries, liveBytes)
	case liveBytes < p.envelopeBytes/4 && e.turn.rereadBytes < maxRereadBytes:
		// Compact the page, so that a few remaining messages do not hold on to the space of the others.
		e.turn.rereadBytes += int(p.envelopeBytes)
		e.writeEnvelopes(p, entries, liveBytes)
	}
	if len(entries) > 0 {
		e.writeEntries(p, entries)
	} else if p.stored {
		e.deleteRecord(numberKey(entryPrefix, p.number))
	}
	p.stored = true
	p.changed = false
}

// writeEnvelopes writes a page's record of envelopes. For each message without a shared body, the record has
// the offset of its number from the page's as a varint, then the envelope's length as a varint, then the envelope.
func (e *Engine) writeEnvelopes(p *page, entries []*entry, liveBytes uint32) {
	envelopes := make([][]byte, len(entries), maxPageEntries)
	size := 0
	for i, m := range entries {
		if m.body == nil {
			envelopes[i] = e.readEnvelope(m)
			size += protowire.SizeVarint(m.number-p.number) + protowire.SizeBytes(len(envelopes[i]))
		}
	}
	w := Write{Key: numberKey(messagePrefix, p.number), Value: make([]byte, 0, size)}
	for i, m := range entries {
		if m.body == nil {
			w.Value = protowire.AppendVarint(w.Value, m.number-p.number)
			w.Value = protowire.AppendBytes(w.Value, envelopes[i])
		}
	}
	if p.stored {
		w.Frees = int(p.envelopeBytes)
	}
	e.turn.envelopeWrites = append(e.turn.envelopeWrites, w)
	p.envelopeBytes = liveBytes
}

// cachePage reads a page's envelopes from the store into the cache. It stops at any damage.
func (e *Engine) cachePage(p *page) {
	record, err := e.store.Get(numberKey(messagePrefix, p.number))
	e.failTurn(err)
	e.turn.work += 1 + int(p.count)/8
	for len(record) > 0 {
		offset, offsetSize := protowire.ConsumeVarint(record)
		if offsetSize < 0 {
			return
		}
		envelope, envelopeSize := protowire.ConsumeBytes(record[offsetSize:])
		if envelopeSize < 0 {
			return
		}
		e.cache.put(p.number+offset, envelope)
		record = record[offsetSize+envelopeSize:]
	}
}

// A pageBuffer is reused to build each page's record of entries, so that none allocates.
type pageBuffer struct {
	record  storepb.Page
	entries [maxPageEntries]storepb.Entry
}

// writeEntries writes a page's record of entries.
func (e *Engine) writeEntries(p *page, entries []*entry) {
	record := &e.pageBuffer.record
	record.Queue = entries[0].queue.name
	record.Weight = p.envelopeBytes
	record.Entries = record.Entries[:0]
	for i, m := range entries {
		item := &e.pageBuffer.entries[i]
		*item = storepb.Entry{
			Offset:     m.number - p.number,
			Size:       m.size,
			Priority:   uint32(m.priority),
			Expires:    m.expires,
			Due:        m.due,
			Transient:  m.transient,
			Deliveries: m.deliveries,
			Missed:     m.missed,
			ChosenWait: m.chosenWait,
		}
		if m.member != nil {
			item.Group = m.member.group.key
		}
		if m.body != nil {
			item.Body = m.body.number
			item.Copies = m.body.copies
		}
		if holder := m.lease.holder; holder != nil {
			item.Holder = holder.client.name
			item.Subscription = holder.id
			item.Tag = m.lease.tag
			item.Exclusive = holder.exclusive
			item.PacketId = uint32(m.packetID)
			item.Stage = uint32(m.stage)
		}
		record.Entries = append(record.Entries, item)
	}
	e.putRecord(numberKey(entryPrefix, p.number), record)
}

// loadPage loads one record of entries, with the consumers that hold them. It adds the shared
// bodies that the entries refer to to bodies, by number.
func (e *Engine) loadPage(key, value []byte, bodies map[uint64]*sharedBody) error {
	var record storepb.Page
	err := proto.Unmarshal(value, &record)
	if err != nil || len(key) != numberSize || len(record.Entries) == 0 || len(record.Entries) > maxPageEntries {
		return errDamaged
	}
	p := &page{number: binary.BigEndian.Uint64(key), envelopeBytes: record.Weight, stored: true}
	for _, item := range record.Entries {
		heldButNotDelivered := item.Holder != "" && item.Deliveries == 0
		sharedByNone := item.Body != 0 && item.Copies == 0
		if item.Priority >= priorities || heldButNotDelivered || sharedByNone {
			return errDamaged
		}
		if item.Body != 0 && bodies[item.Body] == nil {
			bodies[item.Body] = &sharedBody{number: item.Body, copies: item.Copies}
		}
		m := &entry{
			number:    p.number + item.Offset,
			size:      item.Size,
			priority:  uint8(item.Priority),
			transient: item.Transient,
			deliveryState: newDeliveryState(deliveryState{
				expires: item.Expires, due: item.Due, deliveries: item.Deliveries, missed: item.Missed, chosenWait: item.ChosenWait,
				body: bodies[item.Body],
			}),
		}
		p.push(m)
		// A restart drops transient messages. A partition keeps them, because it changes its owner
		// without any restart, and its journal has lost no commit.
		if item.Transient && e.outbox == nil {
			e.markChanged(m) // It has no queue, so the commit takes it off the page.
			continue
		}
		q := e.findQueue(record.Queue)
		if q == nil {
			q = e.registerQueue(record.Queue, new(storepb.QueueRecord))
		}
		if item.Holder != "" {
			holder := e.ensureClient(item.Holder).ensureConsumer(item.Subscription, q)
			m.lease = lease{holder: holder, tag: item.Tag}
			m.packetID = uint16(item.PacketId)
			m.stage = uint8(item.Stage)
			e.setExclusive(holder, holder.exclusive || item.Exclusive)
		}
		e.joinGroup(q, m, item.Group) // Pages are loaded in the order of their numbers, which is that of arrival.
		e.registerEntry(q, m)
	}
	return nil
}
