package fleet

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/fleet/history"
	"github.com/mooring/mooring/pkg/wire"
)

// appendHistory adds chunks to the turn. On a full disk it keeps only the audit trail, which must show who made room, and how.
func (p *Partition) appendHistory(chunks []*registrypb.HistoryChunk) {
	if len(chunks) == 0 {
		return
	}
	if p.store.CheckSpace() != nil {
		all := countRecords(chunks)
		chunks = slices.DeleteFunc(slices.Clone(chunks), func(c *registrypb.HistoryChunk) bool { return c.Kind != wire.HistoryKind_HISTORY_KIND_AUDIT })
		p.host.countDropped(causeDiskFull, all-countRecords(chunks))
	}
	p.turn.history = append(p.turn.history, p.history.Append(chunks)...)
}

func (p *Partition) query(query *wire.HistoryQuery) *registrypb.RegistryAnswer {
	if p.host.Settings.HistoryBytes == 0 {
		return refusal(wire.Code_CODE_INVALID, "history is turned off; set fleet.history-bytes")
	}
	p.commit() // The answer must have all that happened before the query.
	page, err := p.history.Query(time.Now(), query)
	if errors.Is(err, history.ErrCursor) {
		return refusal(wire.Code_CODE_INVALID, "%v", err)
	} else if err != nil {
		return refusal(wire.Code_CODE_HANDLER, "history cannot be read: %v", err)
	}
	return &registrypb.RegistryAnswer{History: page}
}

// erase deletes a name's history and, unless it is online, its presence.
func (p *Partition) erase(terminal string, answer AnswerFunc) {
	maps.DeleteFunc(p.erased, func(_ string, at time.Time) bool { return time.Since(at) > erasedMemory })
	p.erased[terminal] = time.Now()
	p.commit() // What the turn has stored of a tracker must not follow its deletion.
	p.Table.Forget(terminal)
	p.commit()
	writes, err := p.history.Erase(terminal)
	p.fail(err)
	p.turn.history = writes
	p.commit()
	if p.turn.err != nil {
		answer(nil)
		return
	}
	p.queues.AfterRecords(func() { answer(new(registrypb.RegistryAnswer)) })
}

// isErased reports whether a chunk was still on its way when its name was erased. The audit record of the removal itself comes later.
func (p *Partition) isErased(chunk *registrypb.HistoryChunk) bool {
	at, erased := p.erased[chunk.Name]
	return erased && chunk.Kind != wire.HistoryKind_HISTORY_KIND_AUDIT && chunk.First <= at.UnixMilli()
}
