package fleet

import (
	"fmt"
	"maps"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/fleet/label"
	"github.com/mooring/mooring/pkg/wire"
)

// loadRegistry gives the Table the registered names and their labels. The rest of an entry is read from the store when it is needed.
func (p *Partition) loadRegistry() error {
	const batch = 16384
	all := make(map[string]map[string]string)
	err := queue.ReadAll(p.store, queue.RegistryPrefix, func(terminal, value []byte) error {
		var entry registrypb.RegistryEntry
		err := proto.Unmarshal(value, &entry)
		all[string(terminal)] = entry.Labels
		if len(all) == batch { // The Table shares the labels' strings, so a batch takes far more memory here than there.
			p.Table.Register(all)
			clear(all)
		}
		return err
	})
	p.Table.Register(all)
	return err
}

// entry returns a copy of a name's entry, or nil if it is not registered.
func (p *Partition) entry(terminal string) *registrypb.RegistryEntry {
	value := p.get(queue.RegistryPrefix + terminal)
	if value == nil {
		return nil
	}
	entry := new(registrypb.RegistryEntry)
	p.fail(proto.Unmarshal(value, entry))
	return entry
}

// entryOrNew is entry for a name that is about to be registered.
func (p *Partition) entryOrNew(terminal string) (_ *registrypb.RegistryEntry, isNew bool) {
	if entry := p.entry(terminal); entry != nil {
		return entry, false
	}
	return new(registrypb.RegistryEntry), true
}

func (p *Partition) putEntry(terminal string, entry *registrypb.RegistryEntry) {
	value, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, entry) // An empty entry must not be nil, which would delete it.
	p.fail(err)
	p.put(queue.RegistryPrefix+terminal, value)
	if p.turn.labels == nil {
		p.turn.labels = make(map[string]map[string]string)
	}
	p.turn.labels[terminal] = entry.Labels
}

// checkSpace refuses a change that would add to a full disk.
func (p *Partition) checkSpace() *registrypb.RegistryAnswer {
	if err := p.store.CheckSpace(); err != nil {
		return refusal(wire.Code_CODE_DISK_FULL, "%v", err)
	}
	return nil
}

// register applies all of a change, or none of it. The Directory has checked its names and normalized its labels.
func (p *Partition) register(change *wire.RegistryChange, actor string) *registrypb.RegistryAnswer {
	if full := p.checkSpace(); full != nil {
		return full
	}
	result := new(wire.RegistryResult)
	var apply []func()
	for _, r := range change.Registrations {
		entry, isNew := p.entryOrNew(r.Name)
		labels := make(map[string]string)
		maps.Copy(labels, entry.Labels)
		maps.Copy(labels, r.Labels)
		maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
		action := "labelled"
		switch {
		case len(labels) > label.MaxLabels:
			cause := fmt.Sprintf("%q would have %d labels, limit %d; remove some", r.Name, len(labels), label.MaxLabels)
			return &registrypb.RegistryAnswer{Registered: &wire.RegistryResult{Refused: r.Name, Cause: cause}}
		case isNew:
			result.Created++
			action = "registered"
		case maps.Equal(labels, entry.Labels):
			continue
		}
		changed := maps.Clone(r.Labels)
		maps.DeleteFunc(changed, func(key, value string) bool { return entry.Labels[key] == value })
		apply = append(apply, func() {
			entry.Labels = labels
			p.putEntry(r.Name, entry)
			p.record(AuditRecord(time.Now(), actor, action, r.Name, label.Format(changed)))
		})
	}
	if !change.Check {
		for _, step := range apply {
			step()
		}
	}
	return &registrypb.RegistryAnswer{Registered: result}
}

// take registers a name as having an owner. It answers with the entry as it was before.
func (p *Partition) take(terminal string, credential *registrypb.Credential) *registrypb.RegistryAnswer {
	if full := p.checkSpace(); full != nil {
		return full
	}
	before := p.entry(terminal)
	entry, _ := p.entryOrNew(terminal)
	entry.Taken = true
	entry.Claim = nil
	if credential.GetClaims() != nil {
		entry.Credential = credential
	}
	p.putEntry(terminal, entry)
	return &registrypb.RegistryAnswer{Entry: before}
}

// unregister deletes a name's entry, and answers with it.
func (p *Partition) unregister(terminal string) *registrypb.RegistryAnswer {
	answer := &registrypb.RegistryAnswer{Entry: p.entry(terminal)}
	if answer.Entry != nil {
		p.put(queue.RegistryPrefix+terminal, nil)
		p.commit() // A later call of this turn may register the name again.
		p.Table.Unregister(terminal)
	}
	return answer
}
