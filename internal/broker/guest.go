package broker

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// An Entrance takes connections that speak another protocol than Agents do.
type Entrance struct {
	Listener net.Listener  // closed by Run
	Idle     time.Duration // how long a link may be silent
	// Handshake, if set, comes before Open, and returns the connection to go on with.
	Handshake func(net.Conn) (net.Conn, error)
	// Open returns the Adapter of a new connection, or nil to turn it away.
	Open func(*Guest) Adapter
}

// An Adapter translates between another protocol and the frames of a link. All its
// calls come from the connection's Receiver. An error closes the connection.
type Adapter interface {
	// Start is the first call, and Close the last.
	Start(now time.Time) error
	Close(now time.Time, why *wire.Failure)
	// Read takes bytes from the connection, and Deliver a frame that an Agent would be sent.
	Read(now time.Time, data []byte) error
	Deliver(now time.Time, kind wire.Kind, payload []byte) error
	// Tick is called once the time that Next gave has come. The zero time means never.
	Tick(now time.Time) error
	Next() time.Time
}

// A Guest is the gateway as one Adapter sees it. Once registered it is a link like
// any other, whose frames come from the Adapter and go to it. Its Receiver runs only
// while there is work, and its socket is parked in between.
//
// Only Expel, Nudge and Wake may be called from outside the Adapter's calls.
type Guest struct {
	g        *Broker
	ctx      context.Context
	socket   net.Conn
	idle     time.Duration
	adapter  Adapter
	input    *stream.Watch
	state    atomic.Uint32
	unwatch  func() bool // of ctx
	link     *link       // nil until it registers
	by       time.Time   // when it must have
	alarm    time.Time   // as the Monitor knows it
	paused   bool
	output   []output
	failed   error  // why it ends, once the output is sent
	carried  int    // messages in its last errand for the porter
	holds    int    // bytes, as its Adapter last told
	behind   *Guest // in the crew's line
	detained bool   // the porter's own
	reason   atomic.Pointer[wire.Failure]
}

// An output waits for the Adapter's call to return.
type output struct {
	keep    []*queue.Message
	bytes   func(*wire.Failure) []byte
	refusal *wire.Failure
}

// The bits of a guest's state.
const (
	running = 1 << iota // it has a Receiver, or has ended
	readable
	called // by its link, the Monitor or Expel
	nudged
	keeping // its Receiver goes on when the queues have answered
)

// AddEntrance has Run serve e too.
func (g *Broker) AddEntrance(e Entrance) { g.entrances = append(g.entrances, e) }

// host starts a guest, which owns the connection from then on.
func (g *Broker) host(ctx context.Context, e *Entrance, socket net.Conn) {
	guest := &Guest{g: g, ctx: ctx, socket: socket, idle: e.Idle, by: time.Now().Add(g.settings.RegisterTimeout)}
	guest.state.Store(running)
	if e.Handshake != nil && !guest.shake(e.Handshake) {
		return
	}
	socket = guest.socket
	guest.adapter = e.Open(guest)
	if guest.adapter == nil {
		g.release(socket)
		g.metrics.refused.WithLabelValues("refused").Inc()
		return
	}
	guest.failed = socket.SetWriteDeadline(guest.by) // until it has a link that can be found idle
	guest.unwatch = context.AfterFunc(ctx, func() {
		guest.Expel(shuttingDown)
		guest.resume(shuttingDown) // queues that have failed never answer
	})
	if guest.failed == nil {
		guest.failed = guest.adapter.Start(time.Now())
		guest.setAlarm()
	}
	if guest.failed == nil {
		guest.input = stream.NewWatch(g.lot, &g.serving, socket, guest)
	}
	guest.receive()
}

// shake does an entrance's handshake within the time to register. If that fails, it releases the socket.
func (guest *Guest) shake(handshake func(net.Conn) (net.Conn, error)) bool {
	g, socket := guest.g, guest.socket
	defer context.AfterFunc(guest.ctx, func() { socket.Close() })()
	err := socket.SetDeadline(guest.by)
	if err == nil {
		guest.socket, err = handshake(socket)
	}
	if err = cmp.Or(err, socket.SetDeadline(time.Time{})); err != nil {
		g.noteRefusal(socket, closeReason(err))
		g.release(socket)
	}
	return err == nil
}

