package broker

import (
	"time"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxSessionRequests limits a Session's requests in flight. Past it, the Session is not Writable.
	maxSessionRequests = 1024
	// forever is a time to live so long that the client must mean none.
	forever = 100 * 365 * 24 * time.Hour
)

// A Message is what a Session sends. Its texts must be valid UTF-8.
type Message struct {
	To      string
	Content *wire.Content
	// Expires is a Unix time in milliseconds, or 0 for never. It is for protocols that give a
	// time and not a time to live, and applies only to persistent messages.
	Expires int64
	// Producer and Sequence, unless 0, identify a persistent message that the client may send again on a later connection
	// of its SessionOptions.Instance. It is then stored only once. Sequence must rise with each of a Producer's messages.
	Producer, Sequence uint64
}

// CheckSend says why the client may not send to a destination, if so.
func (s *Session) CheckSend(to string) *wire.Failure { return s.client.CheckSend(to) }

// Publish sends a persistent message, and calls done once it is stored. If it is refused, so are the later
// ones to the same destination that are on their way by then, so that no gap opens unnoticed.
//
// Two kinds of message are dropped, and count as stored: one that has expired already, and one to a
// temporary destination whose owner has gone. A worker must not fail because its caller gave up.
// With SessionOptions.DeclaresTemporary, the second kind is refused.
func (s *Session) Publish(m *Message, done Done) {
	if failure := s.checkSend(m); failure != nil {
		done(failure)
		return
	}
	if name.IsTemporary(m.To) && !s.options.DeclaresTemporary {
		done = ignoringGone(done)
	}
	s.enqueue(m, done)
}

// ignoringGone returns a Done for a message to a temporary destination, to which it is no failure that this has gone.
func ignoringGone(done Done) Done {
	return func(failure *wire.Failure) {
		if code := failure.GetCode(); code == wire.Code_CODE_NOBODY || code == wire.Code_CODE_GAP {
			failure = nil
		}
		done(failure)
	}
}

func (s *Session) enqueue(m *Message, done Done) {
	content, alive := s.encodePersistent(m)
	if !alive {
		done(nil)
		return
	}
	s.send(m, content, done)
	s.flushSoon()
}

// encodePersistent returns a message's content with its time to live as of now, and whether it can still be delivered.
func (s *Session) encodePersistent(m *Message) (content []byte, alive bool) {
	if ttl := m.Expires - time.Now().UnixMilli(); m.Expires != 0 && ttl < forever.Milliseconds() {
		if ttl <= int64(m.Content.Delay) {
			if s.options.Expired != nil {
				s.options.Expired()
			}
			return nil, false
		}
		m.Content.Ttl = uint64(ttl)
	}
	return codec.Encode(m.Content), true
}

// checkNonPersistent is checkSend for a notification or a request.
func (s *Session) checkNonPersistent(m *Message) *wire.Failure {
	if m.Content.Retain {
		return invalid("a retained value is stored; send it as a persistent message")
	}
	return s.checkSend(m)
}

// Notify sends a non-persistent message, which is delivered at most once. Call it only while the Session is Writable.
func (s *Session) Notify(m *Message) *wire.Failure {
	if failure := s.checkNonPersistent(m); failure != nil {
		return failure
	}
	s.notify(m)
	s.flushSoon()
	return nil
}

// Request sends a request, and calls done with the reply or with the reason why there is none. A timeout of 0 means 30 s.
// If it refuses the request at once, it returns the failure, and does not call done.
func (s *Session) Request(m *Message, timeout time.Duration, done func(*Delivery, *wire.Failure)) *wire.Failure {
	if failure := s.checkNonPersistent(m); failure != nil {
		return failure
	}
	if s.requests == nil {
		s.requests = make(map[uint64]func(*Delivery, *wire.Failure))
	}
	if timeout != 0 {
		timeout = max(timeout, time.Millisecond) // The wire counts milliseconds.
	}
	id := s.nextCallID()
	s.requests[id] = done
	s.client.Request(&codec.Envelope{To: []byte(m.To), ID: id, Timeout: uint64(timeout.Milliseconds()), Content: codec.Encode(m.Content)})
	s.flushSoon()
	return nil
}

// A Reply answers the request of a Delivery, with either a content or a failure.
type Reply struct {
	RequestID uint64
	Content   *wire.Content
	Failure   *wire.Failure
}

// Reply answers a request. If that has ended already, the reply is dropped and counted.
func (s *Session) Reply(r Reply) *wire.Failure {
	failure := s.reply(r)
	s.flushSoon()
	return failure
}
