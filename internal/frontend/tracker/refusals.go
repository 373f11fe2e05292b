package tracker

import (
	"encoding/json"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// ServiceName answers an admin's request of type "refused" with a JSON list of Refusal, the latest first.
const ServiceName = name.ServerPrefix + "devices"

const maxRefusals = 1000

// A Refusal is a device that was turned away.
type Refusal struct {
	Protocol string     `json:"protocol"`
	ID       string     `json:"id"` // empty if its address was refused before it could give one
	Address  netip.Addr `json:"address"`
	Why      string     `json:"why"`
	Count    int        `json:"count"`
	Last     time.Time  `json:"last"`
}

// sameDevice reports whether both refusals are of one device.
func (r Refusal) sameDevice(other Refusal) bool {
	return r.ID == other.ID && r.Protocol == other.Protocol && (r.ID != "" || r.Address == other.Address)
}

type refusals struct {
	mu     sync.Mutex
	recent []Refusal // the latest last
}

// add records a refusal, or counts it with the same device's earlier one.
func (r *refusals) add(latest Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	latest.Count = 1
	if i := slices.IndexFunc(r.recent, latest.sameDevice); i >= 0 {
		latest.Count += r.recent[i].Count
		r.recent = slices.Delete(r.recent, i, i+1)
	}
	r.recent = append(r.recent[max(len(r.recent)+1-maxRefusals, 0):], latest)
}

func (r *refusals) list() (*wire.Content, *wire.Failure) {
	r.mu.Lock()
	list := append([]Refusal{}, r.recent...)
	r.mu.Unlock()
	slices.Reverse(list)
	return listRefusals(list)
}

// mergeRefusals makes one list of those of a cluster's gateways.
func mergeRefusals(replies []*wire.Content) (*wire.Content, *wire.Failure) {
	var all []Refusal
	for _, reply := range replies {
		var list []Refusal
		if err := json.Unmarshal(reply.Body, &list); err != nil {
			return nil, toFailure(err)
		}
		all = append(all, list...)
	}
	slices.SortStableFunc(all, func(a, b Refusal) int { return b.Last.Compare(a.Last) })
	list := []Refusal{}
	for _, r := range all {
		if i := slices.IndexFunc(list, r.sameDevice); i >= 0 {
			list[i].Count += r.Count
		} else if len(list) < maxRefusals {
			list = append(list, r)
		}
	}
	return listRefusals(list)
}

func listRefusals(list []Refusal) (*wire.Content, *wire.Failure) {
	body, err := json.Marshal(list)
	if err != nil {
		return nil, toFailure(err)
	}
	return &wire.Content{Body: body, BodyKind: wire.BodyKind_BODY_KIND_TEXT}, nil
}

// Refuse implements device.Refuser.
func (c *connection) Refuse(id, reason string) {
	if isID(id) {
		c.listener.host.broker.RecordRefusal(c.protocol.Name+"/"+id, reason)
	}
	c.recordRefusal(id, reason)
}
