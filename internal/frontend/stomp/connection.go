package stomp

import (
	"errors"
	"time"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A connection is one client. It is the transport.Handler of its socket, and the broker.Handler of its session.
type connection struct {
	server  *server
	conn    *transport.Conn
	session *broker.Session // nil before CONNECT
	parser  frame.Parser
	names   names

	connected bool // CONNECTED has been written.
	ending    bool // After a DISCONNECT or a failure, no frame is read and no message is delivered.
	buffered  int  // what the parser held at the last count

	heartBeats    heartBeats
	pending       []*pendingFrame // in the order in which they were read
	failedReceipt string          // the receipt header of the frame that failed
	answerBacklog int             // about how many bytes of receipts and replies are unwritten
	uncounted     int             // the part of those that no write callback will subtract yet
	transactions  map[string]*broker.Tx
}

// Ready implements transport.Handler.
func (c *connection) Ready() bool {
	if c.session == nil {
		return !c.ending
	}
	return c.connected && !c.ending && c.session.Writable() && len(c.pending) < maxPendingFrames && c.answerBacklog <= maxAnswerBacklog
}

// Read implements transport.Handler.
func (c *connection) Read(data []byte) error {
	if c.heartBeats.lastRead.IsZero() && data[0] == transport.TLSHandshake {
		return wire.Fail(wire.Code_CODE_REFUSED, "the client speaks TLS, and stomp.tls is off; make them agree")
	}
	c.heartBeats.lastRead = time.Now()
	c.parser.Feed(data)
	return c.Tick()
}

// Tick implements transport.Handler. It does all that nothing holds up any longer.
func (c *connection) Tick() error {
	defer c.conn.FlushInline()
	err := c.writeReceipts()
	for err == nil && c.Ready() && c.readFrame() {
		err = c.writeReceipts()
	}
	c.conn.AddBuffered(c.parser.Held() - c.buffered)
	c.buffered = c.parser.Held()
	if err != nil || !c.connected {
		return err
	}
	return c.keepAlive(time.Now())
}

// Closed implements transport.Handler.
func (c *connection) Closed(reason *wire.Failure) {
	if c.session != nil {
		c.session.Close(reason)
	}
	if c.connected {
		c.gauge().Dec()
	}
	if reason != stream.Bye && reason.Code != wire.Code_CODE_CUT {
		c.conn.WriteLast(func(b []byte) []byte { return errorFrame(reason, c.failedReceipt).Append(b, c.parser.Version) })
	}
}

// readFrame handles the client's next frame, and reports whether there was one.
func (c *connection) readFrame() bool {
	f, err := c.parser.Next()
	if f == nil && err == nil {
		return false
	}
	p := c.addPending(f)
	switch {
	case errors.Is(err, frame.ErrTooLarge):
		c.fail(p, wire.Fail(wire.Code_CODE_TOO_LARGE, "%v", err))
	case err != nil:
		c.fail(p, badFrame("%v", err))
	default:
		c.fail(p, c.handle(p, f))
	}
	return true
}

// handle starts what a frame asks for. Like the methods that it calls, it returns the reason if it refuses the frame at once.
func (c *connection) handle(p *pendingFrame, f *frame.Frame) *wire.Failure {
	switch isConnect := f.Command == "CONNECT" || f.Command == "STOMP"; {
	case isConnect && c.session == nil:
		p.receipt = "" // CONNECTED is the answer, and must come first.
		return c.onConnect(f)
	case isConnect:
		return badFrame("this connection has had its CONNECT; open another for a second one")
	case c.session == nil:
		return badFrame("the first frame must be CONNECT, not %.20q", f.Command)
	case len(p.receipt) > maxID:
		return wire.Fail(wire.Code_CODE_TOO_LARGE, "the receipt header has over %d bytes; choose a shorter one", maxID)
	}
	switch f.Command {
	case "SEND":
		return c.onSend(p, f)
	case "SUBSCRIBE":
		return c.onSubscribe(p, f)
	case "UNSUBSCRIBE":
		return c.onUnsubscribe(p, f)
	case "ACK":
		return c.onSettle(p, f, wire.Outcome_OUTCOME_ACK)
	case "NACK":
		return c.onNack(p, f)
	case "BEGIN":
		return c.onBegin(f)
	case "COMMIT", "ABORT":
		return c.onEndTransaction(p, f)
	case "DISCONNECT":
		c.session.Drain(c.await(p))
		return stream.Bye
	}
	return badFrame("%.20q is no command of a STOMP client; commands are in capitals", f.Command)
}

// write queues a frame for the client. The end of Tick sends it.
func (c *connection) write(f *frame.Frame) {
	const usualHeaders = 256
	c.conn.Write(len(f.Body)+usualHeaders, func(b []byte) []byte { return f.Append(b, c.parser.Version) })
}

// writeAnswer is write for a frame that the client has asked for with one of its own.
func (c *connection) writeAnswer(f *frame.Frame) {
	before := c.conn.Progress().Appended
	c.write(f)
	size := int(c.conn.Progress().Appended - before)
	c.answerBacklog += size
	c.uncounted += size
	if written := c.uncounted; written >= maxAnswerBacklog/32 { // A callback for each answer would cost too much.
		c.uncounted = 0
		c.conn.AfterWrite(func() { c.answerBacklog -= written })
	}
}

func badFrame(format string, args ...any) *wire.Failure {
	return wire.Fail(wire.Code_CODE_PROTOCOL, format, args...)
}

func invalid(format string, args ...any) *wire.Failure {
	return wire.Fail(wire.Code_CODE_INVALID, format, args...)
}
