package broker

import (
	"cmp"
	"math"
	"sync/atomic"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// A sessionCore is what a Session and a ResumableSession have in common: the way to their connection's
// Receiver, and the bookkeeping of what they send. Its callers flush the Client.
type sessionCore struct {
	client *Client
	conn   SessionConn

	closeReason atomic.Pointer[wire.Failure]
	paused      atomic.Bool // The last call of Writable returned false.
	brief       bool        // as in queue.Batch

	series      uint64 // of its calls' ids, if those start again with each connection of one instance; otherwise 0
	lastCallID  uint64
	chains      map[chainKey]*chain
	outOfCredit string // a destination whose credit for notifications has run out, if any
}

// writable reports whether the session can take a further call, given whether anything but its credit allows that.
func (s *sessionCore) writable(otherwise bool) bool {
	if s.outOfCredit != "" && s.client.hasCredit(s.outOfCredit) {
		s.outOfCredit = ""
	}
	writable := otherwise && s.outOfCredit == "" && s.client.UnansweredBytes() < wire.KeptWindow
	s.paused.Store(!writable)
	return writable
}

// keepAliveIfPaused keeps a client from counting as idle while it is not being read.
func (s *sessionCore) keepAliveIfPaused() {
	if s.paused.Load() {
		s.client.MarkHeard()
	}
}

// reasonToClose returns nil while the session and its connection are open.
func (s *sessionCore) reasonToClose() *wire.Failure {
	return cmp.Or(s.closeReason.Load(), s.conn.CloseReason())
}

// close unregisters the client. With forGood, it gets no grace period.
func (s *sessionCore) close(reason *wire.Failure, forGood bool) {
	s.closeReason.Store(reason)

	// A client that has gone will not see the deliveries that wait, so they must not count against their
	// messages' tries. Any other client is still sent them as its connection closes.
	gone := reason.Code == wire.Code_CODE_CUT || reason.Code == wire.Code_CODE_IDLE || reason.Code == wire.Code_CODE_SLOW
	if gone && s.client.hasUnwrittenDeliveries() {
		s.conn.Discard()
	} else {
		s.client.markWritten(math.MaxInt64)
	}
	s.client.Close(forGood)
}

// newWill returns a will as the queues take it, or nil for none.
func (s *sessionCore) newWill(will *Message) (*queue.Message, *wire.Failure) {
	if will == nil {
		return nil, nil
	}
	return s.client.NewWill(will.To, codec.Encode(will.Content))
}

// post has the Receiver run task, unless the session is closed by then. Any goroutine may call it.
func (s *sessionCore) post(task func()) {
	s.conn.Post(func() {
		if s.closeReason.Load() == nil {
			task()
		}
	})
}

// postDone returns a function that any goroutine can call, and that calls done on the Receiver.
func (s *sessionCore) postDone(done Done) func(*wire.Failure) {
	return func(failure *wire.Failure) { s.post(func() { done(failure) }) }
}

func (s *sessionCore) nextCallID() uint64 {
	s.lastCallID++
	return s.lastCallID
}

// postReserved is post for a task whose message has been given to the connection's Reserve.
// That counts it against the limits on the backlog while it waits.
func (s *sessionCore) postReserved(size int, task func()) {
	s.conn.Post(func() {
		s.conn.Release(size)
		if s.closeReason.Load() == nil {
			task()
		}
	})
}

func (s *sessionCore) checkSend(m *Message) *wire.Failure {
	return cmp.Or(s.client.checkReplyTo(m.Content.ReplyTo), s.client.CheckSend(m.To))
}

// send passes a persistent message with its encoded content to the queues.
func (s *sessionCore) send(m *Message, content []byte, done Done) {
	series, id := m.Producer, m.Sequence
	if series == 0 {
		series, id = s.series, s.nextCallID()
	}
	previous, answer := s.extendChain(chainKey{series: series, dest: m.To}, id, done)
	envelope := &codec.Envelope{To: []byte(m.To), ID: id, Previous: previous, Content: content}
	s.conn.Fail(s.client.enqueueWith(sendOptions{series: series, expires: m.Expires, brief: s.brief}, envelope, answer))
}

// A chain is a session's unanswered sends to one destination, or its unanswered commits.
// Each names the one before it, and the queues refuse it if they have refused that one.
type chain struct{ last uint64 }

type chainKey struct {
	series uint64
	dest   string // or queue.CommitChain
}

// extendChain adds a send or a commit to a chain, and names the unanswered one that it must not overtake, if any.
// The function that it returns takes the queues' answer on any goroutine, and passes it on to done.
func (s *sessionCore) extendChain(key chainKey, id uint64, done Done) (previous uint64, answer func(*wire.Failure)) {
	if s.chains == nil {
		s.chains = make(map[chainKey]*chain)
	}
	c := s.chains[key]
	if c == nil {
		c = new(chain)
		s.chains[key] = c
	}
	previous = c.last
	c.last = id
	return previous, s.postDone(func(failure *wire.Failure) {
		// What the client sends after it has learned of a refusal starts a new chain.
		if s.chains[key] == c && (failure != nil || c.last == id) {
			delete(s.chains, key)
		}
		if len(s.chains) == 0 { // A client that sends now and then is not to keep the map.
			s.chains = nil
		}
		done(failure)
	})
}

// notify routes a notification that has been checked.
func (s *sessionCore) notify(m *Message) {
	s.conn.Fail(s.client.Notify([]byte(m.To), [][]byte{codec.Encode(m.Content)}))
	if !s.client.hasCredit(m.To) {
		s.outOfCredit = m.To
	}
}

func (s *sessionCore) reply(r Reply) *wire.Failure {
	if failure := s.client.checkReplyTo(r.Content.GetReplyTo()); failure != nil {
		return failure
	}
	envelope := codec.Envelope{ID: r.RequestID}
	if r.Failure != nil {
		envelope.Failure = codec.Encode(r.Failure)
	} else {
		envelope.Content = codec.Encode(r.Content)
	}
	s.client.Reply(&envelope)
	return nil
}

func (s *sessionCore) failRequest(id uint64, failure *wire.Failure) {
	_ = s.reply(Reply{RequestID: id, Failure: failure}) // Reply can refuse only a content, and this reply has none.
}

// track notes that the front end has had a persistent message.
func (s *sessionCore) track(tracked TrackedDelivery) {
	// Where only this goroutine writes, the end of the frame is known. A write never starts in the middle of a frame.
	s.trackAt(s.conn.Progress().Appended, tracked)
}

// trackAt is track with the delivery's Offset.
func (s *sessionCore) trackAt(offset int64, tracked TrackedDelivery) {
	tracked.Offset = offset
	s.client.TrackDelivery(tracked)
	s.client.followWrites() // The write may have started already, or the front end may have written nothing.
}
