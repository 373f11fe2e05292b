package agent

import (
	"context"
	"sync"
	"sync/atomic"
)

// A pool runs the application's handlers. It has size slots, and starts a handler only while one
// is free. Workers are started on demand, so an idle pool has no goroutines.
//
// Each task belongs to a lane. The tasks of one lane run one after another, in order, and the
// lanes take turns. Messages from one sender share a lane, while each request has its own.
//
// A handler that waits for the network releases its slot meanwhile, because the answer may depend
// on another handler of this pool. Afterwards it takes the slot back without waiting, even if that
// exceeds size, because the handlers that started meanwhile might need a lock that it holds.
// In a strict pool, a handler keeps its slot until it returns.
type pool struct {
	ctx     context.Context // the parent of every handler's context
	size    int
	strict  bool
	workers sync.WaitGroup
	// uncontended is true while no lane waits for its turn and the slots need no attention.
	// A worker may then go on with its task without taking mu.
	uncontended atomic.Bool

	mu       sync.Mutex
	paused   bool              // tasks are queued, but none is started
	active   int               // slots in use
	released int               // calls of releaseSlot that have not been undone
	ready    []*lane           // lanes that wait for a worker
	lanes    map[laneKey]*lane // lanes that have tasks
}

// A laneKey names a lane. A task with the zero key gets a lane of its own.
type laneKey struct {
	subscription *Subscription
	sender       string
}

type lane struct {
	key   laneKey
	tasks []task
}

// A task handles one message each time that it is called, until it reports that it is done.
type task func(context.Context) (done bool)

// A workerSlot is one worker's share of the pool. Handlers' contexts carry it, which is how
// releaseSlot finds it.
type workerSlot struct {
	pool *pool

	// Guarded by pool.mu.
	waits  int  // the slot is released while this is above zero; a handler's goroutines may wait at once
	exited bool // the worker has exited
}

type workerSlotKey struct{}

func newPool(ctx context.Context, size int) *pool {
	return &pool{ctx: ctx, size: size, lanes: make(map[laneKey]*lane)}
}

// submit queues a task at the end of its lane. It never blocks.
func (p *pool) submit(key laneKey, t task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.lanes[key]; l != nil {
		l.tasks = append(l.tasks, t)
		return
	}
	l := &lane{key: key, tasks: []task{t}}
	if key != (laneKey{}) {
		p.lanes[key] = l
	}
	p.ready = append(p.ready, l)
	p.maybeStartWorker()
}

// resume starts the tasks that came while the pool was paused. Calling it again is harmless.
func (p *pool) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.paused {
		p.paused = false
		for range p.ready {
			p.maybeStartWorker()
		}
	}
}

// maybeStartWorker starts a worker if a lane is waiting and a slot is free. The caller holds p.mu.
func (p *pool) maybeStartWorker() {
	if !p.paused && p.active < p.size && len(p.ready) > 0 {
		p.active++
		p.workers.Go(p.work)
	}
	p.updateUncontended()
}

func (p *pool) updateUncontended() {
	p.uncontended.Store(len(p.ready) == 0 && p.active <= p.size && p.released == 0)
}

// work gives turns to waiting lanes, until none is left or the pool has too many workers.
func (p *pool) work() {
	slot := &workerSlot{pool: p}
	ctx := context.WithValue(p.ctx, workerSlotKey{}, slot)
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.ready) > 0 && p.active <= p.size && slot.waits == 0 {
		l := popFront(&p.ready)
		step := l.tasks[0]
		p.updateUncontended()
		p.mu.Unlock()
		done := step(ctx)
		for !done && p.uncontended.Load() {
			done = step(ctx)
		}
		p.mu.Lock()
		if done {
			popFront(&l.tasks)
		}
		if len(l.tasks) > 0 {
			p.ready = append(p.ready, l)
		} else {
			delete(p.lanes, l.key)
		}
	}
	slot.exited = true
	if slot.waits == 0 { // otherwise a goroutine that outlived its handler has released the slot already
		p.active--
	}
	p.maybeStartWorker()
}

// releaseSlot frees the pool slot of the handler that ctx belongs to, if any, until reclaim is
// called. Every call of the Agent that waits for the network uses it.
func releaseSlot(ctx context.Context) (reclaim func()) {
	slot, ok := ctx.Value(workerSlotKey{}).(*workerSlot)
	if !ok || slot.pool.strict {
		return func() {}
	}
	slot.addWaits(+1)
	return func() { slot.addWaits(-1) }
}

// inHandler reports whether ctx derives from a handler's context.
func inHandler(ctx context.Context) bool { return ctx.Value(workerSlotKey{}) != nil }

// addWaits releases the slot when its first wait begins, and takes it back when the last one ends.
func (slot *workerSlot) addWaits(change int) {
	p := slot.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	was := slot.waits
	slot.waits += change
	if !slot.exited && (was == 0 || slot.waits == 0) {
		p.active -= change
	}
	p.released += change
	p.maybeStartWorker()
}

// popFront removes and returns a queue's first element.
func popFront[T any](queue *[]T) T {
	var zero T
	first := (*queue)[0]
	(*queue)[0] = zero
	*queue = (*queue)[1:]
	return first
}
