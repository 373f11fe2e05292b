package queue

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/pkg/wire"
)

// A mapStore is the simplest Store. It counts how often messages and deduplication records are read.
type mapStore struct {
	data       map[string][]byte
	reads      int
	dedupReads int
	loadTakes  time.Duration
}

func (s *mapStore) CheckSpace() error { return nil }

func (s *mapStore) Get(key []byte) ([]byte, error) {
	if strings.HasPrefix(string(key), messagePrefix) {
		s.reads++
	}
	if strings.HasPrefix(string(key), dedupPrefix) {
		s.dedupReads++
	}
	return s.data[string(key)], nil
}

func (s *mapStore) Scan(prefix, start []byte, visit func(key, value []byte) bool) error {
	if string(prefix) == entryPrefix {
		time.Sleep(s.loadTakes)
	}
	for _, key := range slices.Sorted(maps.Keys(s.data)) {
		if strings.HasPrefix(key, string(prefix)) && key >= string(start) && !visit([]byte(key), s.data[key]) {
			break
		}
	}
	return nil
}

func (s *mapStore) Commit(writes []Write, _ bool) error {
	for _, w := range writes {
		s.data[string(w.Key)] = append([]byte{}, w.Value...)
		if w.Delete {
			delete(s.data, string(w.Key))
		}
	}
	return nil
}

func (s *mapStore) count(prefix string) (n int) {
	_ = s.Scan([]byte(prefix), nil, func(_, _ []byte) bool { n++; return true })
	return n
}

const self = "a/~1"

// A fixture is an Engine with one client, on the fake clock. Each of its methods
// returns once the Engine has nothing left to do.
type fixture struct {
	*testing.T
	*Engine
	settings  Settings
	store     *mapStore
	cached    int              // bytes; with none, each turn reads the store anew
	wall      func() time.Time // nil for the fake clock as it is
	window    int              // of its connection
	stop      func()
	lastID    uint64
	highest   uint64
	delivered []*wire.Envelope
}

func newFixture(t *testing.T, settings Settings) *fixture {
	fx := &fixture{T: t, settings: settings, store: &mapStore{data: make(map[string][]byte)}}
	fx.open()
	t.Cleanup(func() { fx.stop() })
	return fx
}

func (fx *fixture) open() {
	e, err := Open(fx.settings, fx.store, func(*Message) {}, nil)
	if err != nil {
		fx.Fatal(err)
	}
	e.cache = newCache(fx.cached)
	e.UseClock(fx.wall)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := e.Run(ctx); err != nil {
			fx.Error(err)
		}
	})
	fx.Engine, fx.stop = e, func() { cancel(); running.Wait() }
	fx.join()
}

func (fx *fixture) join() {
	fx.Join(ClientOptions{Client: self, Mailbox: true, Window: fx.window, Sink: func(envelope []byte) {
		e := new(wire.Envelope)
		if err := proto.Unmarshal(envelope, e); err != nil {
			fx.Error(err)
		}
		fx.delivered, fx.highest = append(fx.delivered, e), e.Id
	}})
	synctest.Wait()
}

// submit runs a function on the Engine's goroutine, in its place among all calls.
func (fx *fixture) submit(run func()) { fx.calls.submit(noClient, barrier, run) }

func (fx *fixture) sleep(d time.Duration) {
	fx.submit(func() {}) // orders what the test has written before what a timer will read
	time.Sleep(d)
	synctest.Wait()
}

func (fx *fixture) enqueue(to string, id, previous uint64, content *wire.Content) (failure *wire.Failure) {
	encoded, _ := proto.Marshal(content)
	m, failure := NewMessage("a", to, wire.MessageID(1, id), encoded, time.Now())
	if failure == nil {
		fx.Enqueue(&Batch{Client: self, Chain: to, ID: id, Previous: previous, Messages: []*Message{m}}, func(f *wire.Failure) { failure = f })
		synctest.Wait()
	}
	return failure
}

func (fx *fixture) send(to string, content *wire.Content) (id string) {
	fx.lastID++
	if failure := fx.enqueue(to, fx.lastID, 0, content); failure != nil {
		fx.Fatal(failure)
	}
	return wire.MessageID(1, fx.lastID)
}

// together sends the messages in one turn.
func (fx *fixture) together(to string, contents ...*wire.Content) (ids []string) {
	b := new(Batch)
	for _, content := range contents {
		fx.lastID++
		encoded, _ := proto.Marshal(content)
		m, _ := NewMessage("a", to, wire.MessageID(1, fx.lastID), encoded, time.Now())
		b.Messages, ids = append(b.Messages, m), append(ids, m.MessageId)
	}
	fx.Enqueue(b, func(failure *wire.Failure) {
		if failure != nil {
			fx.Error(failure)
		}
	})
	synctest.Wait()
	return ids
}

// grant sets a consumer's credit, and returns what has been delivered since the last call.
func (fx *fixture) grant(to string, id uint64, filter string, credit uint64) (delivered []*wire.Envelope) {
	compiled, err := selector.Compile(filter)
	if err != nil {
		fx.Fatal(err)
	}
	fx.Subscribe(self, &wire.Subscribe{Id: id, To: to, Kept: credit, After: fx.highest}, compiled, func(answer *wire.Answer) {
		if answer.Failure != nil {
			fx.Error(answer.Failure)
		}
	})
	synctest.Wait()
	delivered, fx.delivered = fx.delivered, nil
	return delivered
}

func (fx *fixture) browse(dest string) (ids []string) {
	for query, more := (Query{Queue: dest}), true; more; {
		query.Done = func(page *wire.QueuePage, _ *wire.Failure) {
			for _, m := range page.Messages {
				ids = append(ids, m.MessageId)
			}
			query.Cursor, more = page.Cursor, len(page.Cursor) > 0
		}
		fx.Browse(query)
		synctest.Wait()
	}
	return ids
}

func colored(color string) *wire.Content {
	return &wire.Content{Properties: map[string]*wire.Value{"color": {Kind: &wire.Value_Text{Text: color}}}}
}
