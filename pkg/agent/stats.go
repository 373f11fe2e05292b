package agent

// Stats are an Agent's counts since it started, and what it holds now.
type Stats struct {
	// Connections counts the connections to a gateway that were made. All but the first are reconnections.
	Connections uint64

	// Notified, Requested and Sent count the messages that Notify, Request and Send have taken.
	Notified, Requested, Sent uint64
	// Stored and Refused count the receipts that have resolved without an error, and with one.
	Stored, Refused uint64

	// Received counts the messages of all kinds that have arrived, except for replies.
	Received uint64
	// Redelivered counts those among them that had Redelivered set.
	Redelivered uint64
	// Rejected counts the persistent messages that were rejected, by a handler's error or otherwise.
	Rejected uint64

	// Unsettled is how many received persistent messages await an outcome, including those that are only prefetched.
	Unsettled int
	// OutboxMessages and OutboxBytes are what the [Outbox] holds.
	OutboxMessages, OutboxBytes int
}

// Stats returns the Agent's statistics.
func (a *Agent) Stats() Stats {
	a.mu.Lock()
	defer a.mu.Unlock()
	stats := a.stats
	for _, s := range a.subs {
		stats.Unsettled += len(s.unsettled)
	}
	if o := a.outbox; o != nil {
		stats.OutboxMessages = len(o.entries)
		stats.OutboxBytes = o.bytes
	}
	return stats
}

// countAnswer counts a receipt that has resolved with err.
func (s *Stats) countAnswer(err error) {
	if err == nil {
		s.Stored++
	} else {
		s.Refused++
	}
}
