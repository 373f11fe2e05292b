package transport

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/mooring/mooring/pkg/wire"
)

// A webSocket decodes a client's WebSocket frames from bytes that may be cut anywhere. It holds no
// message in memory: the Handler gets the payloads of all messages as one stream, as it would from TCP.
type webSocket struct {
	partial    []byte        // the start of a frame's header, or of a control frame's payload
	header     ws.Header     // of the current frame
	offset     int64         // in the current frame's payload
	pong       *ws.Frame     // waits for the backlog to be written; usually nil
	status     ws.StatusCode // for the server's Close frame; 0 for a normal closure
	inPayload  bool
	fragmented bool // The current message has more frames to come.
}

// readWebSocket passes the payloads in data to the Handler, and answers control frames.
func (c *Conn) readWebSocket(data []byte) error {
	w := c.webSocket
	for {
		if !w.inPayload {
			used, err := w.readHeader(data)
			if err != nil || !w.inPayload {
				return err
			}
			data = data[used:]
		}
		payload := data[:min(int64(len(data)), w.header.Length-w.offset)]
		data = data[len(payload):]
		ws.Cipher(payload, w.header.Mask, int(w.offset%4))
		w.offset += int64(len(payload))
		w.inPayload = w.offset < w.header.Length

		var err error
		if w.header.OpCode.IsControl() {
			err = c.readControl(payload)
		} else if len(payload) > 0 {
			err = c.handler.Read(payload)
		}
		if err != nil || len(data) == 0 {
			return err
		}
		if !c.handler.Ready() { // A Close frame must not overtake what the Handler has yet to work through.
			c.unread = slices.Clone(data)
			return nil
		}
	}
}

// readHeader returns how much of data completes the next frame's header. If data is too short, it keeps it all.
func (w *webSocket) readHeader(data []byte) (used int, err error) {
	earlier := len(w.partial)
	w.partial = append(w.partial, data[:min(len(data), ws.MaxHeaderSize)]...)
	in := bytes.NewReader(w.partial)
	header, err := ws.ReadHeader(in)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return len(data), nil
	}
	state := ws.StateServerSide
	if w.fragmented {
		state |= ws.StateFragmented
	}
	if err == nil {
		err = ws.CheckHeader(header, state)
	}
	if err != nil {
		return 0, w.malformed(err)
	}
	used = len(w.partial) - in.Len() - earlier
	w.partial = w.partial[:0]
	w.header = header
	w.offset = 0
	w.inPayload = true
	if !header.OpCode.IsControl() {
		w.fragmented = !header.Fin
	}
	return used, nil
}

// readControl takes a piece of a control frame's payload, and acts once the frame is whole.
func (c *Conn) readControl(payload []byte) error {
	w := c.webSocket
	w.partial = append(w.partial, payload...)
	if w.inPayload {
		return nil
	}
	payload = w.partial
	w.partial = nil
	switch {
	case w.header.OpCode == ws.OpClose:
		return w.readClose(payload)
	case w.header.OpCode == ws.OpPing && c.Backlog() < budgetStep:
		c.writeControl(ws.NewPongFrame(payload))
	case w.header.OpCode == ws.OpPing:
		// A client that pings without reading must not fill the queue. RFC 6455 lets a server answer only the latest ping.
		c.writeLatestPong(payload)
	}
	return nil
}

// readClose has the server's own Close frame repeat the client's status, and returns the error that ends the connection.
func (w *webSocket) readClose(payload []byte) error {
	if len(payload) > 0 {
		status, reason := ws.ParseCloseFrameData(payload)
		if err := ws.CheckCloseFrameData(status, reason); err != nil {
			return w.malformed(err)
		}
		w.status = status
	}
	return errors.New("the client closed its WebSocket")
}

func (w *webSocket) malformed(err error) error {
	w.status = ws.StatusProtocolError
	return wire.Fail(wire.Code_CODE_PROTOCOL, "a WebSocket frame is malformed: %v", err)
}

// writeLatestPong answers a ping once the backlog is written, unless a later ping arrives before that.
func (c *Conn) writeLatestPong(payload []byte) {
	w := c.webSocket
	if w.pong == nil {
		c.AfterWrite(func() {
			c.writeControl(*w.pong)
			w.pong = nil
		})
	}
	w.pong = new(ws.NewPongFrame(payload))
}

func (c *Conn) writeControl(frame ws.Frame) {
	c.out.Send(0, func(b []byte) []byte { return append(b, ws.MustCompileFrame(frame)...) })
}

func (c *Conn) writeWebSocketClose() {
	frame := ws.NewCloseFrame(ws.NewCloseFrameBody(cmp.Or(c.webSocket.status, ws.StatusNormalClosure), ""))
	c.out.AppendLast(func(b []byte) []byte { return append(b, ws.MustCompileFrame(frame)...) })
}

// appendMessage appends what encode appends as one WebSocket message, which is what browser libraries expect.
func (o *WebSocketOptions) appendMessage(b []byte, encode func([]byte) []byte) []byte {
	start := len(b)
	b = encode(b)
	header := ws.Header{Fin: true, OpCode: ws.OpBinary, Length: int64(len(b) - start)}
	if o.Text && utf8.Valid(b[start:]) {
		header.OpCode = ws.OpText
	}
	var encoded bytes.Buffer
	_ = ws.WriteHeader(&encoded, header) // A Buffer never fails.
	return slices.Insert(b, start, encoded.Bytes()...)
}
