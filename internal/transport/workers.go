package transport

import (
	"runtime"
	"sync"
	"time"
)

// Up to maxIdleWorkers wait for more work, with their grown stacks, for up to workerIdleTimeout.
const (
	maxIdleWorkers    = 16
	workerIdleTimeout = time.Second
)

// A workerPool runs the Receivers of connections that were parked. A new goroutine for each would
// have to grow its stack every time.
//
// The pool has no fixed size. While connections wait, exactly one more worker is on its way. So a
// burst of short work takes only a few workers, and a worker that blocks holds up no other connection.
type workerPool struct {
	workers  sync.WaitGroup
	wakeIdle chan struct{} // has capacity 1

	mu          sync.Mutex
	first, last *Conn // the queue of waiting connections, linked by nextWaiting
	onItsWay    bool  // A worker has been started or woken, and has not yet looked at the queue.
	idle        int
}

// add has a worker call c.serve. It does not block.
func (p *workerPool) add(c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.first == nil {
		p.first = c
	} else {
		p.last.nextWaiting = c
	}
	p.last = c
	p.ensureWorker()
}

// ensureWorker puts a worker on its way if a connection is waiting. The caller holds p.mu.
func (p *workerPool) ensureWorker() {
	if p.onItsWay || p.first == nil {
		return
	}
	p.onItsWay = true
	if p.idle > 0 {
		p.idle--
		p.wakeIdle <- struct{}{}
	} else {
		p.workers.Go(p.work)
	}
}

func (p *workerPool) work() {
	idleTimer := time.NewTimer(workerIdleTimeout)
	defer idleTimer.Stop()
	arriving := true
	for served := 1; ; served++ {
		c, stay := p.next(arriving)
		arriving = c == nil
		if c != nil {
			c.serve()
		} else if !stay || !p.awaitWork(idleTimer) {
			return
		}
		if served%32 == 0 {
			runtime.Gosched() // A worker rarely blocks, and the queues need the processor too.
		}
	}
}

// awaitWork blocks an idle worker until it is woken. It returns false if the worker is to end instead.
func (p *workerPool) awaitWork(timer *time.Timer) bool {
	for {
		timer.Reset(workerIdleTimeout)
		select {
		case _, open := <-p.wakeIdle:
			return open
		case <-timer.C:
		}
		p.mu.Lock()
		spare := p.idle > 0 // Otherwise this worker has just been woken.
		if spare {
			p.idle--
		}
		p.mu.Unlock()
		if spare {
			return false
		}
	}
}

// next returns the connection that has waited longest. If there is none, it says whether the worker is to stay, idle.
func (p *workerPool) next(arriving bool) (c *Conn, stay bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if arriving {
		p.onItsWay = false
	}
	c = p.first
	if c == nil {
		if p.idle >= maxIdleWorkers {
			return nil, false
		}
		p.idle++
		return nil, true
	}
	p.first = c.nextWaiting
	c.nextWaiting = nil
	if p.first == nil {
		p.last = nil
	}
	p.ensureWorker()
	return c, true
}

// stop ends the workers. Call it after all connections have ended.
func (p *workerPool) stop() {
	close(p.wakeIdle)
	p.workers.Wait()
}
