package queue

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/pkg/wire"
)

const sweepEvery = time.Minute

// A mark recognises the resends of one series of batches. It is committed with each
// batch, so a resend is recognised whenever the first try survived.
//
// It vouches for the batches from first to id. Each of those named an earlier one of them
// as its previous, and was kept only because that one was, so none in between was skipped.
// A batch without a previous starts a new such run, unless its id is the very next. Of a
// batch from before that, the mark cannot tell whether it was kept or refused, and so never
// gives it a receipt.
type mark struct {
	key       string
	first, id uint64
	changed   bool
}

var (
	errGap       = wire.Fail(wire.Code_CODE_GAP, "an earlier message to the same destination was refused; send again from that one")
	errOvertaken = wire.Fail(wire.Code_CODE_TIMEOUT,
		"the outcome is unknown, since a later message that did not name this one as previous has been kept; name each unanswered one in the next")
)

// check reports whether a batch has been kept before, or else why it must not be kept now, if so.
func (m *mark) check(b *Batch) (kept bool, failure *wire.Failure) {
	switch {
	case b.ID < m.first:
		return false, errOvertaken
	case b.ID <= m.id:
		return true, nil
	case b.Previous != 0 && (b.Previous < m.first || b.Previous > m.id):
		return false, errGap
	}
	return false, nil
}

type series struct{ client, chain string }

type marks struct {
	cache   map[series]*mark // emptied by each sweep
	changed []*mark
	sweepAt int64
	swept   []byte // where an unfinished sweep goes on
}

func (e *Engine) mark(client, chain string) *mark {
	m := e.marks.cache[series{client, chain}]
	if m == nil {
		key := markPrefix + client + "\x00" + chain
		var r storepb.Mark
		e.get([]byte(key), &r)
		m = &mark{key: key, first: r.First, id: r.Id}
		e.marks.cache[series{client, chain}] = m
	}
	return m
}

// markKept notes that a batch has been kept.
func (e *Engine) markKept(m *mark, b *Batch) {
	if b.Previous == 0 && b.ID != m.id+1 {
		m.first = b.ID
	}
	e.setMark(m, b.ID)
}

func (e *Engine) setMark(m *mark, id uint64) {
	m.id = id
	if !m.changed {
		m.changed = true
		e.marks.changed = append(e.marks.changed, m)
	}
}

func (e *Engine) writeMarks() {
	for _, m := range e.marks.changed {
		m.changed = false
		e.put([]byte(m.key), &storepb.Mark{Id: m.id, First: m.first, Time: e.now, Uptime: e.uptime})
	}
	e.marks.changed = emptied(e.marks.changed)
	if len(e.marks.cache) > 100_000 {
		e.marks.cache = make(map[series]*mark)
	}
}

// loadMark has the uptime go on from the newest mark.
func (e *Engine) loadMark(_, value []byte) error {
	var r storepb.Mark
	err := proto.Unmarshal(value, &r)
	e.uptime = max(e.uptime, r.Uptime)
	return err
}

// outlived reports whether a mark is older than the resend window.
func (e *Engine) outlived(r *storepb.Mark) bool {
	window := e.settings.ResendWindow.Milliseconds()
	// A mark of format 1 has only the wall clock's time, which alone is not to be trusted.
	return e.uptime-r.Uptime > window && (r.Uptime != 0 || e.now-r.Time > window)
}

// sweepMarks forgets the marks that are older than the resend window, some each turn.
func (e *Engine) sweepMarks() {
	if e.now < e.marks.sweepAt {
		return
	}
	start, budget := e.marks.swept, e.turnBudget()
	e.marks = marks{cache: make(map[series]*mark), sweepAt: e.now + sweepEvery.Milliseconds()}
	e.fail(e.store.Scan([]byte(markPrefix), start, func(key, value []byte) bool {
		budget--
		if budget < 0 {
			e.marks.swept, e.marks.sweepAt = slices.Clone(key), e.now+100
			return false
		}
		var r storepb.Mark
		e.fail(proto.Unmarshal(value, &r))
		if e.outlived(&r) {
			e.drop(slices.Clone(key))
		}
		return true
	}))
}
