package broker

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mooring/mooring/internal/codec/meshpb"
)

// exports tell the other gateways of this gateway's subscribers, so that they can route to them.
type exports struct {
	mu      sync.RWMutex
	remotes []*Remote // never changed in place, so readers may keep it
	byID    map[uint64]*export
	byKey   map[exportKey]*export
	lastID  uint64
}

// An export is what another gateway sees as one subscriber. Subscribers of a topic that all want the
// same messages share one export, so that each message crosses the trunk only once. A subscriber
// that takes turns with others has an export of its own.
type export struct {
	announcement *meshpb.Follow
	members      map[*subscriber]bool
	list         []*subscriber // the members, as a slice that readers may keep; nil when it must be rebuilt
}

type exportKey struct {
	to, selector string
	grants       string
	durable      bool
	only         *subscriber // nil if the export is shared
}

// exportKeyOf is given one of a subscriber's routes, or its first topic.
func exportKeyOf(dest string, s *subscriber) exportKey {
	if s.topics == nil || s.isShared() {
		return exportKey{to: dest, only: s}
	}
	const separator = "\x00" // No name holds it.
	filter := s.Filter()
	return exportKey{
		to: strings.Join(filter.Topics(), separator), grants: strings.Join(filter.Grants(), separator),
		selector: s.selector.String(), durable: s.durable,
	}
}

func (e *exports) add(dest string, s *subscriber) {
	e.mu.Lock()
	defer e.mu.Unlock()
	key := exportKeyOf(dest, s)
	if x := e.byKey[key]; x != nil {
		x.members[s] = true
		if x.list != nil {
			x.list = append(x.list, s) // This writes only past the end of what readers hold.
		}
		return
	}
	if e.byKey == nil {
		e.byKey = make(map[exportKey]*export)
		e.byID = make(map[uint64]*export)
	}
	e.lastID++
	x := &export{
		announcement: &meshpb.Follow{Id: e.lastID, To: dest, Selector: s.selector.String(), Durable: s.durable},
		members:      map[*subscriber]bool{s: true},
	}
	if s.isShared() {
		x.announcement.Group = s.topics.group
		x.announcement.Except = s.topics.excluded
	}
	if s.topics != nil {
		x.announcement.Topics = s.Filter().Topics()[1:]
		x.announcement.Grants = s.Filter().Grants()
		x.announcement.Ordered = s.topics.ordered
	}
	e.byKey[key] = x
	e.byID[e.lastID] = x
	announce(x.announcement, e.remotes...)
}

func (e *exports) remove(dest string, s *subscriber) {
	e.mu.Lock()
	defer e.mu.Unlock()
	key := exportKeyOf(dest, s)
	x := e.byKey[key]
	if x == nil || !x.members[s] {
		return
	}
	delete(x.members, s)
	x.list = nil
	if len(x.members) == 0 {
		delete(e.byKey, key)
		delete(e.byID, x.announcement.Id)
		announce(&meshpb.Follow{Id: x.announcement.Id}, e.remotes...)
	}
}

func announce(export *meshpb.Follow, remotes ...*Remote) {
	for _, r := range remotes {
		r.trunk.writeFrame(meshpb.KindFollow, export)
		r.trunk.Flush()
	}
}

// subscribers returns the members of an export, which the caller must not change.
func (e *exports) subscribers(id uint64) []*subscriber {
	var list []*subscriber
	e.mu.RLock()
	x := e.byID[id]
	if x != nil {
		list = x.list
	}
	e.mu.RUnlock()
	if x != nil && list == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		x.list = slices.Collect(maps.Keys(x.members))
		list = x.list
	}
	return slices.Clip(list)
}

func (e *exports) addRemote(r *Remote) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.remotes = append(slices.Clip(e.remotes), r)
	for _, x := range e.byID {
		announce(x.announcement, r)
	}
}

func (e *exports) removeRemote(r *Remote) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.remotes = slices.DeleteFunc(slices.Clone(e.remotes), func(other *Remote) bool { return other == r })
}

func (e *exports) allRemotes() []*Remote {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.remotes
}
