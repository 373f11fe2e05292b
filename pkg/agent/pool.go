package agent

import (
	"context"
	"sync"
	"sync/atomic"
)

// A pool runs handlers, and starts one only while fewer than size have a place. Tasks of one lane run one
// after another, in order; lanes take turns.
//
// A handler that waits for the network gives up its place meanwhile, since what
// it waits for may need a handler of this very pool. It takes the place back
// without waiting: those that came after it might need a lock that it holds.
// In a strict pool, a handler keeps its place until it returns.
type pool struct {
	ctx     context.Context
	size    int
	strict  bool
	workers sync.WaitGroup
	calm    atomic.Bool // no lane waits for its turn, and no handler has stepped aside

	mu     sync.Mutex
	paused bool // tasks are taken, but none is started
	active int
	aside  int
	ready  []*lane
	lanes  map[laneKey]*lane
}

// A laneKey groups tasks that must keep their order. The zero key groups nothing.
type laneKey struct {
	subscription *Subscription
	sender       string
}

type lane struct {
	key   laneKey
	tasks []task
}

// A task handles one message with each call, until it is done.
type task func(context.Context) (done bool)

// A place is a worker's claim on the pool. Its handler's context carries it.
type place struct {
	pool  *pool
	waits int // guarded by pool.mu, as is gone
	gone  bool
}

type placeKey struct{}

func newPool(ctx context.Context, size int) *pool {
	return &pool{ctx: ctx, size: size, lanes: make(map[laneKey]*lane)}
}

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
	p.hire()
}

// resume starts the tasks that came while the pool was paused. Calling it again is harmless.
func (p *pool) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.paused {
		p.paused = false
		for range p.ready {
			p.hire()
		}
	}
}

func (p *pool) hire() {
	if !p.paused && p.active < p.size && len(p.ready) > 0 {
		p.active++
		p.workers.Go(p.work)
	}
	p.judge()
}

func (p *pool) judge() { p.calm.Store(len(p.ready) == 0 && p.active <= p.size && p.aside == 0) }

func (p *pool) work() {
	me := &place{pool: p}
	ctx := context.WithValue(p.ctx, placeKey{}, me)
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.ready) > 0 && p.active <= p.size && me.waits == 0 {
		l := shift(&p.ready)
		step := l.tasks[0]
		p.judge()
		p.mu.Unlock()
		done := step(ctx)
		for !done && p.calm.Load() {
			done = step(ctx)
		}
		p.mu.Lock()
		if done {
			shift(&l.tasks)
		}
		if len(l.tasks) > 0 {
			p.ready = append(p.ready, l)
		} else {
			delete(p.lanes, l.key)
		}
	}
	me.gone = true
	if me.waits == 0 { // else a goroutine that a handler left behind has given up the place already
		p.active--
	}
	p.hire()
}

// stepAside frees the pool place of the handler that ctx belongs to, if any, until back is called.
func stepAside(ctx context.Context) (back func()) {
	me, ok := ctx.Value(placeKey{}).(*place)
	if !ok || me.pool.strict {
		return func() {}
	}
	me.wait(+1)
	return func() { me.wait(-1) }
}

func inHandler(ctx context.Context) bool { return ctx.Value(placeKey{}) != nil }

func (me *place) wait(change int) {
	p := me.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	was := me.waits
	me.waits += change
	if !me.gone && (was == 0 || me.waits == 0) {
		p.active -= change
	}
	p.aside += change
	p.hire()
}

// shift removes and returns a queue's first element.
func shift[T any](queue *[]T) T {
	var zero T
	first := (*queue)[0]
	(*queue)[0], *queue = zero, (*queue)[1:]
	return first
}
