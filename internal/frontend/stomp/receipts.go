package stomp

import (
	"strconv"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// maxPendingFrames limits the frames that have been read and have yet to take effect.
const maxPendingFrames = 16384

// A pendingFrame is a client's frame on its way to a RECEIPT or an ERROR. Those are written in
// the order of the frames, so a receipt also vouches for every frame before its own.
type pendingFrame struct {
	receipt string
	calls   int           // to the broker, that have yet to end
	failure *wire.Failure // stream.Bye for a DISCONNECT
	flushed bool          // A DISCONNECT has waited for the backlog.
}

func (c *connection) addPending(f *frame.Frame) *pendingFrame {
	p := new(pendingFrame)
	if f != nil {
		p.receipt = f.Get("receipt")
	}
	c.pending = append(c.pending, p)
	return p
}

// await has a frame wait for a call to the broker. It returns the function that ends that call.
func (c *connection) await(p *pendingFrame) broker.Done {
	p.calls++
	return func(failure *wire.Failure) {
		p.calls--
		c.fail(p, failure)
	}
}

// fail ends the connection at a frame, unless failure is nil.
func (c *connection) fail(p *pendingFrame, failure *wire.Failure) {
	if failure != nil && (p.failure == nil || p.failure == stream.Bye) {
		p.failure = failure
		c.ending = true
	}
}

// Failed implements broker.Handler. The ERROR follows the receipts of all frames so far.
func (c *connection) Failed(failure *wire.Failure) { c.fail(c.addPending(nil), failure) }

// writeReceipts answers the frames that have taken effect. If it comes to one that ends the connection, it returns the reason.
func (c *connection) writeReceipts() error {
	for len(c.pending) > 0 && c.pending[0].calls == 0 {
		p := c.pending[0]
		disconnects := p.failure == stream.Bye
		if p.failure != nil && !disconnects {
			c.failedReceipt = p.receipt
			return p.failure
		}
		if disconnects && !p.flushed { // Closing at once would give a slow reader too little time.
			p.flushed = true
			done := c.await(p)
			c.conn.AfterWrite(func() { done(nil) })
			return nil
		}
		if p.receipt != "" {
			c.writeAnswer((&frame.Frame{Command: "RECEIPT"}).Add("receipt-id", p.receipt))
		}
		if disconnects {
			return stream.Bye
		}
		c.pending[0] = nil
		c.pending = c.pending[1:]
	}
	return nil
}

func errorFrame(reason *wire.Failure, receipt string) *frame.Frame {
	f := &frame.Frame{Command: "ERROR", Body: []byte(reason.Text)}
	if reason == errNoCommonVersion {
		f.Add("version", "1.0,1.1,1.2")
	}
	f.Add("message", reason.Text)
	f.Add("receipt-id", receipt)
	f.Add(errorHeader, reason.Code.Label())
	f.Add("content-type", "text/plain")
	f.Add("content-length", strconv.Itoa(len(f.Body)))
	return f
}
