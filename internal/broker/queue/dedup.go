package queue

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// sweepInterval is how often the deduplication records that are too old are deleted.
	sweepInterval = time.Minute
	// sweepPause separates the parts of a sweep that does not fit one turn.
	sweepPause = 100 * time.Millisecond
	// maxCachedDedupRecords bounds the memory of dedupState.cache.
	maxCachedDedupRecords = 100_000
)

// A dedupRecord recognises the resent batches of one chain. It is committed together with
// each batch, so a resend is recognised whenever the first try survived.
//
// The record proves that all batches from first to last were stored. Each of them named an
// earlier one as its Previous, and was stored only because that one was, so none in between
// was skipped. A batch without a Previous starts a new range, unless its ID follows last
// directly. The record cannot tell whether a batch from before the range was stored or
// refused, so such a batch never gets a receipt.
type dedupRecord struct {
	key         string // in the store
	first, last uint64
	changed     bool // it is in dedupState.changed
}

var (
	errGap = wire.Fail(wire.Code_CODE_GAP,
		"an earlier message to the same destination was refused; send again from that one")
	errOvertaken = wire.Fail(wire.Code_CODE_TIMEOUT,
		"the outcome is unknown, since a later message that did not name this one as previous has been stored; "+
			"name each unanswered one in the next")
)

// check reports whether a batch has been stored before. If not, it returns any reason not to store it now.
func (r *dedupRecord) check(b *Batch) (duplicate bool, failure *wire.Failure) {
	switch {
	case b.ID < r.first:
		return false, errOvertaken
	case b.ID <= r.last:
		return true, nil
	case b.Previous != 0 && (b.Previous < r.first || b.Previous > r.last):
		return false, errGap
	}
	return false, nil
}

// A chainID is the Client and the Chain of a Batch.
type chainID struct{ client, chain string }

// dedupState is what memory holds of the deduplication records.
type dedupState struct {
	cache     map[chainID]*dedupRecord // emptied by each sweep
	changed   []*dedupRecord           // to be written by this turn's commit
	sweepAt   int64                    // in uptime
	sweepFrom []byte                   // the key at which an unfinished sweep continues
}

// dedupRecord returns a chain's record, which is empty if the chain has stored nothing.
func (e *Engine) dedupRecord(client, chain string) *dedupRecord {
	id := chainID{client: client, chain: chain}
	r := e.dedup.cache[id]
	if r == nil {
		key := dedupPrefix + client + "\x00" + chain
		var stored storepb.Mark
		e.getRecord([]byte(key), &stored)
		r = &dedupRecord{key: key, first: stored.First, last: stored.Id}
		e.dedup.cache[id] = r
	}
	return r
}

// recordStored adds a batch that has been stored to its chain's record.
func (e *Engine) recordStored(r *dedupRecord, b *Batch) {
	if b.Previous == 0 && b.ID != r.last+1 {
		r.first = b.ID
	}
	e.setLastID(r, b.ID)
}

// setLastID changes the end of a record's range, and has the turn's commit write the record.
func (e *Engine) setLastID(r *dedupRecord, id uint64) {
	r.last = id
	if !r.changed {
		r.changed = true
		e.dedup.changed = append(e.dedup.changed, r)
	}
}

// writeDedupRecords adds the records that have changed to the turn's commit.
func (e *Engine) writeDedupRecords() {
	for _, r := range e.dedup.changed {
		r.changed = false
		e.putRecord([]byte(r.key), &storepb.Mark{Id: r.last, First: r.first, Time: e.now, Uptime: e.uptime})
	}
	e.dedup.changed = emptied(e.dedup.changed)
	if len(e.dedup.cache) > maxCachedDedupRecords {
		e.dedup.cache = make(map[chainID]*dedupRecord)
	}
}

// loadUptime is called with each stored record at the start, so that the uptime continues from the newest.
func (e *Engine) loadUptime(_, value []byte) error {
	var stored storepb.Mark
	err := proto.Unmarshal(value, &stored)
	e.uptime = max(e.uptime, stored.Uptime)
	return err
}

// pastResendWindow reports whether a stored record is old enough to be deleted.
func (e *Engine) pastResendWindow(stored *storepb.Mark) bool {
	window := e.settings.ResendWindow.Milliseconds()
	if e.uptime-stored.Uptime <= window {
		return false
	}
	// A record of store format 1 has no uptime. Its wall-clock time alone cannot be trusted, so both must be past.
	return stored.Uptime != 0 || e.now-stored.Time > window
}

// sweepDedupRecords deletes the records that are older than the resend window, a limited number in each turn.
func (e *Engine) sweepDedupRecords() {
	if e.uptime < e.dedup.sweepAt {
		return
	}
	start := e.dedup.sweepFrom
	budget := e.turnBudget()
	e.dedup = dedupState{cache: make(map[chainID]*dedupRecord), sweepAt: e.uptime + sweepInterval.Milliseconds()}
	err := e.store.Scan([]byte(dedupPrefix), start, func(key, value []byte) bool {
		budget--
		if budget < 0 {
			e.dedup.sweepFrom = slices.Clone(key)
			e.dedup.sweepAt = e.uptime + sweepPause.Milliseconds()
			return false
		}
		var stored storepb.Mark
		e.failTurn(proto.Unmarshal(value, &stored))
		if e.pastResendWindow(&stored) {
			e.deleteRecord(slices.Clone(key))
		}
		return true
	})
	e.failTurn(err)
}
