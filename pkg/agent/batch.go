package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A batch is a series of consecutive notifications in one read from the socket, from one sender
// to one subscription. They share one locking of Agent.mu, one task in the pool and one return
// of credit, which is what makes notifications cheap. Only the Reactor uses it.
type batch struct {
	to, from     []byte
	subscription uint64
	contents     [][]byte // these point into the read buffer
	size         int      // of all contents
}

// addToBatch adds a notification to the connection's batch, or starts a new batch with it.
func (a *Agent) addToBatch(conn *connection, in *codec.Envelope) {
	b := &conn.batch
	if len(b.contents) == 0 || in.Subscription != b.subscription || !bytes.Equal(in.From, b.from) || !bytes.Equal(in.To, b.to) {
		a.flushBatch(conn)
		b.to, b.from, b.subscription = in.To, in.From, in.Subscription
	}
	b.contents = append(b.contents, in.Content)
	b.size += len(in.Content)
}

// flushBatch passes the batch, if there is one, to its subscription's handler. Without a handler,
// or with a Concurrency, the notifications take the ordinary path one by one.
func (a *Agent) flushBatch(conn *connection) {
	b := &conn.batch
	if len(b.contents) == 0 {
		return
	}
	from, to := string(b.from), cmp.Or(string(b.to), a.name)
	a.mu.Lock()
	s := a.subscription(b.subscription)
	handled := s != nil && s.options.Handler != nil && s.options.Concurrency == 0
	if handled {
		s.dispatchBatch(b, decoder{from: from, to: to})
	}
	a.mu.Unlock()
	for i := 0; i < len(b.contents) && !handled; i++ {
		a.onMessage(conn, wire.KindNotify, &wire.Envelope{To: to, From: from, Subscription: b.subscription, Content: b.contents[i]})
	}
	clear(b.contents)
	*b = batch{contents: b.contents[:0]}
}

// lengthSize is the size of the length that precedes each content in batchTask.buf.
const lengthSize = 4

// A batchTask is a copy of a batch that waits in the pool. Each message is decoded just before
// its handler runs, so that it is allocated, used and dropped within the processor's cache.
type batchTask struct {
	delivery // shared by all the messages
	decoder
	buf  []byte // from stream.GetBuffer; holds a length and a content for each message
	read int    // the offset in buf of the next message
	owed int    // the credit of the messages handled so far, to be returned at the end
}

// dispatchBatch copies a batch out of the read buffer, and submits it to the pool. The caller holds Agent.mu.
func (s *Subscription) dispatchBatch(b *batch, d decoder) {
	if s.agent.config.ReuseMessages {
		d.reused = new(Message)
	}
	t := &batchTask{
		delivery: delivery{sub: s, kind: wire.KindNotify},
		decoder:  d,
		buf:      stream.GetBuffer(b.size + lengthSize*len(b.contents)),
	}
	for _, content := range b.contents {
		t.buf = append(binary.LittleEndian.AppendUint32(t.buf, uint32(len(content))), content...)
	}
	s.notifyCredit.spend(b.size + len(b.contents)*wire.LiveCost(0))
	s.agent.stats.Received += uint64(len(b.contents))
	s.handling++
	s.agent.pool.submit(s.lane(d.from), t.handleNext)
}

// handleNext runs the handler for the next message. After the last, it returns the batch's buffer and credit.
func (t *batchTask) handleNext(ctx context.Context) (done bool) {
	s := t.sub
	a := s.agent
	size := int(binary.LittleEndian.Uint32(t.buf[t.read:]))
	content := t.buf[t.read+lengthSize:][:size]
	if m, err := t.decode(content); err != nil { // one sender's bad message must not end this Agent's connection
		a.log.Warn("dropped a message", "cause", err)
	} else {
		m.delivery = &t.delivery
		_, _ = a.runHandler(ctx, s.options.Handler, m) // nobody waits for the outcome
	}
	t.read += lengthSize + size
	t.owed += wire.LiveCost(size)
	if t.read < len(t.buf) {
		return false
	}
	stream.PutBuffer(t.buf)
	t.buf = nil
	t.last = codec.Content{} // it points into buf
	a.mu.Lock()
	defer a.mu.Unlock()
	s.notifyCredit.used -= t.owed
	s.grant()
	s.handled()
	return true
}
