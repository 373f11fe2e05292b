package tracker

import (
	"time"

	"github.com/mooring/mooring/pkg/device"
)

// maxBacklog is the size of unwritten frames at which a device is no longer read. One that never reads is then closed as idle.
const maxBacklog = 64 << 10

// output keeps a device's frames in order. A report is answered only once it is stored, and later frames wait behind that answer.
type output struct {
	queue []*pendingOutput // The first waits for its reports to be stored.

	hasReported      bool
	awaitingCapacity bool // of the store
	awaitingSocket   bool
}

// A pendingOutput is one call of device.Host's Send, or else something that is to happen after the earlier ones.
type pendingOutput struct {
	frames           []byte
	waiting, refused bool // for its reports
	then             func()
}

// Send implements device.Host.
func (c *connection) Send(reports []device.Report, ifStored, ifRefused []byte) {
	if len(reports) == 0 && len(c.output.queue) == 0 {
		c.write(ifStored)
		return
	}
	pending := &pendingOutput{frames: ifStored, waiting: len(reports) > 0}
	c.output.queue = append(c.output.queue, pending)
	if len(reports) == 0 {
		return
	}
	c.output.hasReported = true
	c.needPublisher().publish(reports, func(stored bool) {
		c.conn.Post(func() {
			pending.waiting = false
			if !stored {
				pending.frames = ifRefused
				pending.refused = true
			}
			c.advanceOutput()
		})
	})
}

// Confirm implements device.Confirmer.
func (c *connection) Confirm(stored func(now time.Time) error) {
	sent := c.output.queue[len(c.output.queue)-1] // by the call of Send that came just before
	c.afterOutput(func() {
		if !sent.refused {
			c.conn.Fail(c.afterDriver(stored(time.Now())))
		}
	})
}

// afterOutput calls then once all that the protocol has sent so far is written.
func (c *connection) afterOutput(then func()) {
	c.output.queue = append(c.output.queue, &pendingOutput{then: then})
	c.advanceOutput()
}

// advanceOutput writes the queued frames until it comes to some that wait for their reports.
func (c *connection) advanceOutput() {
	o := &c.output
	for len(o.queue) > 0 && !o.queue[0].waiting {
		first := o.queue[0]
		o.queue = o.queue[1:]
		if first.refused && c.link != nil {
			c.link.refused = true
		}
		c.write(first.frames)
		if first.then != nil {
			first.then()
		}
	}
	if len(o.queue) == 0 {
		o.queue = nil
	}
}

func (c *connection) write(frames []byte) {
	if len(frames) == 0 {
		return
	}
	c.observeWritten(frames)
	if c.link != nil {
		c.writeToLink(frames)
		return
	}
	c.conn.Write(len(frames), func(b []byte) []byte { return append(b, frames...) })
	if o := &c.output; c.conn.Backlog() > maxBacklog && !o.awaitingSocket {
		o.awaitingSocket = true
		c.conn.AfterWrite(func() { o.awaitingSocket = false })
	}
}

// outputReady reports whether the device may be read. While it is not, what it sends waits in its socket, and not in memory.
func (c *connection) outputReady() bool {
	o := &c.output
	if len(o.queue) > 0 || o.awaitingSocket || o.awaitingCapacity {
		return false
	}
	b := c.listener.host.broker
	if o.hasReported && b.ReportsBacklogged() {
		o.awaitingCapacity = true
		b.AfterReportBacklog(func() { c.conn.Post(func() { o.awaitingCapacity = false }) })
	}
	return !o.awaitingCapacity
}