// Wake tells the guest that there may be something to read.
func (guest *Guest) Wake() { guest.wake(readable) }

// wake gives the guest a Receiver, unless it has one, which then looks again.
func (guest *Guest) wake(why uint32) {
	if guest.state.Or(why|running)&running == 0 {
		guest.g.crew.add(guest)
	}
}

// receive is the Receiver. It returns when there is nothing to do or the queues are
// to answer first, or it ends the guest.
func (guest *Guest) receive() {
	for guest.send() {
		if guest.failed != nil {
			guest.finish(guest.failed)
			guest.g.release(guest.socket)
			return
		}
		if guest.state.CompareAndSwap(running, 0) {
			return
		}
		guest.failed = guest.work(time.Now())
		guest.setAlarm()
	}
}

// send does what the Adapter has asked for, and reports whether that is done. If not,
// the Receiver must touch the guest no more: resume gives it a new one.
func (guest *Guest) send() bool {
	for len(guest.output) > 0 {
		o := &guest.output[0]
		if keep := o.keep; len(keep) > 0 {
			o.keep = nil
			if guest.ctx.Err() == nil {
				guest.keep(keep)
				return false
			}
			o.refusal = shuttingDown
		}
		// One that takes no bytes is no longer read, and so is closed as idle.
		if b := o.bytes(o.refusal); len(b) > 0 {
			guest.failed = cmp.Or(guest.failed, guest.write(b))
		}
		guest.output = guest.output[1:]
	}
	guest.output = nil
	return true
}

func (guest *Guest) write(b []byte) error {
	if guest.input != nil {
		return guest.input.Write(b)
	}
	_, err := guest.socket.Write(b)
	return err
}

func (guest *Guest) keep(messages []*queue.Message) {
	guest.g.metrics.messages[wire.KindKept].Add(float64(len(messages)))
	guest.g.serving.Add(1) // since a shutdown may end the guest from here on
	defer guest.g.serving.Done()
	guest.carried = len(messages)
	guest.g.porter.take(guest.carried)
	guest.state.Or(keeping)
	guest.g.keepSoon(&queue.Batch{Messages: messages}, guest.resume)
	if guest.ctx.Err() != nil { // its watcher may have come too early
		guest.resume(shuttingDown)
	}
}

// resume ends the wait for the queues, unless it has ended.
func (guest *Guest) resume(refusal *wire.Failure) {
	if guest.state.And(^uint32(keeping))&keeping != 0 {
		guest.output[0].refusal = refusal
		for _, freed := range guest.g.porter.answered(guest.carried) {
			freed.Wake()
		}
		guest.g.crew.add(guest)
	}
}

func (guest *Guest) work(now time.Time) error {
	state := guest.state.Swap(running)
	if why := guest.closed(); why != nil {
		return why
	}
	if state&readable != 0 && !guest.paused && !guest.g.porter.detain(guest) {
		more, err := guest.input.Read(func(data []byte) error { return guest.read(now, data) })
		if err != nil {
			return err
		} else if more {
			guest.wake(readable)
		}
	}
	if state&called == 0 {
		return nil
	}
	if l := guest.link; l != nil {
		frames := wire.Splitter{Limit: wire.FrameLimit(wire.MaxBody)}
		if err := frames.Feed(l.out.Take(), func(kind wire.Kind, payload []byte) error { return guest.adapter.Deliver(now, kind, payload) }); err != nil {
			return err
		}
		l.Wrote()
	} else if !now.Before(guest.by) {
		return os.ErrDeadlineExceeded
	}
	if state&nudged == 0 && (guest.alarm.IsZero() || now.Before(guest.alarm)) {
		return nil
	}
	return guest.adapter.Tick(now)
}

