package queue

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/mooring/mooring/pkg/wire"
)

var errClaimed = errors.New("another gateway has claimed the partition")

// A claimedStore is a partition's store whose owner has yet to learn that it is no longer that.
type claimedStore struct {
	*mapStore
	claimed bool
}

func (s *claimedStore) Commit(writes []Write, sync bool) error {
	if s.claimed {
		return errClaimed
	}
	return s.mapStore.Commit(writes, sync)
}

// The true owner may have what the earlier one lacks. An answer would keep the call from reaching it.
func TestAnEarlierOwnerDoesNotAnswerThatThereWasNothingToDo(t *testing.T) {
	for what, call := range map[string]func(e *Engine, done func()){
		"an acknowledgement": func(e *Engine, done func()) {
			e.Settle(self, &wire.Settle{Subscription: 1, Outcome: wire.Outcome_OUTCOME_ACK, Tags: []uint64{7}}, done)
		},
		"a purge": func(e *Engine, done func()) {
			e.Purge(Query{Queue: "queue:q", Done: func(*wire.QueuePage, *wire.Failure) { done() }})
		},
		"a replay": func(e *Engine, done func()) {
			e.Replay(Query{Done: func(*wire.QueuePage, *wire.Failure) { done() }})
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			store := &claimedStore{mapStore: &mapStore{data: make(map[string][]byte)}}
			share := PartitionOptions{Of: func(string) int { return 0 }, Posted: func(int) {}}
			e, err := OpenPartition(share, DefaultSettings(), store, func(*Message) {}, NewMetrics(nil))
			if err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithCancel(t.Context())
			ended := make(chan error, 1)
			go func() { ended <- e.Run(ctx) }()

			answers := 0
			call(e, func() { answers++ })
			synctest.Wait()
			store.claimed = true
			call(e, func() { answers++ })
			synctest.Wait()
			cancel()
			if err := <-ended; answers != 1 || !errors.Is(err, errClaimed) {
				t.Errorf("%s was answered %d times, want only before the claim; Run = %v", what, answers, err)
			}
		})
	}
}
