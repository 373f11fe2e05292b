package queue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// everyRecord returns a stopped fixture whose store has records of every kind.
func everyRecord(t *testing.T) *fixture {
	fx := newFixture(t, DefaultSettings())
	fx.Subscribe(self, &wire.Subscribe{Id: 2, To: "topic:t", Durable: "d"}, nil, func(*wire.Answer) {})
	fx.together("queue:q", colored("red"), &wire.Content{Ttl: 9000, Delay: 10}, &wire.Content{Body: []byte("x"), Priority: new(uint32(9))})
	fx.send("topic:t", colored("blue"))
	fx.grant("queue:q", 1, "", 1)
	fx.stop()
	if err := (RevocationStore{fx.store}).Record(t.Context(), &wire.Revocation{Name: "thief", Time: 1}); err != nil {
		t.Fatal(err)
	}
	return fx
}

// A record that is not what was written makes the Engine fail or go on, but never panic or hang.
// It is spoilt by exclusive or, so that small inputs make near misses.
func FuzzStoredRecords(f *testing.F) {
	for which := range uint8(10) {
		f.Add(which, []byte{}, []byte{0, 0, 1}, uint8(0), []byte{})
		f.Add(which, []byte{1}, []byte{}, uint8(3), make([]byte, 17))
	}
	f.Fuzz(func(t *testing.T, which uint8, keyMask, valueMask []byte, cut uint8, cursor []byte) {
		spoil := func(b, mask []byte) []byte {
			b = append(slices.Clone(b), make([]byte, max(len(mask)-len(b), 0))...)
			for i, bits := range mask {
				b[i] ^= bits
			}
			return b
		}
		synctest.Test(t, func(t *testing.T) {
			store := everyRecord(t).store
			key := slices.Sorted(maps.Keys(store.data))[int(which)%len(store.data)]
			value := spoil(store.data[key], valueMask)
			delete(store.data, key)
			store.data[string(spoil([]byte(key), keyMask))] = value[:max(len(value)-int(cut), 0)]

			_ = RevocationStore{store}.Load(t.Context(), new(revocation.List))
			_, _ = Split(store, func(string) int { return 0 }, 1, func(int, Write) error { return nil })
			e, err := Open(DefaultSettings(), store, func(*Message) {}, nil)
			if err != nil {
				return
			}
			ctx, stop := context.WithCancel(t.Context())
			var running sync.WaitGroup
			defer running.Wait()
			defer stop()
			running.Go(func() { _ = e.Run(ctx) })
			e.Join(ClientOptions{Client: self, Mailbox: true, Sink: func([]byte) {}})
			for id, dest := range []string{"queue:q", name.Subscription("a", "d"), name.DeadLetters} {
				query := Query{Queue: dest, Cursor: cursor, Done: func(*wire.QueuePage, *wire.Failure) {}}
				e.Browse(query)
				e.Subscribe(self, &wire.Subscribe{Id: uint64(id + 1), To: dest, Kept: 9}, nil, func(*wire.Answer) {})
				time.Sleep(10 * time.Second)
				e.Leave(self, id == 1)
				e.Replay(query)
				e.List(query)
				e.Purge(query)
			}
		})
	})
}
