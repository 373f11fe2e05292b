package fleet

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/pkg/wire"
)

// The gateway that a tracker is connected to works out its state, and sends all of it to the tracker's partition. The partition
// stores it, shows it in `mooring who`, and gives it to the gateway of the tracker's next connection.

func (p *Partition) loadTrackers() error {
	return queue.ReadAll(p.store, queue.TrackerPrefix, func(tracker, value []byte) error {
		var stored registrypb.TrackerUpdate
		err := proto.Unmarshal(value, &stored)
		p.Table.SetTracker(time.UnixMilli(stored.Time), string(tracker), cmp.Or(stored.State, new(wire.Tracker)))
		return err
	})
}

// tracker returns a copy of a tracker's stored state, or nil.
func (p *Partition) tracker(tracker string) *registrypb.TrackerUpdate {
	value := p.get(queue.TrackerPrefix + tracker)
	if value == nil {
		return nil
	}
	stored := new(registrypb.TrackerUpdate)
	p.fail(proto.Unmarshal(value, stored))
	return stored
}

func (p *Partition) putTracker(tracker string, update *registrypb.TrackerUpdate) {
	value, err := proto.Marshal(&registrypb.TrackerUpdate{Time: update.Time, State: update.State, Memory: update.Memory})
	p.fail(err)
	p.put(queue.TrackerPrefix+tracker, value)
	p.Table.SetTracker(time.UnixMilli(update.Time), tracker, update.State)
}

// updateTracker stores a tracker's state. Only the partition knows which SOS has been acknowledged, and no update closes one.
func (p *Partition) updateTracker(update *registrypb.TrackerUpdate) {
	if at, erased := p.erased[update.Name]; erased && update.Time <= at.UnixMilli() || update.State == nil {
		return
	}
	tracker := update.Name
	before, beforeTime := p.Table.Tracker(tracker)
	sos := max(update.State.Sos, before.GetSos())
	switch {
	case before != nil && update.Time < beforeTime: // It comes from a gateway that the tracker has left.
		update = cmp.Or(p.tracker(tracker), update)
	case before != nil && update.Partial:
		update = completed(update, p.tracker(tracker))
	}
	if update.State.Sos != sos || update.State.SosAcknowledged != before.GetSosAcknowledged() {
		update = proto.CloneOf(update) // The caller may send it again.
		update.State.Sos = sos
		update.State.SosAcknowledged = before.GetSosAcknowledged()
	}
	p.putTracker(tracker, update)
}

// completed returns a partial update with what it lacks from the stored record.
func completed(partial, stored *registrypb.TrackerUpdate) *registrypb.TrackerUpdate {
	update := proto.CloneOf(partial)
	update.Memory = cmp.Or(update.Memory, new(registrypb.TrackerMemory))
	update.Memory.Fences = stored.GetMemory().GetFences()
	state, before := update.State, stored.GetState()
	state.Fences = before.GetFences()
	if len(before.GetReadings()) > 0 {
		state.Readings = before.Readings
	}
	if state.Position == nil {
		state.Position = before.GetPosition()
		state.Received = before.GetReceived()
		state.Details = before.GetDetails()
	}
	return update
}

// acknowledge closes a tracker's SOS, unless a later one than that which was seen is open.
func (p *Partition) acknowledge(tracker string, seen int64) *registrypb.RegistryAnswer {
	stored := p.tracker(tracker)
	state := stored.GetState()
	if seen != 0 && seen == state.GetSosAcknowledged() { // The call is being repeated, or someone else was quicker.
		return new(registrypb.RegistryAnswer)
	}
	seen = min(cmp.Or(seen, state.GetSos()), state.GetSos())
	if seen <= state.GetSosAcknowledged() {
		return refusal(wire.Code_CODE_NOBODY, "%q has no open SOS; `mooring who --where sos` lists those that have", tracker)
	}
	state.SosAcknowledged = seen
	p.putTracker(tracker, stored)
	return new(registrypb.RegistryAnswer)
}
