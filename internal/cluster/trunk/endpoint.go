package trunk

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// maxFrame is enough for the largest transaction.
const maxFrame = 256 << 20

// An endpoint is the goroutine that talks to one remote gateway for one Set. It runs one epoch
// after another, until that gateway leaves or falls silent. Users see each epoch as a Trunk.
type endpoint[H Handler] struct {
	set      *Set[H]
	remoteID string
	subject  string // to which it publishes
	member   *membership
	woken    await.Signal // notified when the Trunk has frames to send, or has been reset
	buffer   []byte       // reused for each NATS message
	epoch[H]
}

// An epoch is the state that both gateways discard together.
type epoch[H Handler] struct {
	number  uint64
	trunk   *Trunk // nil until the remote gateway agrees on the number
	handler H
	frames  wire.Splitter
	out     window

	expected              uint64 // the sequence number of the next segment to accept
	unacked, unackedBytes int    // the segments accepted since the last header was sent
	gap                   bool   // a segment after the expected one has arrived
	retransmitted         bool   // during this beat
}

// connect starts an endpoint for a remote gateway, unless the Set already has one.
func (s *Set[H]) connect(ctx context.Context, id string, endpoints *sync.WaitGroup) {
	c := &s.config
	member := c.Members.join(id, c)
	if member == nil {
		return
	}
	e := &endpoint[H]{set: s, remoteID: id, subject: c.Subject + "." + id + "." + c.ID, member: member, woken: await.NewSignal()}
	endpoints.Go(func() {
		defer c.Members.leave(id, c.Subject)
		e.run(ctx)
	})
}

func (e *endpoint[H]) run(ctx context.Context) {
	config := &e.set.config
	in := make(chan *nats.Msg, 4*windowSegments) // enough for a window, its retransmission and acknowledgements
	sub, err := config.Conn.ChanSubscribe(config.Subject+"."+config.ID+"."+e.remoteID, in)
	if err != nil {
		return // The remote gateway's next hello starts another endpoint.
	}
	defer sub.Unsubscribe() //nolint:errcheck // it fails only if the connection is closed, which does the same

	e.set.sayHello() // A gateway that has just started then need not wait for a beat.
	e.restart(e.set.nextEpoch(e.number), nil)

	stop := ctx.Done()
	var drainDeadline <-chan time.Time // nil until ctx ends
	for err == nil {
		select {
		case m := <-in:
			err = e.receive(m.Data)
			for n := len(in); n > 0 && err == nil; n-- {
				err = e.receive((<-in).Data)
			}
			e.flush()
		case <-e.woken:
		case <-e.member.beats:
			if e.member.expired.Load() {
				err = ErrSilent
			}
			e.retransmitted = false
			e.sendHeader()
			e.flush()
		case <-stop:
			stop = nil
			drainDeadline = time.After(config.Timeout / 5)
			e.send()
			e.sendHeader() // The remote gateway answers with an acknowledgement.
		case <-drainDeadline:
			err = ErrStopped
		}
		e.send()
		if drainDeadline != nil && err == nil && len(e.out.segments) == 0 {
			err = ErrStopped
		}
	}
	if drainDeadline != nil {
		e.publish(flagGoodbye, e.out.next(), nil)
	}
	e.closeTrunk(err)
}

// restart ends the current epoch, if there is one, and proposes or accepts the next.
func (e *endpoint[H]) restart(number uint64, cause error) {
	e.closeTrunk(cause)
	e.epoch = epoch[H]{number: number, frames: wire.Splitter{Limit: maxFrame}}
	e.sendHeader()
}

func (e *endpoint[H]) openTrunk() {
	e.sendHeader() // The first header may have been sent before the remote gateway subscribed.
	e.trunk = &Trunk{ID: e.remoteID, Out: stream.NewHandover(e.woken.Notify), member: e.member, wake: e.woken.Notify}
	e.handler = e.set.newHandler(e.trunk)
	e.set.editHandlers(func(all []H) []H { return append(all, e.handler) })
	e.handler.Start()
}

