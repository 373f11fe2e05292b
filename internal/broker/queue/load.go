package queue

import (
	"encoding/binary"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
)

// load rebuilds the Engine's memory from the store. It reads entries but no envelopes, so its
// time depends on the number of messages and not on their size.
func (e *Engine) load() error {
	counter, err := e.store.Get([]byte(counterKey))
	if err != nil {
		return err
	}
	// The stored counter is too low after unsynced commits were lost, or a back-up was restored.
	// Starting from the clock keeps numbers from being used twice then.
	e.counter = uint64(max(time.Now().UnixNano(), 0))
	if len(counter) == numberSize {
		e.storedCounter = binary.BigEndian.Uint64(counter)
		e.counter = max(e.counter, e.storedCounter)
	}
	bodies := make(map[uint64]*sharedBody)
	err = errors.Join(
		ReadAll(e.store, queuePrefix, e.loadQueue),
		ReadAll(e.store, entryPrefix, func(key, value []byte) error { return e.loadPage(key, value, bodies) }),
		ReadAll(e.store, outboxPrefix, e.loadOutboxEntry),
		ReadAll(e.store, dedupPrefix, e.loadUptime),
		ReadAll(e.store, replicaPrefix, e.loadReplica),
		ReadAll(e.store, retainedPrefix, e.loadRetained),
		ReadAll(e.store, willPrefix, e.loadWill),
		ReadAll(e.store, sessionPrefix, e.loadSession),
		ReadAll(e.store, packetIDPrefix, e.loadPacketID),
	)
	if err != nil {
		return err
	}
	for _, b := range bodies {
		if b.refs == 0 { // Its copies were transient, and have been dropped.
			e.deleteSharedBody(b, 0)
		}
	}
	for client := range e.clients {
		if e.outbox == nil && isPreparedTx(client) { // Only a partition has prepared transactions.
			return errDamaged
		}
	}
	e.retireUnowned()
	return e.createDeclaredQueues()
}

// disconnectAll treats a restart as the loss of every client's connection. Run calls it, and not
// load, so that the grace period starts when clients can come back, however long the load took.
func (e *Engine) disconnectAll() {
	e.readClock()
	for _, c := range e.clients {
		e.soleClients[name.Base(c.name)] = c
		e.disconnect(c)
	}
	for _, w := range e.wills.byKey {
		e.startWillTimer(w, e.settings.Grace)
	}
}

// loadQueue loads one queue's record. A mailbox is left until it is needed.
func (e *Engine) loadQueue(key, value []byte) error {
	dest := string(key)
	if isMailbox(dest) {
		return nil
	}
	var record storepb.QueueRecord
	if err := proto.Unmarshal(value, &record); err != nil {
		return err
	}
	b, err := restoreBinding(dest, &record)
	if err != nil {
		return err
	}
	q := e.registerQueue(dest, &record)
	if b != nil {
		e.setBinding(q, b)
		q.unusedSince = record.UnusedSince
	}
	return nil
}

// createDeclaredQueues creates the dead-letter queue, and those of this Engine's queues that the settings name.
func (e *Engine) createDeclaredQueues() error {
	e.ensureQueue(name.DeadLetters, "")
	for _, d := range e.settings.Declare {
		onlySetsLimits := d.isPattern() || d.isTopic() || name.KindOf(d.Name) == name.Durable && d.Topic == ""
		switch {
		case onlySetsLimits:
		case d.Topic != "":
			if err := e.createDeclaredSubscription(d); err != nil {
				return err
			}
		case e.isLocal(d.Name):
			e.ensureQueue(d.Name, "")
		}
	}
	return nil
}

func (e *Engine) createDeclaredSubscription(d Declared) error {
	b, err := restoreBinding(d.Name, &storepb.QueueRecord{Topic: d.Topic, Selector: d.Selector})
	if err != nil {
		return err
	}
	b.ordered = d.isWebhook() // Messages may come before its consumer has asked for that.
	home := d.Topic
	if b.spans() {
		home = d.Name
	}
	switch {
	case e.isLocal(home):
		q := e.ensureQueue(d.Name, "")
		b.ordered = b.ordered || q.binding != nil && q.binding.ordered
		e.changeBinding(q, b)
	case b.spans() && e.outbox.replicas[d.Name] == nil:
		// This partition may be sent a message before the subscription's home has ever been loaded.
		e.storeReplica(d.Name, b.record())
	}
	return nil
}