func (guest *Guest) read(now time.Time, data []byte) error {
	if l := guest.link; l != nil {
		l.heard.Store(true)
		l.pinged.Store(true) // it has no use for a Pong
	}
	return guest.adapter.Read(now, data)
}

func (guest *Guest) closed() *wire.Failure {
	if why := guest.reason.Load(); why != nil || guest.link == nil {
		return why
	}
	return guest.link.reason.Load()
}

func (guest *Guest) finish(err error) {
	g, why := guest.g, cmp.Or(guest.closed(), closeReason(err))
	guest.adapter.Close(time.Now(), why)
	g.alarms.set(guest, time.Time{})
	if guest.link == nil {
		g.noteRefusal(guest.socket, why)
	}
	guest.leave(why)
	guest.unwatch()
	if guest.input != nil {
		guest.input.Close()
	}
}

func (guest *Guest) setAlarm() {
	next := guest.adapter.Next()
	if guest.link == nil && (next.IsZero() || next.After(guest.by)) {
		next = guest.by
	}
	if !next.Equal(guest.alarm) {
		guest.alarm = next
		guest.g.alarms.set(guest, next)
	}
}

// call has the Receiver look for work. If the guest is closing, it frees it from any write.
func (guest *Guest) call(closing bool) {
	if closing {
		_ = guest.socket.SetWriteDeadline(time.Unix(1, 0)) // it fails only on a closed socket, which does the same
	}
	guest.wake(called)
}

// Addr returns where the connection comes from.
func (guest *Guest) Addr() net.Addr { return guest.socket.RemoteAddr() }

// Conn returns what the entrance's Handshake did.
func (guest *Guest) Conn() net.Conn { return guest.socket }

// Pause stops reading the connection, or goes on.
func (guest *Guest) Pause(paused bool) {
	guest.paused = paused
	if !paused {
		guest.Wake()
	}
}

// Nudge has the Adapter's Tick called soon, whatever Next says. It does not wait.
func (guest *Guest) Nudge() { guest.wake(called | nudged) }

// Send keeps the messages, if any, all or none, and then writes the bytes that the
// result calls for. Nothing more is read until then. The messages are the server's
// own word about the guest, so no grant is asked for.
func (guest *Guest) Send(keep []*queue.Message, bytes func(refusal *wire.Failure) []byte) {
	guest.output = append(guest.output, output{keep: keep, bytes: bytes})
}

// Expel closes the connection for the first reason given. It does not wait.
func (guest *Guest) Expel(why *wire.Failure) {
	guest.reason.CompareAndSwap(nil, why)
	guest.call(true)
}

// Register makes the guest a link with these claims, which the Adapter vouches for,
// and this first credit for notifications. It ends any link that the guest was before.
func (guest *Guest) Register(claims *wire.Claims, credit uint64) {
	if guest.link != nil {
		guest.leave(wire.Fail(wire.Code_CODE_BYE, "its connection went on as %q", claims.Name))
	}
	l := newLink(guest.g, guest.socket, &token.Token{Claims: claims}, &wire.Hello{Instance: rand.Uint64(), Live: credit})
	l.patience = guest.idle
	guest.become(l)
}

func (guest *Guest) become(l *link) {
	if guest.socket.SetWriteDeadline(time.Time{}) != nil || guest.reason.Load() != nil {
		guest.call(true)
	}
	l.frames.Limit = wire.FrameLimit(wire.MaxBody)
	l.out = stream.NewHandover(func() { guest.call(l.reason.Load() != nil) })
	guest.link = l
	guest.g.register(l)
}

func (guest *Guest) leave(why *wire.Failure) {
	if l := guest.link; l != nil {
		l.close(why)
		guest.g.unregister(l)
	}
}

// Refuse notes, for `mooring who`, why a name was turned away.
func (guest *Guest) Refuse(who, why string) { guest.g.roll.Refused(time.Now(), who, why) }

// Handle takes frames as if a registered guest had sent them.
func (guest *Guest) Handle(frames []byte) error { return guest.link.feed(frames) }
