package broker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// After a round, the batcher pauses by pausePerReport for each report in it but the first, up to maxPause.
	pausePerReport = time.Millisecond
	maxPause       = 8 * time.Millisecond
	// maxUnstoredReports limits the reported messages that wait in memory for a slow disk.
	maxUnstoredReports = 4096
)

// A reportBatcher passes reported messages to the queues in rounds. Thousands of trackers each
// report one position at a time, and a commit for every few would cost more than the messages do.
// A report that comes alone never waits.
type reportBatcher struct {
	backlogged atomic.Bool // changed under mu

	mu       sync.Mutex
	next     []report
	running  bool
	unstored int      // messages that have no answer yet
	waiting  []func() // to call when the backlog has gone
}

type report struct {
	batch *queue.Batch
	done  func(*wire.Failure)
}

// Report stores messages that the server has made about a client, such as a tracker's positions,
// all or none. They need no grant. It then calls done, on any goroutine, which must not block.
//
// A client that has reported before should not be read while ReportsBacklogged.
func (b *Broker) Report(messages []*queue.Message, done func(*wire.Failure)) {
	b.metrics.messages[wire.KindKept].Add(float64(len(messages)))
	p := &b.batcher
	p.addUnstored(len(messages))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.next = append(p.next, report{batch: &queue.Batch{Messages: messages}, done: func(failure *wire.Failure) {
		p.addUnstored(-len(messages))
		done(failure)
	}})
	if !p.running {
		p.running = true
		b.background.Go(func() { p.run(b.queues) })
	}
}

// ReportsBacklogged reports whether too many reported messages wait for the store. Once that
// is so, it stays so until half of them are stored.
func (b *Broker) ReportsBacklogged() bool { return b.batcher.backlogged.Load() }

// AfterReportBacklog calls wake, which must not block, as soon as reports are not backlogged.
func (b *Broker) AfterReportBacklog(wake func()) {
	p := &b.batcher
	p.mu.Lock()
	p.waiting = append(p.waiting, wake)
	p.mu.Unlock()
	p.addUnstored(0)
}

func (p *reportBatcher) addUnstored(messages int) {
	var waiting []func()
	p.mu.Lock()
	p.unstored += messages
	if p.unstored >= maxUnstoredReports {
		p.backlogged.Store(true)
	} else if p.unstored <= maxUnstoredReports/2 {
		p.backlogged.Store(false)
	}
	if !p.backlogged.Load() {
		waiting = p.waiting
		p.waiting = nil
	}
	p.mu.Unlock()
	for _, wake := range waiting {
		wake()
	}
}

// run passes reports on until there are none.
func (p *reportBatcher) run(queues Queues) {
	var round []report
	for {
		p.mu.Lock()
		round, p.next = p.next, round[:0]
		p.running = len(round) > 0
		p.mu.Unlock()
		if len(round) == 0 {
			return
		}
		for _, r := range round {
			queues.Enqueue(r.batch, r.done)
		}
		clear(round)
		time.Sleep(min(time.Duration(len(round)-1)*pausePerReport, maxPause))
	}
}
