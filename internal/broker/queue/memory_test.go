package queue

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/mooring/mooring/pkg/wire"
)

// The figures are those of docs/limits.md.
func TestABacklogTakesNoMoreMemoryThanIsDocumented(t *testing.T) {
	const messages = 20_000
	for _, c := range []struct {
		what     string
		content  *wire.Content
		together int
		selector string
		most     int
	}{
		{"in bursts", nil, 100, "", 70},
		{"one by one", nil, 1, "", 100},
		{"one by one, with a time to live", &wire.Content{Ttl: 1 << 30}, 1, "", 100 + 80},
		{"in bursts, with an index", colored("red"), 100, "color = 'blue'", 70 + 80},
	} {
		measure := func(fx *fixture) {
			fx.grant("queue:q", 1, c.selector, 0)
			contents := make([]*wire.Content, c.together)
			for i := range contents {
				contents[i] = c.content
			}
			before := liveHeap()
			for range messages / c.together {
				fx.together("queue:q", contents...)
			}
			fx.submit(func() { fx.store.data = make(map[string][]byte) }) // which stands for the disk
			synctest.Wait()
			if each := (liveHeap() - before) / messages; each > c.most {
				fx.Errorf("%d bytes a message, want at most %d", each, c.most)
			}
		}
		t.Run(c.what, func(t *testing.T) { withFixture(t, measure) })
	}
}

func TestQueuesAndSelectorsTakeNoMoreMemoryThanIsDocumented(t *testing.T) {
	const count, most = 2000, 1280
	for what, add := range map[string]func(fx *fixture, n int){
		"a queue with a message": func(fx *fixture, n int) {
			fx.send(fmt.Sprintf("queue:q%d", n), nil)
		},
		"a consumer with an indexed selector": func(fx *fixture, n int) {
			fx.grant("queue:q", uint64(n+1), fmt.Sprintf("dev = %d", n), 1)
		},
		"a consumer with another selector": func(fx *fixture, n int) {
			fx.grant("queue:q", uint64(n+1), fmt.Sprintf("dev > %d", n), 1)
		},
	} {
		measure := func(fx *fixture) {
			before := liveHeap()
			for n := range count {
				add(fx, n)
			}
			fx.submit(func() { fx.store.data = make(map[string][]byte) }) // which stands for the disk
			synctest.Wait()
			if each := (liveHeap() - before) / count; each > most {
				fx.Errorf("%d bytes each, want at most %d", each, most)
			}
		}
		t.Run(what, func(t *testing.T) { withFixture(t, measure) })
	}
}
