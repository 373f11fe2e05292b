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

func (fx *fixture) acknowledge(delivered []*wire.Envelope) {
	settle := &wire.Settle{Subscription: 1, Outcome: wire.Outcome_OUTCOME_ACK}
	for _, m := range delivered {
		settle.Tags = append(settle.Tags, m.Id)
	}
	fx.Settle(self, settle, func() {})
	synctest.Wait()
}

func TestABacklogTakesTwoRecordsAndOneReadForEachPage(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.together("queue:q", bodies(3*maxPageEntries, 10)...)
		fx.together("queue:q", bodies(2, maxPageBytes)...)
		if records := fx.store.count(entryPrefix) + fx.store.count(messagePrefix); records != 2*5 {
			fx.Errorf("%d records for 5 pages", records)
		}
		delivered := fx.grant("queue:q", 1, "", 1000)
		if len(delivered) != 3*maxPageEntries+2 || fx.store.reads != 5 {
			fx.Errorf("%d deliveries took %d reads", len(delivered), fx.store.reads)
		}
		fx.acknowledge(delivered)
		if fx.store.count(entryPrefix)+fx.store.count(messagePrefix) != 0 {
			fx.Errorf("left over: %v", fx.store.data)
		}
	})
}

func TestAConsumerThatKeepsUpCostsNoRead(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		fx.stop()
		fx.cached = 8 << 10
		fx.open()
		for range 100 {
			fx.together("queue:q", bodies(2, 1000)...)
			fx.acknowledge(fx.grant("queue:q", 1, "", 2))
		}
		if held := len(fx.cache.young) + len(fx.cache.old); fx.store.reads != 0 || fx.total.messages != 0 || held > 20 {
			fx.Errorf("%d reads, %d messages left, %d in the cache", fx.store.reads, fx.total.messages, held)
		}
	})
}

func TestAStragglerDoesNotPinItsPage(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		ids := fx.together("queue:q", bodies(20, 1000)...)
		fx.acknowledge(slices.Delete(fx.grant("queue:q", 1, "", 20), 7, 8))
		fx.stop()
		bytes := 0
		for _, value := range fx.store.data {
			bytes += len(value)
		}
		fx.open()
		if bytes > 1500 || !slices.Equal(fx.browse("queue:q"), ids[7:8]) {
			fx.Errorf("%d bytes stored for %v", bytes, fx.browse("queue:q"))
		}
	})
}

func TestARestartDropsOnlyTheTransientMessagesOfAPage(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		ids := fx.together("queue:q", &wire.Content{Transient: true, Body: make([]byte, 1000)}, nil, &wire.Content{Transient: true})
		for range 2 {
			fx.stop()
			fx.open()
			if !slices.Equal(fx.browse("queue:q"), ids[1:2]) {
				fx.Errorf("after a restart: %v", fx.browse("queue:q"))
			}
		}
	})
}

func TestAStartReadsLittleOfABacklogThatWasMostlyTransient(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		const pages = 2 * maxRereadBytes / 30_000
		for range pages {
			fx.together("queue:q", &wire.Content{Transient: true, Body: make([]byte, 30_000)}, nil)
		}
		fx.stop()
		fx.store.reads = 0
		fx.open()
		if fx.store.reads > pages*2/3 {
			fx.Errorf("the start read %d of %d pages", fx.store.reads, pages)
		}
		if left := len(fx.grant("queue:q", 1, "", 1000)); left != pages {
			fx.Errorf("%d of %d lasting messages are left", left, pages)
		}
	})
}

func TestAConnectionIsFlushedOnceATurn(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		var unflushed int
		var flushed []int
		fx.Leave(self, false)
		fx.Join(ClientOptions{Client: self, Sink: func([]byte) { unflushed++ }, Flush: func() { flushed, unflushed = append(flushed, unflushed), 0 }})
		fx.grant("queue:q", 1, "", 100)
		fx.together("queue:q", bodies(10, 1)...)
		fx.send("queue:other", nil) // only an answer
		if !slices.Equal(flushed, []int{10, 0}) {
			fx.Errorf("deliveries at each flush: %v", flushed)
		}
	})
}
