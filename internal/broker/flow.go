package broker

import (
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// maxOwing bounds the flows whose refund waits to be worth a frame.
const maxOwing = 256

// A flow is one link's credit for notifications to one destination. It exists only
// while some is spent. Its link's mu guards it.
type flow struct {
	link    *link
	to      string
	kind    name.Kind
	allowed bool
	spent   int // as the Agent will see it once all frames have arrived
	owed    int // the part of spent that it is due to get back
}

// spend charges a run to its flow. An Agent may send while it is below the window.
func (l *link) spend(r *run) (*flow, error) {
	to, last := r.to, wire.LiveCost(len(r.contents[len(r.contents)-1]))
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.flows[string(to)]
	if f == nil {
		f = &flow{link: l, to: string(to)}
		if err := name.CheckDestination(f.to); err != nil {
			return nil, wire.Fail(wire.Code_CODE_PROTOCOL, "a notification has an %v", err)
		}
		f.kind, f.allowed = name.KindOf(f.to), token.MaySend(l.claims, f.to)
		if l.flows == nil {
			l.flows = make(map[string]*flow)
		}
		l.flows[f.to] = f
	}
	if f.spent+r.cost-last >= l.g.settings.Window {
		return nil, wire.Fail(wire.Code_CODE_PROTOCOL, "it overspent its credit for %q; wait for a Credit frame", f.to)
	}
	f.spent += r.cost
	return f, nil
}

// refund frees credit. The Agent hears of it once that is worth a frame, or from the Monitor.
func (f *flow) refund(cost int) {
	l := f.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.owed == 0 {
		l.owing = append(l.owing, f)
	}
	f.owed += cost
	if f.owed >= l.g.settings.Window/4 || len(l.owing) >= maxOwing {
		l.payBack()
	}
}

// payBack sends all the credit that is owed. The caller holds l.mu.
func (l *link) payBack() {
	if len(l.owing) == 0 {
		return
	}
	for _, f := range l.owing {
		l.queue(wire.KindCredit, &wire.Credit{To: f.to, Live: uint64(f.owed)})
		f.spent, f.owed = f.spent-f.owed, 0
		if f.spent == 0 {
			delete(l.flows, f.to)
		}
	}
	l.owing = nil
	if len(l.flows) == 0 {
		l.flows = nil
	}
	l.out.Flush()
}
