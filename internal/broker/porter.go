package broker

import (
	"sync"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/pkg/wire"
)

// After a load, the porter pauses by pauseEach for each guest in it but the first, up to maxPause.
const (
	pauseEach = time.Millisecond
	maxPause  = 8 * time.Millisecond
)

// maxUnderway bounds the memory that waits for a slow disk. Past it, guests that keep
// messages are not read, and what they send waits in their sockets.
const maxUnderway = 4096

// A porter carries the guests' messages to the queues, in loads. Thousands of
// trackers each send one at a time, and a commit for every few would cost more than
// the messages do. A lone guest never waits.
type porter struct {
	mu       sync.Mutex
	load     []errand
	carrying bool
	underway int // messages that have no answer yet
	detained []*Guest
}

type errand struct {
	batch *queue.Batch
	done  func(*wire.Failure)
}

// keepSoon is queues.Keep by way of the porter. The caller counts in g.serving.
func (g *Broker) keepSoon(batch *queue.Batch, done func(*wire.Failure)) {
	p := &g.porter
	p.mu.Lock()
	defer p.mu.Unlock()
	p.load = append(p.load, errand{batch, done})
	if !p.carrying {
		p.carrying = true
		g.serving.Go(g.carry)
	}
}

// detain reports whether the guest must not be read until there is room. If so, it will be woken.
func (p *porter) detain(guest *Guest) bool {
	if guest.carried == 0 {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.underway < maxUnderway && len(p.detained) == 0 { // so that none jumps the line
		return false
	}
	if !guest.detained {
		guest.detained, p.detained = true, append(p.detained, guest)
	}
	return true
}

// take notes that messages are underway.
func (p *porter) take(messages int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.underway += messages
}

// answered notes that messages are no longer underway, and returns the guests that may go on.
func (p *porter) answered(messages int) (freed []*Guest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.underway -= messages
	if p.underway <= maxUnderway/2 {
		freed, p.detained = p.detained, nil
	}
	for _, guest := range freed {
		guest.detained = false
	}
	return freed
}

func (g *Broker) carry() {
	var load []errand
	for p := &g.porter; ; {
		p.mu.Lock()
		load, p.load = p.load, load[:0]
		p.carrying = len(load) > 0
		p.mu.Unlock()
		if len(load) == 0 {
			return
		}
		for _, e := range load {
			g.queues.Enqueue(e.batch, e.done)
		}
		clear(load)
		time.Sleep(min(time.Duration(len(load)-1)*pauseEach, maxPause))
	}
}
