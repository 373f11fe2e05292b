package queue

import (
	"cmp"
	"fmt"
	"time"

	"github.com/google/btree"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// topicsPerUnit is how many retained values can be matched against one wildcard for one unit of a turn's budget.
	topicsPerUnit = 8
	// tombstoneLifetime is how long a subscriber that has missed the clearing of a value can still learn of it.
	tombstoneLifetime = time.Hour
)

// A retainedValue is all that memory holds of a topic's retained value. The value is
// committed together with its message's copies, in the topic's own partition.
//
// A value that is cleared or expires leaves a tombstone. Only a query for what has changed sees that, as an empty message.
type retainedValue struct {
	topic   string
	version uint64   // from Engine.counter; also its envelope's number in the cache
	expires int64    // 0 if it never does
	account *account // of the token name that sent it; nil in a tombstone
	size    uint32   // of its content; 0 in a tombstone
}

func (v *retainedValue) isTombstone() bool { return v.size == 0 }

// retainedValues are those of one Engine.
type retainedValues struct {
	byTopic    *btree.BTreeG[*retainedValue]
	expiries   deadlines[*retainedValue]
	tombstones deadlines[*retainedValue]
	total      size // without the tombstones
}

func newRetainedValues() retainedValues {
	return retainedValues{byTopic: btree.NewG(treeDegree, func(a, b *retainedValue) bool { return a.topic < b.topic })}
}

// find returns a topic's value, or nil.
func (r *retainedValues) find(topic string) *retainedValue {
	v, _ := r.byTopic.Get(&retainedValue{topic: topic})
	return v
}

// withVersion returns m as it is to be stored and published: with a version if it is to be retained.
// The caller of Enqueue may still be reading m, so that is not changed.
func (e *Engine) withVersion(m *Message) *Message {
	if !m.Decoded.Retain {
		return m
	}
	envelope := &wire.Envelope{
		From: m.From, To: m.To, MessageId: m.MessageId, Time: m.Time, Expires: m.Expires, Content: m.Content, Version: e.nextNumber(),
	}
	return &Message{Envelope: envelope, Decoded: m.Decoded}
}

// checkRetained refuses those among the topics' messages that would take the retained values past a limit or
// a quota. All are from one sender. Whatever adds nothing is accepted, so a terminal can always replace its value.
func (e *Engine) checkRetained(messages []*Message) *wire.Failure {
	var total, own size // the growth
	var replaced map[string]bool
	sender := ""
	for _, m := range messages {
		if !m.Decoded.Retain || len(m.Decoded.Body) == 0 {
			continue
		}
		if failure := e.checkSpace(); failure != nil {
			return failure
		}
		if replaced == nil {
			replaced = make(map[string]bool)
		}
		sender = name.Base(m.From)
		total.add(+1, uint32(len(m.Content)))
		own.add(+1, uint32(len(m.Content)))
		if old := e.retained.find(m.To); old != nil && !old.isTombstone() && !replaced[m.To] {
			replaced[m.To] = true
			total.add(-1, old.size)
			if old.account.name == sender {
				own.add(-1, old.size)
			}
		}
	}
	if sender == "" {
		return nil
	}

	limits := e.settings
	held := e.retained.total.plus(size{messages: e.otherPartitions.Retained, bytes: e.otherPartitions.RetainedBytes})
	if held.growsPast(total, limits.MaxRetained, limits.MaxRetainedBytes) {
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"there are %d retained values of %d bytes, and there may be %d of %d; clear some, or raise queues.max-retained or queues.max-retained-bytes",
			held.messages, held.bytes, limits.MaxRetained, limits.MaxRetainedBytes)
	}
	usage := e.usage(sender)
	used := size{messages: usage.Retained, bytes: usage.RetainedBytes}
	if used.growsPast(own, limits.Quota.Retained, limits.Quota.RetainedBytes) {
		e.metrics.quotas.WithLabelValues("retained").Inc()
		return wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"%q has %d retained values of %d bytes, and its quota is %d of %d; clear some, or raise queues.quota.retained or queues.quota.retained-bytes",
			sender, used.messages, used.bytes, limits.Quota.Retained, limits.Quota.RetainedBytes)
	}
	return nil
}

// growsPast reports whether some growth adds to an amount that is then past its limit.
func (s size) growsPast(growth size, messages, bytes int64) bool {
	return growth.messages > 0 && s.messages+growth.messages > messages || growth.bytes > 0 && s.bytes+growth.bytes > bytes
}

