package queue

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/mooring/mooring/pkg/wire"
)

func bodies(n, size int) []*wire.Content {
	return slices.Repeat([]*wire.Content{{Body: make([]byte, size)}}, n)
}

func (y *yard) acknowledge(delivered []*wire.Envelope) {
	settle := &wire.Settle{Subscription: 1, Outcome: wire.Outcome_OUTCOME_ACK}
	for _, m := range delivered {
		settle.Tags = append(settle.Tags, m.Id)
	}
	y.Settle(self, settle, func() {})
	synctest.Wait()
}

func TestABacklogTakesTwoRecordsAndOneReadForEachPage(t *testing.T) {
	inYard(t, func(y *yard) {
		y.together("queue:q", bodies(3*pageEntries, 10)...)
		y.together("queue:q", bodies(2, pageWeight)...)
		if records := y.store.count(entryPrefix) + y.store.count(messagePrefix); records != 2*5 {
			y.Errorf("%d records for 5 pages", records)
		}
		delivered := y.grant("queue:q", 1, "", 1000)
		if len(delivered) != 3*pageEntries+2 || y.store.reads != 5 {
			y.Errorf("%d deliveries took %d reads", len(delivered), y.store.reads)
		}
		y.acknowledge(delivered)
		if y.store.count(entryPrefix)+y.store.count(messagePrefix) != 0 {
			y.Errorf("left over: %v", y.store.data)
		}
	})
}

func TestAConsumerThatKeepsUpCostsNoRead(t *testing.T) {
	inYard(t, func(y *yard) {
		y.stop()
		y.cached = 8 << 10
		y.open()
		for range 100 {
			y.together("queue:q", bodies(2, 1000)...)
			y.acknowledge(y.grant("queue:q", 1, "", 2))
		}
		if held := len(y.cache.young) + len(y.cache.old); y.store.reads != 0 || y.total.messages != 0 || held > 20 {
			y.Errorf("%d reads, %d messages left, %d in the cache", y.store.reads, y.total.messages, held)
		}
	})
}

func TestAStragglerDoesNotPinItsPage(t *testing.T) {
	inYard(t, func(y *yard) {
		ids := y.together("queue:q", bodies(20, 1000)...)
		y.acknowledge(slices.Delete(y.grant("queue:q", 1, "", 20), 7, 8))
		y.stop()
		bytes := 0
		for _, value := range y.store.data {
			bytes += len(value)
		}
		y.open()
		if bytes > 1500 || !slices.Equal(y.browse("queue:q"), ids[7:8]) {
			y.Errorf("%d bytes stored for %v", bytes, y.browse("queue:q"))
		}
	})
}

func TestARestartDropsOnlyTheTransientMessagesOfAPage(t *testing.T) {
	inYard(t, func(y *yard) {
		ids := y.together("queue:q", &wire.Content{Transient: true, Body: make([]byte, 1000)}, nil, &wire.Content{Transient: true})
		for range 2 {
			y.stop()
			y.open()
			if !slices.Equal(y.browse("queue:q"), ids[1:2]) {
				y.Errorf("after a restart: %v", y.browse("queue:q"))
			}
		}
	})
}

func TestAStartReadsLittleOfABacklogThatWasMostlyTransient(t *testing.T) {
	inYard(t, func(y *yard) {
		const pages = 2 * maxReread / 30_000
		for range pages {
			y.together("queue:q", &wire.Content{Transient: true, Body: make([]byte, 30_000)}, nil)
		}
		y.stop()
		y.store.reads = 0
		y.open()
		if y.store.reads > pages*2/3 {
			y.Errorf("the start read %d of %d pages", y.store.reads, pages)
		}
		if left := len(y.grant("queue:q", 1, "", 1000)); left != pages {
			y.Errorf("%d of %d lasting messages are left", left, pages)
		}
	})
}

func TestALinkIsFlushedOnceATurn(t *testing.T) {
	inYard(t, func(y *yard) {
		var unflushed int
		var flushed []int
		y.Leave(self, false)
		y.Join(ClientOptions{Client: self, Sink: func([]byte) { unflushed++ }, Flush: func() { flushed, unflushed = append(flushed, unflushed), 0 }})
		y.grant("queue:q", 1, "", 100)
		y.together("queue:q", bodies(10, 1)...)
		y.send("queue:other", nil) // only an answer
		if !slices.Equal(flushed, []int{10, 0}) {
			y.Errorf("deliveries at each flush: %v", flushed)
		}
	})
}