func (e *endpoint[H]) closeTrunk(cause error) {
	if e.trunk == nil {
		return
	}
	e.trunk.Out.Close()
	e.set.editHandlers(func(all []H) []H { return slices.DeleteFunc(all, func(h H) bool { return h == e.handler }) })
	e.handler.Close(cause)
}

func (e *endpoint[H]) flush() {
	if e.trunk != nil {
		e.handler.Flush()
	}
}

// receive processes one NATS message. It fails only if the remote gateway says goodbye.
func (e *endpoint[H]) receive(message []byte) error {
	h, segment, ok := parse(message)
	switch {
	case !ok:
		return nil
	case h.flags&flagGoodbye != 0:
		return ErrLeft
	case h.epoch < e.number:
		if len(segment) == 0 {
			e.sendHeader()
		}
		return nil
	case h.epoch > e.number:
		e.set.nextEpoch(h.epoch) // A later endpoint for this gateway must propose a higher number.
		e.restart(h.epoch, ErrReset)
	}
	e.member.heard()
	if e.trunk == nil {
		e.openTrunk()
	}
	e.out.acknowledge(h.expected)
	if h.flags&flagGap != 0 && h.expected == e.out.first && !e.retransmitted {
		e.retransmit()
	}
	switch {
	case h.sequence > e.expected && !e.gap:
		e.gap = true
		e.sendHeader()
	case h.sequence != e.expected: // This is a duplicate, or lies beyond a gap that has been reported.
	case len(segment) > 0:
		e.accept(segment)
	case e.unacked > 0:
		e.sendHeader()
	}
	return nil
}

// accept passes the expected segment to the Handler. It acknowledges after each quarter of a window.
func (e *endpoint[H]) accept(segment []byte) {
	e.expected++
	e.gap = false
	e.unacked++
	e.unackedBytes += len(segment)
	if err := e.frames.Feed(segment, e.handler.Handle); err != nil {
		e.restart(e.set.nextEpoch(e.number), err)
	} else if e.unacked >= windowSegments/4 || e.unackedBytes >= windowBytes/4 {
		e.sendHeader()
	}
}

// send publishes as much as the window allows. It takes at most one buffer from the
// Trunk, so the frames that are queued in the meantime share a later segment.
func (e *endpoint[H]) send() {
	if e.trunk == nil {
		return
	}
	if cause := e.trunk.resetCause.Load(); cause != nil {
		e.restart(e.set.nextEpoch(e.number), *cause)
		return
	}
	e.sendUnsent()
	if !e.out.full() {
		e.out.unsent = e.trunk.Out.Take()
		e.sendUnsent()
	}
}

func (e *endpoint[H]) sendUnsent() {
	for len(e.out.unsent) > 0 && !e.out.full() {
		sequence := e.out.next()
		e.publish(0, sequence, e.out.cutSegment())
	}
}

func (e *endpoint[H]) retransmit() {
	e.retransmitted = true
	e.set.retransmitted.Add(uint64(len(e.out.segments)))
	for i, segment := range e.out.segments {
		e.publish(0, e.out.first+uint64(i), segment)
	}
}

// sendHeader sends a header without a segment. It serves as a beat, acknowledges what
// has arrived, and lets the remote gateway notice if the last segments were lost.
func (e *endpoint[H]) sendHeader() { e.publish(0, e.out.next(), nil) }

func (e *endpoint[H]) publish(flags byte, sequence uint64, segment []byte) {
	if e.gap {
		flags |= flagGap
	}
	e.unacked, e.unackedBytes = 0, 0
	h := header{flags: flags, epoch: e.number, sequence: sequence, expected: e.expected}
	e.buffer = append(h.append(e.buffer[:0]), segment...)
	_ = e.set.config.Conn.Publish(e.subject, e.buffer) // A failure is handled like any other loss.
}
