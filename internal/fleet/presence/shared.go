package presence

import (
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

// A sharedName is the record of a shared token's name. Instances are forgotten when they leave,
// so without this record the name would seem never to have connected. The record only answers a
// query for exactly that name: it is not listed or counted, and causes no presence events.
type sharedName struct {
	terminal      // never online
	instances int // the number of instances that are online
}

// countInstance records that an instance has come online or gone offline.
func (table *Table) countInstance(now time.Time, instance *terminal, online bool) {
	base := name.Base(instance.name)
	shared := table.shared[base]
	if shared == nil {
		shared = &sharedName{terminal: terminal{name: base, kind: nat.Unknown.String()}}
		table.shared[base] = shared
	}
	if online {
		table.instances++
		shared.instances++
	} else {
		table.instances--
		shared.instances--
		shared.updateLastSeen(now, now.Sub(time.UnixMilli(instance.lastSeen)))
		shared.left = instance.left
		shared.public = instance.public
		shared.kind = instance.kind
	}

	first := online && shared.instances == 1
	last := shared.instances == 0
	if first {
		// These values are seen only if the gateway stops before the last instance has left.
		shared.lastSeen = now.UnixMilli()
		shared.left = leftByRestart
	}
	// If an ordinary token has used the same name, the stored record belongs to that terminal and must not be overwritten.
	if (first || last) && !table.find(base).wasEverOnline() {
		table.Save(shared.record(now))
	}
}

func (s *sharedName) record(now time.Time) *wire.Terminal {
	record := s.snapshot(now)
	record.Shared = true
	return record
}
