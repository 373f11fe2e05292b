package stomp

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/mooring/mooring/pkg/wire"
)

// maxUpgrade bounds the HTTP request that opens a WebSocket, cookies and all.
const maxUpgrade = 32 << 10

// A webSocket reads its messages as one stream, so a client may cut frames as it likes.
type webSocket struct {
	conn    *websocket.Conn
	message io.Reader
}

func upgrade(conn net.Conn, in io.Reader, origins []string) (*webSocket, error) {
	answer := newResponse(conn, bufio.NewReader(io.LimitReader(in, maxUpgrade)))
	request, err := http.ReadRequest(answer.buffers.Reader)
	if err != nil { // which may quote a header, and so a secret
		why := wire.Fail(wire.Code_CODE_PROTOCOL, "expected a STOMP frame, or an HTTP request of at most %d bytes that opens a WebSocket", maxUpgrade)
		answer.refuse(why)
		return nil, why
	}
	// A browser adds nothing that could stand in for the passcode, so a foreign page gains nothing by default.
	ws, err := websocket.Accept(answer, request, &websocket.AcceptOptions{
		Subprotocols: []string{"v12.stomp", "v11.stomp", "stomp"}, OriginPatterns: origins, InsecureSkipVerify: len(origins) == 0,
	})
	if err != nil {
		_ = answer.buffers.Flush() // it is closed either way
		return nil, wire.Fail(wire.Code_CODE_REFUSED, "%v", err)
	}
	ws.SetReadLimit(-1) // the parser has its own, and no message is held whole
	return &webSocket{conn: ws}, nil
}

func (*webSocket) label() string { return "websocket" }

func (w *webSocket) Read(b []byte) (n int, err error) {
	for n == 0 && err == nil {
		if w.message == nil {
			if _, w.message, err = w.conn.Reader(context.Background()); err != nil {
				return 0, err
			}
		}
		if n, err = w.message.Read(b); err == io.EOF { //nolint:errorlint // a wrapped one is the connection's end
			w.message, err = nil, nil
		}
	}
	return n, err
}

// write gives each frame a message of its own, as browser libraries expect.
func (w *webSocket) write(frames []byte, ends []int) error {
	start := 0
	for _, end := range ends {
		kind := websocket.MessageText
		if !utf8.Valid(frames[start:end]) {
			kind = websocket.MessageBinary
		}
		if err := w.conn.Write(context.Background(), kind, frames[start:end]); err != nil {
			return err
		}
		start = end
	}
	return nil
}

func (w *webSocket) finish() { _ = w.conn.Close(websocket.StatusNormalClosure, "") } // a courtesy

// A response answers the one HTTP request of a connection that no http.Server has.
type response struct {
	conn    net.Conn
	buffers *bufio.ReadWriter
	header  http.Header
}

func newResponse(conn net.Conn, in *bufio.Reader) *response {
	return &response{conn, bufio.NewReadWriter(in, bufio.NewWriter(conn)), make(http.Header)}
}

func (r *response) Header() http.Header         { return r.header }
func (r *response) Write(b []byte) (int, error) { return r.buffers.Write(b) }

func (r *response) WriteHeader(status int) {
	fmt.Fprintf(r.buffers, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	_ = r.header.Write(r.buffers) // Flush reports it
	fmt.Fprint(r.buffers, "\r\n")
}

func (r *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return r.conn, r.buffers, r.buffers.Flush()
}

func (r *response) refuse(why *wire.Failure) {
	http.Error(r, why.Text, http.StatusBadRequest)
	_ = r.buffers.Flush() // it is closed either way
}
