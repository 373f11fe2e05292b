package queue

// A watch tells senders of mail that no consumer will answer.
type watch struct {
	covers func(queue string) bool
	notice func(m *Message, expired bool) *Message
}

// NotifyUndelivered has the Engine send a notice for each message with a reply-to that expires
// in one of the covered queues, or becomes a dead letter there. The two share a
// commit. A notice that is nil or is refused is left out. Call Watch before Run.
func (e *Engine) NotifyUndelivered(covers func(queue string) bool, notice func(m *Message, expired bool) *Message) {
	e.watch = &watch{covers, notice}
}

// giveUp ends a message that has expired or has had its tries.
func (e *Engine) giveUp(kept *entry) {
	expired := kept.expired(e.now)
	var notice *Message
	if w := e.watch; w != nil && w.covers(kept.queue.name) {
		if m := e.decode(kept); m.Decoded.ReplyTo != "" {
			notice = w.notice(m, expired)
		}
	}
	if expired {
		e.discard(kept, "expired")
	} else {
		e.bury(kept)
	}
	if notice != nil {
		e.offer(notice)
	}
}
