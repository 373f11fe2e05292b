package broker

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// A subscriber that asks for retained values gets them from a retainedFeed, and then the live messages.
// Three rules keep it from ending on a stale value:
//
//  1. The feed starts once every gateway routes to the subscriber. It notes each partition's latest version
//     first, and reads no later value, because that one reaches the subscriber as a live message.
//  2. Live messages are held until the feed has finished. Those with a value no later than the noted
//     version are then left out, however late they come, because the feed has read that value or a newer one.
//  3. If a live message may have been lost, the feed reads the values that have changed since its last read.
//     That is so after a drop, and after a trunk or a partition's owner has changed.
//
// The feed reads one page at a time, and only while the subscriber has credit. So its memory is bounded.

// maxRereads limits the feeds that the Monitor starts in one round, since a change of owner makes all of them stale at once.
const maxRereads = 20_000

// A retainedFeed is guarded by its client's mu.
type retainedFeed struct {
	client     *Client
	subscriber *subscriber
	// reportAbsence has a read that finds no value deliver an empty message.
	reportAbsence bool
	// once has it make no read after the first, for a client whose protocol sends retained values only when it subscribes.
	once bool

	partitions   []int
	since, until []uint64 // versions, for each of the partitions

	reading  bool // Live messages are held.
	queries  int  // in flight
	position int  // in partitions
	after    string
	// withheld is the credit for persistent messages that the queues get once the first read is over.
	withheld uint64
	// answer, until it has been called, confirms the subscription.
	answer func()
}

func (c *Client) newFeed(s *subscriber, mode wire.Retained) *retainedFeed {
	partitions := c.broker.partitionsOf(s.Filter())
	return &retainedFeed{
		client: c, subscriber: s, reportAbsence: mode == wire.Retained_RETAINED_STATE, reading: true,
		partitions: partitions, since: make([]uint64, len(partitions)),
	}
}

// partitionsOf returns the partitions that have the topics of a filter, in order.
func (b *Broker) partitionsOf(filter *topic.Filter) (partitions []int) {
	if filter.Patterns() > 0 {
		for partition := range b.queues.Partitions() {
			partitions = append(partitions, partition)
		}
		return partitions
	}
	for _, name := range filter.Topics() {
		partitions = append(partitions, b.queues.PartitionOf(name))
	}
	slices.Sort(partitions)
	return slices.Compact(partitions)
}

// holdsBack reports whether a subscriber's live messages must wait. f may be nil.
func (f *retainedFeed) holdsBack() bool { return f != nil && f.reading }

// covers reports whether a live message holds a value that the feed's last read has superseded. f may be nil.
func (f *retainedFeed) covers(envelope *codec.Envelope) bool {
	if f == nil || f.reading || !isStoredCopy(envelope) {
		return false
	}
	var headers wire.Envelope
	i, found := slices.BinarySearch(f.partitions, f.client.broker.queues.PartitionOf(string(envelope.To)))
	return found && wire.Decode(envelope.Extra, &headers) == nil && headers.Version != 0 && headers.Version <= f.until[i]
}

// startBefore returns a function that takes a subscription's answer, and starts the first read. It passes the answer
// on to done once the versions are noted, so that every value which is sent after that arrives as a live message.
func (f *retainedFeed) startBefore(done func(*wire.Answer)) func(*wire.Answer) {
	return func(answer *wire.Answer) {
		if answer.Failure != nil || !f.start(func() { done(answer) }) {
			done(answer)
		}
	}
}

// start begins the first read, unless the subscriber has closed, and reports whether it has.
func (f *retainedFeed) start(answer func()) bool {
	f.client.mu.Lock()
	defer f.client.mu.Unlock()
	if f.subscriber.closed {
		return false
	}
	if !f.subscriber.durable && !f.once { // A durable subscription loses no message.
		f.client.broker.feeds.add(f)
	}
	f.answer = answer
	f.begin()
	return true
}

// begin starts a read.
func (f *retainedFeed) begin() {
	f.reading = true
	f.position = 0
	f.until = make([]uint64, len(f.partitions))
	for i, partition := range f.partitions {
		f.ask(queue.RetainedQuery{Partition: partition}, func(_ *wire.QueuePage, version uint64) { f.until[i] = version })
	}
}

// proceed asks for the next page, if a read is under way and can go on.
func (f *retainedFeed) proceed() {
	s := f.subscriber
	if !f.reading || f.until == nil || f.queries > 0 || f.answer != nil || s.closed || s.credit <= 0 {
		return
	}
	i := f.position
	query := queue.RetainedQuery{
		Partition: f.partitions[i], Topics: s.Filter(), Selector: s.selector, After: f.after, Since: f.since[i], Until: f.until[i],
	}
	if f.reportAbsence { // A value that has just been replaced must not pass for an absent one.
		query.Until = 0
	}
	f.ask(query, f.deliver)
}

