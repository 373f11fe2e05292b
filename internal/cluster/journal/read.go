package journal

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/common/await"
)

// These limit one request for records.
const (
	fetchRecords = 4096
	fetchBytes   = 2 << 20
	// maxAnswer is the most that one record takes on the connection, including NATS's headers.
	maxAnswer = cluster.MinPayload
)

// Load brings the Copy up to the present end of the log. It does not disturb the owner, so the
// next owner can be ready before the log is released. After a failure, another call resumes the work.
func (j *Journal) Load(ctx context.Context) error { return j.LoadWhile(ctx, always) }

func always() error { return nil }

// LoadWhile is like Load, but calls allowed before each batch of records, and stops if that returns an error.
func (j *Journal) LoadWhile(ctx context.Context, allowed func() error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.catchUp(ctx, allowed); err != nil {
		return fmt.Errorf("stream %s: %w", j.stream, err)
	}
	return nil
}

func (j *Journal) catchUp(ctx context.Context, allowed func() error) error {
	// If compaction has purged records that this reader had not reached, the Copy is complete
	// only after the record that announces the new base. So read until base is covered.
	for before := ^uint64(0); ; before = j.last {
		stream, err := j.lookUp(ctx)
		if err != nil {
			return err
		}
		state := stream.CachedInfo().State
		if err := j.readTo(ctx, state, allowed); err != nil || j.first <= j.base {
			return err
		}
		if j.last == before {
			return fmt.Errorf("%w: it needs the records from %d on, and has them from %d; restore the stream from a back-up",
				errDamaged, j.base, j.first)
		}
	}
}

func (j *Journal) lookUp(ctx context.Context) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return j.node.JetStream.Stream(ctx, j.stream)
}

func (j *Journal) readTo(ctx context.Context, state jetstream.StreamState, allowed func() error) error {
	if state.Msgs == 0 && state.LastSeq > 0 {
		return fmt.Errorf("%w: it has been purged; restore the stream from a back-up", errDamaged)
	}
	for j.last < state.LastSeq {
		if err := allowed(); err != nil {
			return err
		}
		before := j.last
		if err := j.fetch(ctx, j.node.ReplayBudget, nextBatch(j.last, state), j.read); err != nil {
			return err
		}
		if j.last == before && !await.Sleep(ctx, retryDelay) { // A replica that is behind has answered.
			return ctx.Err()
		}
	}
	return nil
}

// read applies one record to the Copy.
func (j *Journal) read(number uint64, data []byte) error {
	r, err := parseRecord(data)
	if err != nil {
		return fmt.Errorf("record %d: %w", number, err)
	}
	if number != j.last+1 { // The skipped records may have deleted keys that the Copy has.
		if err := j.Clear(); err != nil {
			return err
		}
		j.first = number
		j.partial = nil
		j.size.Store(0)
		j.freed, j.limit = 0, 0
	}
	// The fragments of a commit that was never finished are dropped when the next commit starts.
	commit := r.fragment
	switch {
	case r.flags&flagFirst != 0:
	case j.partial != nil:
		// j.partial keeps its length until the record is applied, since a failed one is read again.
		commit = j.partial
		commit = append(commit, r.fragment...)
	default:
		commit = nil
	}
	if r.flags&flagLast != 0 && len(commit) > 0 {
		writes, err := parseWrites(commit)
		if err == nil {
			err = j.Copy.Commit(writes, false)
		}
		if err != nil {
			return fmt.Errorf("record %d: %w", number, err)
		}
	}
	j.partial = commit
	if r.flags&flagLast != 0 {
		j.partial = nil
	}
	j.last = number
	j.base = r.base
	j.owner = r.writer
	if r.flags&flagRelease != 0 {
		j.owner = ""
	}
	j.size.Add(int64(len(data) + recordCost))
	return nil
}

// A batch is one request for records.
type batch struct {
	from  uint64 // the batch starts with the first record at or after this number
	count int
	bytes int64 // the most that the answers can take on the connection
}

// nextBatch returns the request for what follows the record last in a log of the given state.
// A short log counts for no more than its size, so that many of them are read at once.
func nextBatch(last uint64, state jetstream.StreamState) batch {
	count := min(fetchRecords, state.LastSeq-last, state.Msgs)
	// The server ends a batch after the record that passes fetchBytes.
	records := min(fetchBytes+maxAnswer, count*maxAnswer, state.Bytes)
	return batch{from: last + 1, count: int(count), bytes: int64(records + count*recordCost)}
}

// fetch visits a batch. It counts the batch against the budget for as long as any of it may be in flight.
func (j *Journal) fetch(ctx context.Context, budget *semaphore.Weighted, b batch, visit func(number uint64, data []byte) error) error {
	if err := budget.Acquire(ctx, b.bytes); err != nil {
		return err
	}
	defer budget.Release(b.bytes)
	err := j.directGet(ctx, b.from, b.count, visit)
	if err != nil && j.node.Conn.IsConnected() {
		// The server may still hold answers that nobody waits for. Its reply to a ping comes
		// behind them. Without a reply, the client drops the connection, and the answers with it.
		_ = j.node.Conn.FlushTimeout(cluster.LeaseBeats * j.node.Beat())
	}
	return err
}

// directGet visits up to count records, from the first at or after from. Any replica may
// answer. Its answer is never wrong, but may lack the newest records. Unlike a
// consumer, a direct get leaves no state in NATS and needs no leader.
func (j *Journal) directGet(ctx context.Context, from uint64, count int, visit func(number uint64, data []byte) error) error {
	conn := j.node.Conn
	answers, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return err
	}
	defer answers.Unsubscribe() //nolint:errcheck // it fails only if the connection is closed, which does the same
	request := fmt.Appendf(nil, `{"seq":%d,"next_by_subj":%q,"batch":%d,"max_bytes":%d}`, from, j.subject, count, fetchBytes)
	if err := conn.PublishRequest("$JS.API.DIRECT.GET."+j.stream, answers.Subject, request); err != nil {
		return err
	}
	for range count {
		wait, cancel := context.WithTimeout(ctx, requestTimeout)
		m, err := answers.NextMsgWithContext(wait)
		cancel()
		if err != nil {
			return err
		}
		switch status := m.Header.Get("Status"); status {
		case "":
		case "204", "404": // the end of the batch, or of the log
			return nil
		default:
			return fmt.Errorf("JetStream answers a read with %s %s", status, m.Header.Get("Description"))
		}
		number, err := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64)
		if err != nil {
			return err
		}
		previous := m.Header.Get(jetstream.LastSequenceHeader)
		if previous != "" && previous != "0" && previous != strconv.FormatUint(from-1, 10) {
			return errors.New("NATS has lost part of an answer")
		}
		if err := visit(number, m.Data); err != nil {
			return err
		}
		if previous == "" { // The replica's server is too old for batches, and sends only one record.
			return nil
		}
		from = number + 1
	}
	return nil
}