// retain makes a message that withVersion has returned its topic's value, or clears that if the body is empty.
func (e *Engine) retain(m *Message) {
	e.turn.sync = e.turn.sync || !m.Decoded.Transient
	if len(m.Decoded.Body) == 0 {
		e.clearRetained(m.To, m.Version)
		return
	}
	if old := e.retained.find(m.To); old != nil {
		e.dropRetained(old)
	}
	record := &storepb.RetainedRecord{Version: m.Version, Size: uint32(len(m.Content)), Expires: m.Expires, Owner: name.Base(m.From)}
	e.putRecord([]byte(retainedPrefix+m.To), record)
	e.turn.envelopeWrites = append(e.turn.envelopeWrites, Write{Key: []byte(valuePrefix + m.To), Value: m.encoded()})
	e.cache.put(m.Version, m.encoded())
	e.turn.work += 1 + len(m.Content)/bytesPerUnit
	e.registerRetained(m.To, record)
}

// clearRetained replaces a topic's value, if it has one, with a tombstone of the given version.
func (e *Engine) clearRetained(topic string, version uint64) {
	old := e.retained.find(topic)
	if old == nil || old.isTombstone() {
		return
	}
	e.dropRetained(old)
	// Tombstones have a limit of their own, as high as that of the values, so that they never cause a refusal.
	room := e.settings.MaxRetained
	if e.outbox != nil {
		room /= int64(e.outbox.Partitions)
	}
	if oldest, found := e.retained.tombstones.first(); found && int64(e.retained.tombstones.count()) >= room {
		e.dropRetained(oldest.value)
	}
	record := &storepb.RetainedRecord{Version: version, Expires: e.now + tombstoneLifetime.Milliseconds()}
	e.putRecord([]byte(retainedPrefix+topic), record)
	e.registerRetained(topic, record)
}

// expireRetained ends a value whose time to live is over. Only those who have missed the value need its tombstone.
func (e *Engine) expireRetained(v *retainedValue) { e.clearRetained(v.topic, v.version) }

func (e *Engine) loadRetained(key, value []byte) error {
	var record storepb.RetainedRecord
	if err := proto.Unmarshal(value, &record); err != nil {
		return err
	}
	e.registerRetained(string(key), &record)
	return nil
}

// registerRetained puts a new or loaded value or tombstone into memory.
func (e *Engine) registerRetained(topic string, record *storepb.RetainedRecord) {
	v := &retainedValue{topic: topic, version: record.Version, expires: record.Expires, size: record.Size}
	e.retained.byTopic.ReplaceOrInsert(v)
	if v.isTombstone() {
		e.retained.tombstones.add(v.expires, v.version, v)
		return
	}
	v.account = e.ensureAccount(record.Owner)
	if v.expires != 0 {
		e.retained.expiries.add(v.expires, v.version, v)
	}
	e.countRetained(v, +1)
}

// dropRetained deletes a value or a tombstone from memory and from the store.
func (e *Engine) dropRetained(v *retainedValue) {
	e.turn.work++
	e.retained.byTopic.Delete(v)
	e.deleteRecord([]byte(retainedPrefix + v.topic))
	if v.isTombstone() {
		e.retained.tombstones.remove(v.expires, v.version)
		return
	}
	e.retained.expiries.remove(v.expires, v.version)
	e.countRetained(v, -1)
	e.turn.envelopeWrites = append(e.turn.envelopeWrites, Write{Key: []byte(valuePrefix + v.topic), Delete: true, Frees: int(v.size)})
}

func (e *Engine) countRetained(v *retainedValue, n int64) {
	e.retained.total.add(n, v.size)
	v.account.Retained += n
	v.account.RetainedBytes += n * int64(v.size)
	e.deleteIfUnused(v.account)
}

// A RetainedQuery asks for one page of the retained values in one partition, in the order of their topics.
type RetainedQuery struct {
	Client    string // on whose behalf
	Partition int
	// Topics is nil to ask for nothing but the version.
	Topics   *topic.Filter
	Selector *selector.Selector
	// After is the cursor of the page before, which is a topic.
	After string
	// Only the values with a version above Since count and, unless Until is 0, none above Until.
	// Unless Since is 0, a value that has been cleared is in the page as an empty message.
	Since, Until uint64
	// Clear clears the values as an empty message would, and only counts them.
	Clear bool
	// CopyTo, unless it is empty, is the queue of the Client's session. The values go there, except for those that are
	// AtMostOnce, and the page only counts them. They take the same way as their topics' messages, so none overtakes a later one.
	CopyTo string
	// MayFail has the query fail if the partition has no owner for long. Otherwise it waits for one.
	MayFail bool
	// Done also gets the highest version that the partition has given out so far.
	Done func(page *wire.QueuePage, version uint64, failure *wire.Failure)
}