// ask makes a query, calls use with its result under the client's mu, and then goes on with the read.
func (f *retainedFeed) ask(query queue.RetainedQuery, use func(page *wire.QueuePage, version uint64)) {
	c := f.client
	f.queries++
	c.addCalls(1, 0)
	query.Client = c.instanceKey
	query.Done = func(page *wire.QueuePage, version uint64, failure *wire.Failure) {
		defer c.endCall(callCost{total: 1})
		if failure != nil { // Only a partition's owner of an earlier release refuses.
			c.conn.Close(failure)
			return
		}
		c.mu.Lock()
		f.queries--
		if !f.subscriber.closed {
			use(page, version)
		}
		if answer := f.answer; answer != nil && f.queries == 0 {
			c.mu.Unlock()
			answer()
			c.mu.Lock()
			f.answer = nil
		}
		f.proceed()
		sent := c.releaseHeld(f.subscriber)
		f.dropIfDone()
		c.mu.Unlock()
		refundAll(sent)
		c.out.Flush()
	}
	c.broker.queues.ReadRetained(query)
}

// deliver gives the subscriber a page of values, and moves the feed past it.
func (f *retainedFeed) deliver(page *wire.QueuePage, version uint64) {
	c, s := f.client, f.subscriber
	if f.reportAbsence {
		f.until[0] = version
	}
	values := page.GetMessages()
	if f.reportAbsence && len(values) == 0 {
		absent := &wire.Envelope{To: s.Filter().Topics()[0], MessageId: wire.MessageID(0, version), Retained: true, Version: version}
		absent.Content = codec.Encode(&wire.Content{Retain: true})
		values = append(values, absent)
	}
	for _, value := range values {
		envelope := liveEnvelope(value)
		if !s.excludes(envelope.From) {
			s.address(&envelope)
			s.credit -= int32(wire.LiveCost(len(value.Content)))
			c.outbound().Notify(envelope, [][]byte{value.Content})
		}
	}
	f.after = string(page.GetCursor())
	if f.after == "" {
		f.position++
	}
	if f.position == len(f.partitions) {
		f.finish()
	}
}

func (f *retainedFeed) finish() {
	c := f.client
	f.reading = false
	if !f.reportAbsence { // That feed must find a value each time, to tell an unchanged one from a cleared one.
		f.since = f.until
	}
	if f.withheld > 0 {
		c.broker.queues.Credit(c.instanceKey, f.subscriber.id, f.withheld, func() {})
		f.withheld = 0
	}
}

// dropIfDone frees a feed that makes no further read, once no live message can be one that it covers. On a single gateway none
// comes late, since one goroutine sends both the values and the live messages. The caller holds the client's mu.
func (f *retainedFeed) dropIfDone() {
	s := f.subscriber
	if f.once && !f.reading && len(s.held) == 0 && s.feed() == f && f.client.broker.isSingle() {
		s.topics.feed = nil
	}
}

// withhold keeps credit for persistent messages back while the retained values are being read, and reports whether it has.
func (c *Client) withhold(s *subscriber, credit uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := s.feed()
	if f.holdsBack() {
		f.withheld = min(f.withheld+min(credit, wire.MaxPrefetch), wire.MaxPrefetch)
	}
	return f.holdsBack()
}

// reread starts a read of what has changed, and reports whether it has. It cannot while older live
// messages are still held, because those would follow the newer values.
func (f *retainedFeed) reread() bool {
	f.client.mu.Lock()
	defer f.client.mu.Unlock()
	if f.reading || len(f.subscriber.held) > 0 {
		return false
	}
	f.begin()
	return true
}

// retainedFeeds are those of a gateway's subscribers that can lose live messages. A client's mu may be held while mu is taken.
type retainedFeeds struct {
	mu         sync.Mutex
	all, stale map[*retainedFeed]bool
	// disturbed says that any of them may have lost a message.
	disturbed atomic.Bool
}

func (fs *retainedFeeds) add(f *retainedFeed) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.all == nil {
		fs.all = make(map[*retainedFeed]bool)
		fs.stale = make(map[*retainedFeed]bool)
	}
	fs.all[f] = true
}

func (fs *retainedFeeds) remove(f *retainedFeed) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	delete(fs.all, f)
	delete(fs.stale, f)
}

// markStale notes that a feed's subscriber has lost a message. It does nothing for a feed that has been removed, or for nil.
func (fs *retainedFeeds) markStale(f *retainedFeed) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.all[f] {
		fs.stale[f] = true
	}
}

// rereadRetained is the Monitor's part. It starts the feeds that are stale.
func (b *Broker) rereadRetained() {
	fs := &b.feeds
	var due []*retainedFeed
	fs.mu.Lock()
	for f := range fs.stale {
		if len(due) == maxRereads {
			break
		}
		due = append(due, f)
		delete(fs.stale, f)
	}
	anyFeed := len(fs.all) > 0
	fs.mu.Unlock()
	for _, f := range due {
		if f.reread() {
			b.metrics.rereads.Inc()
		} else {
			fs.markStale(f)
		}
	}

	if fs.disturbed.Swap(false) && anyFeed {
		b.mesh.Barrier(func() { // By then a gateway that has come back knows the subscribers again.
			fs.mu.Lock()
			defer fs.mu.Unlock()
			maps.Copy(fs.stale, fs.all)
		})
	}
}
