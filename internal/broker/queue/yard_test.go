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

// A mapStore is the simplest Store. It counts how often messages are read.
type mapStore struct {
	data      map[string][]byte
	reads     int
	loadTakes time.Duration
}

func (s *mapStore) CheckSpace() error { return nil }

func (s *mapStore) Get(key []byte) ([]byte, error) {
	if strings.HasPrefix(string(key), messagePrefix) {
		s.reads++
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

// A yard is an Engine with one client, on the fake clock. Each of its methods
// returns once the Engine has nothing left to do.
type yard struct {
	*testing.T
	*Engine
	settings  Settings
	store     *mapStore
	cached    int              // bytes; with none, each turn reads the store anew
	wall      func() time.Time // nil for the fake clock as it is
	window    int              // of its link
	stop      func()
	lastID    uint64
	highest   uint64
	delivered []*wire.Envelope
}

func newYard(t *testing.T, settings Settings) *yard {
	y := &yard{T: t, settings: settings, store: &mapStore{data: make(map[string][]byte)}}
	y.open()
	t.Cleanup(func() { y.stop() })
	return y
}

func (y *yard) open() {
	e, err := Open(y.settings, y.store, func(*Message) {}, nil)
	if err != nil {
		y.Fatal(err)
	}
	e.cache = newCache(y.cached)
	e.UseClock(y.wall)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := e.Run(ctx); err != nil {
			y.Error(err)
		}
	})
	y.Engine, y.stop = e, func() { cancel(); running.Wait() }
	y.join()
}

func (y *yard) join() {
	y.Join(ClientOptions{Client: self, Mailbox: true, Window: y.window, Sink: func(envelope []byte) {
		e := new(wire.Envelope)
		if err := proto.Unmarshal(envelope, e); err != nil {
			y.Error(err)
		}
		y.delivered, y.highest = append(y.delivered, e), e.Id
	}})
	synctest.Wait()
}

func (y *yard) sleep(d time.Duration) {
	y.do(func() {}) // orders what the test has written before what an alarm will read
	time.Sleep(d)
	synctest.Wait()
}

func (y *yard) keep(to string, id, previous uint64, content *wire.Content) (failure *wire.Failure) {
	encoded, _ := proto.Marshal(content)
	m, failure := NewMessage("a", to, wire.MessageID(1, id), encoded, time.Now())
	if failure == nil {
		y.Enqueue(&Batch{Client: self, Chain: to, ID: id, Previous: previous, Messages: []*Message{m}}, func(f *wire.Failure) { failure = f })
		synctest.Wait()
	}
	return failure
}

func (y *yard) send(to string, content *wire.Content) (id string) {
	y.lastID++
	if failure := y.keep(to, y.lastID, 0, content); failure != nil {
		y.Fatal(failure)
	}
	return wire.MessageID(1, y.lastID)
}

// together sends the messages in one turn.
func (y *yard) together(to string, contents ...*wire.Content) (ids []string) {
	b := new(Batch)
	for _, content := range contents {
		y.lastID++
		encoded, _ := proto.Marshal(content)
		m, _ := NewMessage("a", to, wire.MessageID(1, y.lastID), encoded, time.Now())
		b.Messages, ids = append(b.Messages, m), append(ids, m.MessageId)
	}
	y.Enqueue(b, func(failure *wire.Failure) {
		if failure != nil {
			y.Error(failure)
		}
	})
	synctest.Wait()
	return ids
}

// grant sets a consumer's credit, and returns what has been delivered since the last call.
func (y *yard) grant(to string, id uint64, filter string, credit uint64) (delivered []*wire.Envelope) {
	compiled, err := selector.Compile(filter)
	if err != nil {
		y.Fatal(err)
	}
	y.Subscribe(self, &wire.Subscribe{Id: id, To: to, Kept: credit, After: y.highest}, compiled, func(answer *wire.Answer) {
		if answer.Failure != nil {
			y.Error(answer.Failure)
		}
	})
	synctest.Wait()
	delivered, y.delivered = y.delivered, nil
	return delivered
}

func (y *yard) browse(dest string) (ids []string) {
	for query, more := (Query{Queue: dest}), true; more; {
		query.Done = func(page *wire.QueuePage, _ *wire.Failure) {
			for _, m := range page.Messages {
				ids = append(ids, m.MessageId)
			}
			query.Cursor, more = page.Cursor, len(page.Cursor) > 0
		}
		y.Browse(query)
		synctest.Wait()
	}
	return ids
}

func colored(color string) *wire.Content {
	return &wire.Content{Properties: map[string]*wire.Value{"color": {Kind: &wire.Value_Text{Text: color}}}}
}