// ReadRetained answers a RetainedQuery, with at most one turn's work. The page may be empty and still have a cursor.
func (e *Engine) ReadRetained(query RetainedQuery) {
	e.calls.submit(query.Client, inFlow, func() { e.answerRetained(&query) })
}

func (e *Engine) answerRetained(query *RetainedQuery) {
	page := new(wire.QueuePage)
	version := e.counter
	var toClear []string
	bytes := 0
	page.Cursor = e.walkRetained(query, func(v *retainedValue) bool {
		if query.Clear {
			e.turn.work++
			toClear = append(toClear, v.topic)
		} else if m := e.readRetained(v); e.hasEnded(v) || m.Matches(query.Selector) {
			m.Retained = true
			page.Messages = append(page.Messages, m.Envelope)
			bytes += proto.Size(m.Envelope) + itemOverhead
		}
		return bytes < maxBrowseBytes
	})
	var homes []int
	var failure *wire.Failure
	if query.CopyTo != "" {
		homes, failure = e.copyRetained(page, query.CopyTo)
	}
	if query.Clear {
		e.confirmOwnership()
	}
	for _, topic := range toClear {
		e.enqueueBestEffort(e.emptyValue(topic, e.nextNumber()))
		page.Count++
	}
	// A later owner is sure to give out higher versions only if this one has been stored.
	e.afterDelivery(func() { query.Done(page, max(min(version, e.storedCounter), 1), failure) }, homes...)
}

// copyRetained moves the values in a page to a session's queue. It returns that queue's partition, if that is another one.
func (e *Engine) copyRetained(page *wire.QueuePage, dest string) (homes []int, _ *wire.Failure) {
	values := page.Messages
	page.Messages = nil
	for _, envelope := range values {
		m, err := RestoreMessage(envelope)
		e.failTurn(err)
		if m.AtMostOnce() {
			continue
		}
		if failure := e.checkSpace(); failure != nil {
			return homes, failure
		}
		if e.isLocal(dest) {
			e.insertCopies(m, []string{dest})
		} else {
			e.forward(dest, &storepb.Parcel{Envelope: m.encoded(), Errand: storepb.Errand_ERRAND_COPY, Queues: []string{dest}})
			homes = []int{e.outbox.Of(dest)}
		}
		page.Count++
	}
	return homes, nil
}

// walkRetained visits the values that a query asks for, for one turn or until visit returns false.
// It returns the last topic that it has looked at, or nil at the end.
func (e *Engine) walkRetained(query *RetainedQuery, visit func(*retainedValue) bool) (cursor []byte) {
	if query.Topics == nil {
		return nil
	}
	limit := e.turn.work + e.queueBudget()
	until := cmp.Or(query.Until, e.counter)
	steps := 0
	for _, r := range query.Topics.Ranges() {
		e.retained.byTopic.AscendGreaterOrEqual(&retainedValue{topic: max(r.Start, query.After+"\x00")}, func(v *retainedValue) bool {
			if !r.Contains(v.topic) {
				return false
			}
			steps += max(query.Topics.Wildcards(), 1)
			e.turn.work += steps / topicsPerUnit
			steps %= topicsPerUnit
			wanted := query.Since < v.version && v.version <= until && (query.Since != 0 || !e.hasEnded(v)) && query.Topics.Match(v.topic)
			if (wanted && !visit(v) || e.turn.work >= limit) && !query.Topics.IsSingle() {
				cursor = []byte(v.topic)
			}
			return cursor == nil
		})
		if cursor != nil {
			break
		}
	}
	return cursor
}

// hasEnded reports whether v is a tombstone, or is about to become one.
func (e *Engine) hasEnded(v *retainedValue) bool {
	return v.isTombstone() || v.expires != 0 && v.expires <= e.now
}

// emptyValue returns the gateway's own message that clears a topic's value.
func (e *Engine) emptyValue(topic string, version uint64) *Message {
	content := codec.Encode(&wire.Content{Retain: true})
	m, _ := NewMessage(name.Gateway, topic, wire.MessageID(0, version), content, time.UnixMilli(e.now)) // It is valid.
	m.Version = version
	return m
}

// readRetained returns a value's message, decoded.
func (e *Engine) readRetained(v *retainedValue) *Message {
	e.turn.work += 1 + int(v.size)/bytesPerUnit
	if e.hasEnded(v) {
		return e.emptyValue(v.topic, v.version)
	}
	encoded, cached := e.cache.get(v.version)
	if !cached {
		var err error
		encoded, err = e.store.Get([]byte(valuePrefix + v.topic))
		e.failTurn(err)
	}
	if encoded == nil {
		e.failTurn(fmt.Errorf("the retained value of %q is missing; restore the store from a back-up", v.topic))
	}
	return e.decode(encoded)
}
