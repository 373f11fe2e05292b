package broker

import (
	"strconv"

	"github.com/mooring/mooring/pkg/wire"
)

// A loan is a sender's credit while its notifications are with a Peer. That gives it
// back as they leave, so a slow receiver there holds up its senders and not the trunk.
type loan struct {
	key  []byte
	flow *flow
	cost int
}

func (p *Remote) lend(f *flow, cost int) (key []byte) {
	lent := p.lent[f]
	if lent == nil {
		p.lastLoan++
		lent = &loan{key: strconv.AppendUint(nil, p.lastLoan, 36), flow: f}
		p.lent[f], p.loans[string(lent.key)] = lent, lent
	}
	lent.cost += cost
	return lent.key
}

func (p *Remote) onCredit(credit *wire.Credit) error {
	p.link.mu.Lock()
	lent := p.loans[credit.To]
	if lent == nil || credit.Live > uint64(lent.cost) {
		p.link.mu.Unlock()
		return wire.Fail(wire.Code_CODE_PROTOCOL, "it gave back credit that it was not lent")
	}
	lent.cost -= int(credit.Live)
	if lent.cost == 0 {
		delete(p.loans, credit.To)
		delete(p.lent, lent.flow)
	}
	p.link.mu.Unlock()
	lent.flow.refund(int(credit.Live))
	return nil
}

// borrow is spend for a Peer's link, whose flows go by the keys of loans.
func (l *link) borrow(key []byte, cost int) *flow {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.flows[string(key)]
	if f == nil {
		f = &flow{link: l, to: string(key)}
		if l.flows == nil {
			l.flows = make(map[string]*flow)
		}
		l.flows[f.to] = f
	}
	f.spent += cost
	return f
}
