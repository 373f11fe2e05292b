package queue

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/storepb"
)

// An outbox holds a partition's effects on the others. A letter is committed with its
// cause, and stays until its target has committed it along with its number. So it
// takes effect once and in order, however often either side changes hands.
type outbox struct {
	Share
	trays    map[int]*tray  // by target
	received map[int]uint64 // by source: the last number taken
}

// A tray is what memory knows of the letters for one partition.
type tray struct {
	posted, delivered uint64 // the last number of each
	waiters           []waiter
}

type waiter struct {
	number uint64
	done   func()
}

func trayKey(target int) string { return fmt.Sprintf("%s%03d", outboxPrefix, target) }

func (o *outbox) tray(target int) *tray {
	if o.trays[target] == nil {
		o.trays[target] = new(tray)
	}
	return o.trays[target]
}

func (e *Engine) loadLetter(key, _ []byte) error {
	var target int
	if _, err := fmt.Sscanf(string(key), "%3d", &target); err != nil || len(key) != 3+8 || e.outbox == nil {
		return errDamaged
	}
	e.outbox.tray(target).posted = binary.BigEndian.Uint64(key[3:])
	return nil
}

func (e *Engine) post(target int, letter *storepb.Letter) {
	t := e.outbox.tray(target)
	t.posted = e.nextNumber()
	e.put(numberKey(trayKey(target), t.posted), letter)
	e.turn.sync = true
	e.turn.spent += len(letter.Parcels)
	e.then(func() { e.outbox.Posted(target) })
}

// afterDelivery runs an effect once the targets have all that has been posted to them.
func (e *Engine) afterDelivery(effect func(), targets ...int) {
	left := 1
	done := func() {
		left--
		if left == 0 {
			effect()
		}
	}
	for _, target := range targets {
		if t := e.outbox.tray(target); t.delivered < t.posted {
			t.waiters, left = append(t.waiters, waiter{t.posted, done}), left+1
		}
	}
	e.then(done)
}

// Flush calls done once all that is in the outbox has taken effect.
func (e *Engine) Flush(done func()) {
	e.do(func() { e.afterDelivery(done, slices.Collect(maps.Keys(e.outbox.trays))...) })
}

// Letters reads the next ones for a partition, up to about limit bytes, from an Engine's store.
func Letters(store Store, target int, after uint64, limit int) (numbers []uint64, letters [][]byte, err error) {
	prefix := trayKey(target)
	err = store.Scan([]byte(prefix), numberKey(prefix, after+1), func(key, value []byte) bool {
		numbers, letters = append(numbers, binary.BigEndian.Uint64(key[len(prefix):])), append(letters, slices.Clone(value))
		limit -= len(value) + 64
		return limit > 0
	})
	return numbers, letters, err
}

// Receive applies those of another partition's letters that it has not applied before.
func (e *Engine) Receive(source int, numbers []uint64, letters [][]byte, done func()) {
	e.do(func() {
		key := fmt.Appendf(nil, "%s%03d", receivedPrefix, source)
		last, known := e.outbox.received[source]
		if !known {
			var r storepb.Mark
			e.get(key, &r)
			last = r.Id
		}
		for i, number := range numbers {
			if number > last {
				last = number
				e.apply(source, letters[i])
			}
		}
		e.outbox.received[source] = last
		e.put(key, &storepb.Mark{Id: last, Time: e.now})
		e.turn.sync = true
		e.then(done)
	})
}

func (e *Engine) apply(source int, encoded []byte) {
	var letter storepb.Letter
	e.fail(proto.Unmarshal(encoded, &letter))
	if letter.Verdict == storepb.Verdict_VERDICT_WANTED {
		e.abandon(letter.Client, letter.Id, source)
	} else if letter.Verdict != storepb.Verdict_VERDICT_UNSPECIFIED {
		e.unpin(&letter)
	}
	for _, parcel := range letter.Parcels {
		e.unpack(parcel)
	}
}

// Delivered drops the letters that their target has received.
func (e *Engine) Delivered(target int, numbers []uint64) {
	e.do(func() {
		t, prefix := e.outbox.tray(target), trayKey(target)
		for _, t.delivered = range numbers {
			e.drop(numberKey(prefix, t.delivered))
		}
		for len(t.waiters) > 0 && t.waiters[0].number <= t.delivered {
			e.then(t.waiters[0].done)
			t.waiters[0], t.waiters = waiter{}, t.waiters[1:]
		}
	})
}
