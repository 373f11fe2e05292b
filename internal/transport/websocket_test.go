package transport

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gobwas/ws"

	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// openWebSocket returns the client's end of a WebSocket, and the server's Handler. The key and its answer are RFC 6455's example.
func openWebSocket(t *testing.T) (net.Conn, *recorder) {
	h := newRecorder(t)
	socket := pipes.Listen()
	serve(t, startRuntime(t, false), &Listener{
		Socket:       socket,
		WebSocket:    new(WebSocketOptions),
		WriteTimeout: time.Hour,
		Open:         func(*Conn, io.ReadWriter) Handler { return h },
	})
	client := socket.Dial()
	t.Cleanup(func() { client.Close() })
	rig.Must(io.WriteString(client, "GET / HTTP/1.1\r\nHost: a\r\nConnection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n"+
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"))
	response, err := http.ReadResponse(bufio.NewReader(client), nil)
	rig.Check(t, err)
	defer response.Body.Close()
	if accept := response.Header.Get("Sec-WebSocket-Accept"); accept != "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=" {
		t.Fatalf("the answer is %s, with the key %q", response.Status, accept)
	}
	return client, h
}

func masked(op ws.OpCode, last bool, payload string) []byte {
	return ws.MustCompileFrame(ws.MaskFrameWith(ws.NewFrame(op, last, []byte(payload)), [4]byte{1, 2, 3, 4}))
}

func TestWebSocketFramesMayBeCutAnywhere(t *testing.T) {
	medium, large := strings.Repeat("m", 300), strings.Repeat("l", 1<<16)
	frames := slices.Concat(
		masked(ws.OpText, false, "one"), masked(ws.OpPing, true, "ping"), masked(ws.OpContinuation, true, medium),
		masked(ws.OpBinary, true, ""), masked(ws.OpPong, true, "unasked"), masked(ws.OpBinary, true, large), masked(ws.OpClose, true, ""))
	for _, size := range []int{1, 2, 7, len(frames)} {
		synctest.Test(t, func(t *testing.T) {
			client, h := openWebSocket(t)
			for piece := range slices.Chunk(frames, size) {
				rig.Must(client.Write(bytes.Clone(piece)))
			}
			pong, closing := rig.Must(ws.ReadFrame(client)), rig.Must(ws.ReadFrame(client))
			h.awaitClosed()
			if string(h.data) != "one"+medium+large || string(pong.Payload) != "ping" || closing.Header.OpCode != ws.OpClose {
				t.Errorf("in pieces of %d: read %d bytes, and answered %q and %v", size, len(h.data), pong.Payload, closing.Header)
			}
		})
	}
}

func TestMalformedWebSocketFramesCloseTheConnection(t *testing.T) {
	for what, frames := range map[string][]byte{
		"a status of one byte":        masked(ws.OpClose, true, "a"),
		"no mask":                     ws.MustCompileFrame(ws.NewTextFrame([]byte("a"))),
		"a continuation of nothing":   masked(ws.OpContinuation, true, "a"),
		"a message within another":    slices.Concat(masked(ws.OpText, false, "a"), masked(ws.OpText, true, "b")),
		"a ping of over 125 bytes":    masked(ws.OpPing, true, strings.Repeat("a", 126)),
		"a length with its top bit":   {0x82, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4},
		"an operation that is unused": masked(3, true, "a"),
	} {
		synctest.Test(t, func(t *testing.T) {
			client, h := openWebSocket(t)
			rig.Must(client.Write(frames))
			if reason := <-h.closed; reason.Code != wire.Code_CODE_PROTOCOL {
				t.Errorf("%s: closed with %v", what, reason)
			}
			if status, _ := ws.ParseCloseFrameData(rig.Must(ws.ReadFrame(client)).Payload); status != ws.StatusProtocolError {
				t.Errorf("%s: the Close frame has status %d", what, status)
			}
		})
	}
}

// A pausingRecorder is not ready after each Read.
type pausingRecorder struct{ *recorder }

func (r pausingRecorder) Read(data []byte) error {
	defer func() { r.paused = true }()
	return r.recorder.Read(data)
}

func TestACloseFrameWaitsForAHandlerThatIsNotReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		h := pausingRecorder{newRecorder(t)}
		c := startRuntime(t, false).Adopt(near, h, time.Hour)
		c.Post(func() { c.webSocket = new(webSocket) })
		synctest.Wait()
		rig.Must(far.Write(slices.Concat(masked(ws.OpText, true, "a"), masked(ws.OpText, true, "b"), masked(ws.OpClose, true, ""))))
		for range 2 {
			synctest.Wait()
			if reason := c.CloseReason(); reason != nil {
				t.Fatalf("closed early: %v", reason)
			}
			c.Post(func() { h.paused = false })
		}
		h.awaitClosed()
		if string(h.data) != "ab" {
			t.Errorf("read %q", h.data)
		}
	})
}

func TestAClientThatPingsWithoutReadingGetsTheLatestPong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := openWebSocket(t)
		const pings = 10_000
		rig.Must(client.Write(bytes.Repeat(masked(ws.OpPing, true, strings.Repeat("a", 125)), pings)))
		rig.Must(client.Write(masked(ws.OpPing, true, "latest")))
		synctest.Wait()
		pongs := 1
		for string(rig.Must(ws.ReadFrame(client)).Payload) != "latest" {
			pongs++
		}
		if pongs > pings/5 {
			t.Errorf("%d pongs were waiting in memory", pongs)
		}
	})
}

// Whatever a client sends, the Handler gets the same bytes however they are cut.
func FuzzWebSocket(f *testing.F) {
	f.Add(slices.Concat(masked(ws.OpText, false, "one"), masked(ws.OpPing, true, "ping"), masked(ws.OpContinuation, true, "two")), uint8(3))
	f.Fuzz(func(t *testing.T, frames []byte, size uint8) {
		read := func(size int) (data []byte) {
			synctest.Test(t, func(t *testing.T) {
				client, h := openWebSocket(t)
				for piece := range slices.Chunk(frames, size) {
					_, _ = client.Write(piece) // It may be closed for them.
				}
				synctest.Wait() // Otherwise a pong that fails could end the connection before the last piece is handled.
				client.Close()
				h.awaitClosed()
				data = h.data
			})
			return data
		}
		if whole, cut := read(len(frames)+1), read(int(size)+1); !bytes.Equal(whole, cut) || len(whole) > len(frames) {
			t.Errorf("read %q from the whole, and %q from pieces", whole, cut)
		}
	})
}
