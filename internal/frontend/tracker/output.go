package tracker

import (
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

// maxBacklog is the size of unwritten frames at which a device is no longer read. One that never reads is then closed as idle.
const maxBacklog = 64 << 10

// output keeps a device's frames in order. A report is answered only once it is stored, and later frames wait behind that answer.
type output struct {
	queue []pendingOutput // The first waits for its reports to be stored.

	hasReported      bool
	awaitingCapacity bool // of the store
	awaitingSocket   bool
}

// A pendingOutput is one call of device.Host's Send.
type pendingOutput struct {
	reports             []device.Report
	ifStored, ifRefused []byte
}

// Send implements device.Host.
func (c *connection) Send(reports []device.Report, ifStored, ifRefused []byte) {
	c.output.queue = append(c.output.queue, pendingOutput{reports: reports, ifStored: ifStored, ifRefused: ifRefused})
	if len(c.output.queue) == 1 {
		c.advanceOutput()
	}
}

// advanceOutput writes the queued frames until it comes to reports, which it starts to store.
func (c *connection) advanceOutput() {
	for len(c.output.queue) > 0 {
		reports := c.output.queue[0].reports
		if len(reports) == 0 {
			c.writeFirstOutput(true)
			continue
		}
		messages, err := positionMessages(reports)
		if err != nil {
			c.listener.countRefused(reports, err)
			c.writeFirstOutput(false)
			continue
		}
		c.output.hasReported = true
		c.listener.host.broker.Report(messages, func(failure *wire.Failure) {
			if failure != nil {
				c.listener.countRefused(reports, failure)
			} else {
				c.listener.metrics.published.Add(float64(len(reports)))
				recordPositions(c.listener.host.broker.Recorder(), reports)
			}
			c.conn.Post(func() {
				c.writeFirstOutput(failure == nil)
				c.advanceOutput()
			})
		})
		return
	}
	c.output.queue = nil
}

func (c *connection) writeFirstOutput(stored bool) {
	o := &c.output
	frames := o.queue[0].ifRefused
	if stored {
		frames = o.queue[0].ifStored
	}
	o.queue = o.queue[1:]
	if len(frames) > 0 {
		c.conn.Write(len(frames), func(b []byte) []byte { return append(b, frames...) })
	}
	if c.conn.Backlog() > maxBacklog && !o.awaitingSocket {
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

// countRefused counts and logs reports that were not published. Any goroutine may call it.
func (l *listener) countRefused(reports []device.Report, err error) {
	l.metrics.unpublished.Add(float64(len(reports)))
	l.host.warnings.Do(func() {
		l.host.log.Warn("positions are being refused, and go unanswered", "name", reports[0].Terminal, "cause", err)
	})
}
