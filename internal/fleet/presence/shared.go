package presence

import (
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

// A sharedName is what is remembered of a shared token's name. Its instances are forgotten
// as they leave, so without this record the name would seem never to have connected.
// It answers a query for that name alone: it is not listed or counted, and has no events.
type sharedName struct {
	terminal      // never online
	instances int // those that are online
}

// countInstance notes that an instance has come online or gone offline.
func (f *Table) countInstance(now time.Time, instance *terminal, online bool) {
	base := name.Base(instance.name)
	shared := f.shared[base]
	if shared == nil {
		shared = &sharedName{terminal: terminal{name: base, kind: nat.Unknown.String()}}
		f.shared[base] = shared
	}
	if online {
		shared.instances++
	} else {
		shared.instances--
		shared.heardUntil(now, now.Sub(time.UnixMilli(instance.lastSeen)))
		shared.left, shared.public, shared.kind = instance.left, instance.public, instance.kind
	}

	first, last := online && shared.instances == 1, shared.instances == 0
	if first {
		// Nobody is shown this unless the gateway stops before the last instance has left.
		shared.lastSeen, shared.left = now.UnixMilli(), leftByRestart
	}
	// If an ordinary token has had the same name, its terminal owns the place in the store.
	if (first || last) && f.SharedChanged != nil && f.find(base) == nil {
		f.SharedChanged(shared.record(now))
	}
}

func (s *sharedName) record(now time.Time) *wire.Terminal {
	record := s.snapshot(now)
	record.Shared = true
	return record
}
