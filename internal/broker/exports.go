package broker

import (
	"maps"
	"slices"
	"sync"

	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/common/name"
)

// exports are this gateway's outlets as its Peers know them: all but those of a
// link's own name, which the Mesh knows better how to keep.
type exports struct {
	mu     sync.RWMutex
	peers  []*link // never changed in place
	byID   map[uint64]*export
	byKey  map[exportKey]*export
	lastID uint64
}

// An export is one outlet that takes its turn with others, or all those of a topic
// that want the same. A message crosses once for these, however many they are.
type export struct {
	follow  *meshpb.Follow
	members map[*outlet]bool
	outlets []*outlet // the members as readers may keep them; nil after one has left, until the next reader
}

type exportKey struct {
	to, selector string
	durable      bool
	only         *outlet
}

func keyOf(dest string, o *outlet) exportKey {
	if name.KindOf(dest) == name.Topic && o.group == "" {
		return exportKey{to: dest, selector: o.selector.String(), durable: o.durable}
	}
	return exportKey{to: dest, only: o}
}

func (e *exports) add(dest string, o *outlet) {
	e.mu.Lock()
	defer e.mu.Unlock()
	key := keyOf(dest, o)
	if x := e.byKey[key]; x != nil {
		x.members[o] = true
		if x.outlets != nil {
			x.outlets = append(x.outlets, o) // writes only past the end of what readers hold
		}
		return
	}
	if e.byKey == nil {
		e.byKey, e.byID = make(map[exportKey]*export), make(map[uint64]*export)
	}
	e.lastID++
	x := &export{
		follow:  &meshpb.Follow{Id: e.lastID, To: dest, Selector: o.selector.String(), Group: o.group, Durable: o.durable},
		members: map[*outlet]bool{o: true},
	}
	if key.only != nil && o.noLocal {
		x.follow.Except = o.link.name
	}
	e.byKey[key], e.byID[e.lastID] = x, x
	e.tell(x.follow)
}

func (e *exports) remove(dest string, o *outlet) {
	e.mu.Lock()
	defer e.mu.Unlock()
	key := keyOf(dest, o)
	x := e.byKey[key]
	if x == nil || !x.members[o] {
		return
	}
	x.outlets = nil
	delete(x.members, o)
	if len(x.members) == 0 {
		delete(e.byKey, key)
		delete(e.byID, x.follow.Id)
		e.tell(&meshpb.Follow{Id: x.follow.Id})
	}
}

func (e *exports) tell(f *meshpb.Follow) {
	for _, l := range e.peers {
		l.send(meshpb.KindFollow, f)
	}
}

func (e *exports) outlets(id uint64) []*outlet {
	e.mu.RLock()
	x := e.byID[id]
	if x == nil || x.outlets != nil {
		defer e.mu.RUnlock()
		return x.list()
	}
	e.mu.RUnlock()
	e.mu.Lock()
	defer e.mu.Unlock()
	return x.list()
}

func (x *export) list() []*outlet {
	if x == nil {
		return nil
	}
	if x.outlets == nil {
		x.outlets = slices.AppendSeq(make([]*outlet, 0, len(x.members)), maps.Keys(x.members))
	}
	return slices.Clip(x.outlets)
}

func (e *exports) addPeer(l *link) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.peers = append(slices.Clip(e.peers), l)
	for _, x := range e.byID {
		l.send(meshpb.KindFollow, x.follow)
	}
}

func (e *exports) removePeer(l *link) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.peers = slices.DeleteFunc(slices.Clone(e.peers), func(peer *link) bool { return peer == l })
}

// links returns those of the Peers.
func (e *exports) links() []*link {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.peers
}
