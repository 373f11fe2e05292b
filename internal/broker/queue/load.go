package queue

import (
	"cmp"
	"encoding/binary"
	"errors"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
)

// load rebuilds memory from the store. It reads entries, not messages, so its
// time follows their number and not their size.
func (e *Engine) load() error {
	counter, err := e.store.Get([]byte(counterKey))
	if err != nil {
		return err
	}
	// The clock keeps numbers from being used twice where the store cannot: after
	// unsynced commits were lost, or a back-up was restored.
	e.counter = uint64(max(time.Now().UnixNano(), 0))
	if len(counter) == 8 {
		e.counter = max(e.counter, binary.BigEndian.Uint64(counter))
	}
	bodies := make(map[uint64]*body)
	err = errors.Join(
		ReadAll(e.store, queuePrefix, e.loadQueue),
		ReadAll(e.store, entryPrefix, func(key, value []byte) error { return e.loadPage(key, value, bodies) }),
		ReadAll(e.store, outboxPrefix, e.loadLetter),
		ReadAll(e.store, markPrefix, e.loadMark),
	)
	if err != nil {
		return err
	}
	for _, b := range bodies {
		if b.left == 0 { // Its copies were transient.
			e.dropBody(b, 0)
		}
	}
	for client := range e.clients {
		if e.outbox == nil && strings.HasPrefix(client, standInPrefix) { // only a partition has them
			return errDamaged
		}
	}
	return e.declare()
}

// cutAll treats a restart as a cut of every link. The grace starts when clients
// can come back, however long the load took.
func (e *Engine) cutAll() {
	e.readClock()
	for _, c := range e.clients {
		e.sole[name.Base(c.name)] = c
		e.cut(c)
	}
}

func (e *Engine) loadQueue(key, value []byte) error {
	dest := string(key)
	if isMailbox(dest) {
		return nil
	}
	var r storepb.QueueRecord
	if err := proto.Unmarshal(value, &r); err != nil {
		return err
	}
	filter, err := selector.Compile(r.Selector)
	if err != nil {
		return err
	}
	q := e.admit(dest, &r)
	if r.Topic != "" {
		e.follow(q, &feed{r.Topic, filter, r.NotFrom, r.DropOldest})
	}
	return nil
}

// declare makes the queues that the settings name.
func (e *Engine) declare() error {
	e.create(name.DeadLetters, "")
	for _, d := range e.settings.Declare {
		if d.pattern() || d.isTopic() || name.KindOf(d.Name) == name.Durable && d.Topic == "" || !e.here(cmp.Or(d.Topic, d.Name)) {
			continue
		}
		q := e.create(d.Name, "")
		if d.Topic != "" {
			filter, err := selector.Compile(d.Selector)
			if err != nil {
				return err
			}
			e.follow(q, &feed{topic: d.Topic, selector: filter})
			e.save(q)
		}
	}
	return nil
}
