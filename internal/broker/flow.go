package broker

// Notifications are under credit-based flow control. A sender may have gateway.window bytes of them
// on their way to each destination. It gets that credit back when they leave the gateway, so a
// slow receiver slows down its senders, and only their messages to that receiver.

// maxRefundsDue limits how many of an endpoint's flows can have a refund that is too small to send yet.
const maxRefundsDue = 256

// A creditFlow is one sender's spent credit for one destination. It exists only while some is spent. Its sender's mu guards it.
type creditFlow struct {
	sender    *endpoint
	to        string
	topic     bool
	allowed   bool // by the sender's grants
	spent     int  // as the sender will see it once all frames have arrived
	refundDue int  // the part of spent that the sender is to get back
}

// addFlow starts the flow for a destination. The caller holds e.mu.
func (e *endpoint) addFlow(to string) *creditFlow {
	if e.flows == nil {
		e.flows = make(map[string]*creditFlow)
	}
	f := &creditFlow{sender: e, to: to}
	e.flows[to] = f
	return f
}

// refund frees credit. The sender is told once the amount is worth a frame, or else by the Monitor.
func (f *creditFlow) refund(credit int) {
	e := f.sender
	e.mu.Lock()
	defer e.mu.Unlock()
	if f.refundDue == 0 {
		e.refundsDue = append(e.refundsDue, f)
	}
	f.refundDue += credit
	if f.refundDue >= e.broker.settings.Window/4 || len(e.refundsDue) >= maxRefundsDue {
		e.sendRefunds()
	}
}

// sendRefunds gives back all the credit that is due. The caller holds e.mu.
func (e *endpoint) sendRefunds() {
	if len(e.refundsDue) == 0 {
		return
	}
	for _, f := range e.refundsDue {
		e.out.Refund(f.to, f.refundDue)
		f.spent -= f.refundDue
		f.refundDue = 0
		if f.spent == 0 {
			delete(e.flows, f.to)
		}
	}
	e.refundsDue = nil
	if len(e.flows) == 0 {
		e.flows = nil
	}
	e.out.Flush()
}

// hasCredit reports whether the endpoint may send a further notification to a destination.
func (e *endpoint) hasCredit(to string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	f := e.flows[to]
	return f == nil || f.spent < e.broker.settings.Window
}
