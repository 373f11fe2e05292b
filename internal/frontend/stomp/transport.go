package stomp

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	sockets "github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A transport carries frames, once its handshakes are done.
type transport interface {
	io.Reader
	// write takes whole frames, which end at the given offsets.
	write(frames []byte, ends []int) error
	// finish tells the other side that nothing more will come.
	finish()
	label() string
}

// tlsHandshake is the first byte that a TLS client sends.
const tlsHandshake = 0x16

// handshake does what TLS and WebSocket ask for, and returns a *line.
func (d *door) handshake(socket net.Conn) (net.Conn, error) {
	// A client that promises no heart-beats may be silent for good, so only probes find it dead.
	sockets.SetKeepAlive(socket, true)
	conn := socket
	if d.tls != nil {
		conn = tls.Server(socket, d.tls)
	}
	var first [1]byte
	_, err := io.ReadFull(conn, first[:])
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil {
		return nil, refuseClear(socket, header.RecordHeader[0])
	} else if err != nil {
		return nil, err
	}
	var t transport
	switch in := io.MultiReader(bytes.NewReader(first[:]), conn); {
	case first[0] == tlsHandshake:
		return nil, wire.Fail(wire.Code_CODE_REFUSED, "the client speaks TLS, and stomp.tls is off; make them agree")
	case isHTTP(first[0]):
		if t, err = upgrade(conn, in, d.settings.Origins); err != nil {
			stream.HangUp(socket, linger)
			return nil, err
		}
	default:
		t = plain{in, conn}
	}
	return &line{Conn: socket, transport: t, stall: d.settings.Stall}, nil
}

// isHTTP goes by a connection's first byte: no STOMP command starts as GET does.
func isHTTP(first byte) bool { return first == 'G' }

// refuseClear tells a client that came without TLS, in its own protocol.
func refuseClear(socket net.Conn, first byte) error {
	why := wire.Fail(wire.Code_CODE_REFUSED, "this port speaks TLS; turn it on in the client, and replace a token that has crossed an open network in clear")
	if isHTTP(first) {
		answer := newResponse(socket, bufio.NewReader(socket))
		answer.refuse(why)
	} else {
		_, _ = socket.Write(errorFrame(why, "").Append(nil, frame.Unagreed)) // it is closed either way
	}
	stream.HangUp(socket, linger)
	return why
}

// plain is TCP, with or without TLS.
type plain struct {
	io.Reader
	conn net.Conn
}

func (plain) label() string { return "tcp" }

func (p plain) write(frames []byte, _ []int) error {
	_, err := p.conn.Write(frames)
	return err
}

func (p plain) finish() {
	if secure, ok := p.conn.(*tls.Conn); ok {
		_ = secure.CloseWrite() // a courtesy
	}
}
