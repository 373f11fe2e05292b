package queue

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// sweepInterval is how often the deduplication records that are too old are deleted.
	sweepInterval = time.Minute
	// briefWindow takes the place of the resend window for a Batch that is Brief. It covers a change of a partition's owner.
	briefWindow = 2 * time.Minute
	// sweepPause separates the parts of a sweep that does not fit one turn.
	sweepPause = 100 * time.Millisecond
	// maxCachedDedupRecords bounds the memory of dedupState.cache.
	maxCachedDedupRecords = 100_000
	// highestBatchStep is how many of a client's records one step of the search for its highest batch reads.
	highestBatchStep = 64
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
	id          chainID
	first, last uint64
	brief       bool // as in Batch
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

// seriesSeparator is in no client's name.
const seriesSeparator = "\x01"

// issuer returns the name under which a batch's ID is unique: its client's, followed by its series if it has one.
func (b *Batch) issuer() string {
	if b.Series == 0 {
		return b.Client
	}
	return b.Client + seriesSeparator + strconv.FormatUint(b.Series, 16)
}

// clientOf returns the client in an issuer's name.
func clientOf(issuer string) string {
	client, _, _ := strings.Cut(issuer, seriesSeparator)
	return client
}

// A chainID is the issuer and the Chain of a Batch.
type chainID struct{ issuer, chain string }

func (id chainID) key() []byte { return []byte(dedupPrefix + id.issuer + "\x00" + id.chain) }

// dedupState is what memory holds of the deduplication records.
type dedupState struct {
	cache     map[chainID]*dedupRecord // emptied by each sweep
	changed   []*dedupRecord           // to be written by this turn's commit
	sweepAt   int64                    // in uptime
	sweepFrom []byte                   // the key at which an unfinished sweep continues
}

// dedupRecord returns a chain's record, which is empty if the chain has stored nothing.
func (e *Engine) dedupRecord(issuer, chain string) *dedupRecord {
	id := chainID{issuer: issuer, chain: chain}
	r := e.dedup.cache[id]
	if r == nil {
		var stored storepb.Mark
		e.getRecord(id.key(), &stored)
		r = &dedupRecord{id: id, first: stored.First, last: stored.Id}
		e.dedup.cache[id] = r
	}
	return r
}

// dedupRecordFor is dedupRecord for a batch that is about to be checked. If the batch is sure to start
// a new range, it returns an empty record without a read. That replaces the real one only if the batch is stored.
func (e *Engine) dedupRecordFor(b *Batch) *dedupRecord {
	id := chainID{issuer: b.issuer(), chain: b.Chain}
	if e.dedup.cache[id] == nil && b.Previous == 0 && b.Series == 0 {
		if h := e.findHighestBatch(b.Client); h != nil && b.ID > h.id && (b.ID > h.id+1 || b.Chain != h.chain) {
			return &dedupRecord{id: id}
		}
	}
	return e.dedupRecord(id.issuer, b.Chain)
}

// A highestBatch is the highest ID in all of one client's records, and its chain. No batch above it can be a
// resend. A backend that sends to a million topics would otherwise read a record from the disk for each message.
type highestBatch struct {
	id    uint64
	chain string

	since  int64  // the uptime from which setLastID has been updating it
	cursor []byte // the key at which the search of the older records continues
	known  bool   // that search is over
}

func (h *highestBatch) note(id uint64, chain string) {
	if id > h.id {
		h.id = id
		h.chain = chain
	}
}

// findHighestBatch returns a client's highest batch. While that is not known, it takes one step of the search, and may return nil.
func (e *Engine) findHighestBatch(client string) *highestBatch {
	c := e.clients[client]
	if c == nil {
		return nil
	}
	if c.highest == nil {
		c.highest = &highestBatch{since: e.uptime}
	}
	h := c.highest
	if !h.known && h.since < e.uptime { // Until then, the store may lack a record from earlier in the same turn.
		prefix := chainID{issuer: client}.key()
		steps := 0
		h.known = true
		e.failTurn(e.store.Scan(prefix, h.cursor, func(key, value []byte) bool {
			var stored storepb.Mark
			e.failTurn(proto.Unmarshal(value, &stored))
			h.note(stored.Id, string(key[len(prefix):]))
			steps++
			if steps == highestBatchStep {
				h.cursor = slices.Clone(key)
				h.known = false
			}
			return h.known
		}))
	}
	if !h.known {
		return nil
	}
	return h
}

// recordStored adds a batch that has been stored to its chain's record.
func (e *Engine) recordStored(r *dedupRecord, b *Batch) {
	if b.Previous == 0 && b.ID != r.last+1 {
		r.first = b.ID
	}
	r.brief = b.Brief
	e.setLastID(r, b.ID)
}

// setLastID changes the end of a record's range, and has the turn's commit write the record.
func (e *Engine) setLastID(r *dedupRecord, id uint64) {
	r.last = id
	if !r.changed {
		r.changed = true
		e.dedup.changed = append(e.dedup.changed, r)
		e.dedup.cache[r.id] = r
	}
	if c := e.clients[r.id.issuer]; c != nil && c.highest != nil {
		c.highest.note(id, r.id.chain)
	}
}

// writeDedupRecords adds the records that have changed to the turn's commit.
func (e *Engine) writeDedupRecords() {
	for _, r := range e.dedup.changed {
		r.changed = false
		e.putRecord(r.id.key(), &storepb.Mark{Id: r.last, First: r.first, Time: e.now, Uptime: e.uptime, Brief: r.brief})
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
	if stored.Brief {
		window = min(window, briefWindow.Milliseconds())
	}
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
