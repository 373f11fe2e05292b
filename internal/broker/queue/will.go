package queue

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A will is a message that a client leaves at Join, to be sent if it goes away without a goodbye.
// It is stored in the client's partition, so it is sent even if the client's gateway dies.
//
// It is sent once the client has been away for the will's delay. If it was the gateway that ended the
// connection, or if nobody can say, the client has at least the grace period. A new connection under
// the same name replaces the will, so an old "offline" never follows the new "online".

const (
	// MaxWillDelay is the longest delay of a will.
	MaxWillDelay = 24 * time.Hour
	// maxWaitingWills bounds the wills of one token name whose delays are running. A further one is sent at once.
	maxWaitingWills = 100_000
)

// A will is all that memory holds of one. Its message stays in the store.
type will struct {
	key    string // the name by which its client is reached
	client string // the instance name
	number uint64 // its record's number in the cache
	delay  int64  // in milliseconds
	due    int64  // in uptime, or 0 while its client is connected
	failed bool   // EndWill has confirmed that its connection has failed.
	urgent bool   // Its client's session has ended, so its delay no longer applies.
}

// wills are those of one Engine.
type wills struct {
	byKey   map[string]*will
	timers  deadlines[*will]
	waiting map[string]int // how many have their timers running, by token name
}

// of returns a client's will, or nil.
func (ws *wills) of(client string) *will {
	for _, key := range [...]string{client, name.Base(client)} {
		if w := ws.byKey[key]; w != nil && w.client == client {
			return w
		}
	}
	return nil
}

// replaceWill gives a name the will of its new connection, if that has one, and drops any earlier will.
func (e *Engine) replaceWill(options ClientOptions) {
	key := options.Client
	if options.Sole {
		key = name.Base(key)
	}
	switch earlier := e.wills.byKey[key]; {
	case earlier == nil:
	case earlier.failed && options.StartsAfresh:
		e.sendWill(earlier)
	default:
		e.dropWill(earlier)
	}
	if options.Will == nil {
		return
	}
	record := &storepb.WillRecord{Client: options.Client, Delay: options.Will.Decoded.Delay, Envelope: codec.Encode(options.Will.Envelope)}
	encoded := codec.Encode(record)
	w := e.registerWill(key, record)
	e.cache.put(w.number, encoded)
	e.turn.writes = append(e.turn.writes, Write{Key: []byte(willPrefix + key), Value: encoded})
	e.turn.sync = true
}

func (e *Engine) loadWill(key, value []byte) error {
	var record storepb.WillRecord
	if err := proto.Unmarshal(value, &record); err != nil {
		return err
	}
	e.registerWill(string(key), &record)
	return nil
}

func (e *Engine) registerWill(key string, record *storepb.WillRecord) *will {
	w := &will{key: key, client: record.Client, number: e.nextNumber(), delay: int64(record.Delay)}
	e.wills.byKey[key] = w
	return w
}

// EndWill reports why a client's connection is ending. With send, the client has failed, and its will is
// sent after its delay. Otherwise the will is dropped. Call EndWill before Leave, or not at all if the gateway is the cause.
func (e *Engine) EndWill(client string, send bool, done func()) {
	e.calls.submit(client, beforeLater, func() {
		switch w := e.wills.of(client); {
		case w == nil:
		case !send:
			e.dropWill(w)
		case w.delay == 0 || w.urgent || e.wills.waiting[name.Base(client)] >= maxWaitingWills:
			e.sendWill(w)
		default:
			w.failed = true
			e.startWillTimer(w, 0)
		}
		e.confirmOwnership()
		e.afterCommit(done)
	})
}

// startWillTimer has a will sent after its delay, but no sooner than least. It leaves a timer that is running as it is. w may be nil.
func (e *Engine) startWillTimer(w *will, least time.Duration) {
	if w == nil || w.due != 0 {
		return
	}
	w.due = e.uptime + max(w.delay, least.Milliseconds())
	e.wills.timers.add(w.due, w.number, w)
	e.wills.waiting[name.Base(w.client)]++
}

// hastenWill ends the delay of a client's will, if it has one. The client has nothing left to come back to.
func (e *Engine) hastenWill(client string) {
	w := e.wills.of(client)
	if w == nil {
		return
	}
	w.urgent = true
	if w.failed {
		e.wills.timers.remove(w.due, w.number)
		w.due = e.uptime
		e.wills.timers.add(w.due, w.number, w)
	}
}

func (e *Engine) dropWill(w *will) {
	delete(e.wills.byKey, w.key)
	e.deleteRecord([]byte(willPrefix + w.key))
	e.turn.sync = true
	if w.due == 0 {
		return
	}
	e.wills.timers.remove(w.due, w.number)
	tokenName := name.Base(w.client)
	e.wills.waiting[tokenName]--
	if e.wills.waiting[tokenName] == 0 {
		delete(e.wills.waiting, tokenName)
	}
}

// sendWill sends a will's message, stamped with the present time, in the commit that deletes the will.
func (e *Engine) sendWill(w *will) {
	var record storepb.WillRecord
	if encoded, cached := e.cache.get(w.number); cached {
		e.failTurn(proto.Unmarshal(encoded, &record))
	} else if !e.getRecord([]byte(willPrefix+w.key), &record) {
		e.failTurn(errDamaged)
	}
	e.dropWill(w)
	e.turn.work += 1 + len(record.Envelope)/bytesPerUnit

	left := e.decode(record.Envelope)
	lifetime := max(left.Expires-left.Time-w.delay, 0) // It counts from now, and is 0 for unlimited.
	left.Decoded.Delay = 0
	left.Decoded.Ttl = uint64(lifetime)
	m, failure := NewMessage(left.From, left.To, wire.MessageID(0, e.nextNumber()), codec.Encode(left.Decoded), time.UnixMilli(e.now))
	if failure != nil { // The will was checked as a message when its client left it.
		e.failTurn(errDamaged)
		return
	}
	e.enqueueBestEffort(m)
	e.metrics.willsSent.Inc()
	if !e.isLocal(m.To) {
		e.outbox.target(e.outbox.Of(m.To)).noteWill(m.From)
	}
}

// AfterJoin is AfterClient that also waits until the will of the client's previous connection, if that has been sent,
// is stored in its partition. Otherwise the client's first message could overtake it.
func (e *Engine) AfterJoin(client string, done func()) {
	e.calls.submit(client, inFlow, func() {
		var targets []int
		for partition, t := range e.outbox.targets {
			if t.wills[client] != 0 || t.wills[name.Base(client)] != 0 {
				targets = append(targets, partition)
			}
		}
		e.afterDelivery(done, targets...)
	})
}
