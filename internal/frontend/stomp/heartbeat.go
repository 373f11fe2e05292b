package stomp

import (
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	fastestBeat = 100 * time.Millisecond
	// beatSlack is added to two missed heart-beats before a client counts as dead.
	beatSlack = time.Second
)

// heartBeats is the state of the heart-beats in both directions.
type heartBeats struct {
	in, out time.Duration // the agreed intervals; 0 for none

	lastRead  time.Time
	overdue   time.Time // when the client was first found to have missed its heart-beats, if that is after lastRead
	lastWrite time.Time
	written   int64     // the connection's Progress.Appended at lastWrite
	paused    bool      // The client was not being read at the last Tick.
	timer     time.Time // when the connection's timer expires
}

// agree takes the intervals that the client asks for, but none shorter than fastestBeat.
func (h *heartBeats) agree(header string) *wire.Failure {
	if header == "" {
		return nil
	}
	sends, wants, _ := strings.Cut(header, ",")
	for interval, text := range map[*time.Duration]string{&h.in: sends, &h.out: wants} {
		ms, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
		if err != nil {
			return badFrame("heart-beat is %.40q; give two numbers of milliseconds, such as 10000,10000", header)
		}
		if ms > 0 {
			*interval = max(time.Duration(ms)*time.Millisecond, fastestBeat)
		}
	}
	return nil
}

// keepAlive fails if the client has missed its heart-beats. Otherwise it writes one if that is due, and sets the timer.
func (c *connection) keepAlive(now time.Time) error {
	h := &c.heartBeats
	paused := !c.Ready()
	if paused || h.paused { // Its silence is the gateway's doing.
		h.lastRead = now
	}
	if written := c.conn.Progress().Appended; written != h.written || paused && !h.paused && h.out == 0 {
		h.written = written
		h.lastWrite = now
	}
	h.paused = paused

	if h.in > 0 {
		timeout := 2*h.in + beatSlack
		if now.Sub(h.lastRead) >= timeout {
			// The Receiver may have been held up by the broker's throttle, with heart-beats unread. So look once more.
			if h.overdue.Before(h.lastRead) {
				h.overdue = now
			}
			if now.Sub(h.overdue) >= fastestBeat {
				return wire.Fail(wire.Code_CODE_IDLE, "it sent nothing for %v, though it promised a heart-beat every %v", timeout, h.in)
			}
			c.tickBy(now, h.overdue.Add(fastestBeat))
		} else {
			c.tickBy(now, h.lastRead.Add(timeout))
		}
	}

	interval := h.out / 2 // Many clients allow no margin.
	if interval == 0 && paused {
		// The socket is not read, so only a write can find that the client has died. A line end may follow any frame.
		interval = c.server.broker.Settings().Ping
	}
	if interval == 0 {
		return nil
	}
	if now.Sub(h.lastWrite) >= interval {
		if c.conn.Backlog() == 0 {
			c.conn.Write(1, func(b []byte) []byte { return append(b, '\n') })
			h.written = c.conn.Progress().Appended
		}
		h.lastWrite = now
	}
	c.tickBy(now, h.lastWrite.Add(interval))
	return nil
}

// tickBy makes sure of a Tick at the given time or earlier. A Tick that comes early costs less than moving the timer for every frame.
func (c *connection) tickBy(now, at time.Time) {
	if h := &c.heartBeats; !h.timer.After(now) || at.Before(h.timer) {
		h.timer = at
		c.conn.SetTimer(at)
	}
}
