package stream

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tcpPair(t *testing.T) (near, far net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	far, err = net.Dial("tcp", listener.Addr().String())
	check(t, err)
	near, err = listener.Accept()
	check(t, err)
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

// eachPair runs test on a socket with and without TLS, and on a connection that is no socket.
func eachPair(t *testing.T, test func(t *testing.T, near, far *Conn)) {
	t.Run("pipe", func(t *testing.T) {
		near, far := net.Pipe()
		test(t, NewConn(near, nil), NewConn(far, nil))
	})
	t.Run("plain", func(t *testing.T) {
		near, far := tcpPair(t)
		test(t, NewConn(near, nil), NewConn(far, nil))
	})
	t.Run("tls", func(t *testing.T) {
		key := token.NewKey()
		config, err := key.ServerTLS()
		check(t, err)
		tok, err := key.Issue(&wire.Claims{Name: "cam"}, time.Now())
		check(t, err)
		a, b := tcpPair(t)
		near := NewConn(a, func(c net.Conn) *tls.Conn { return tls.Server(c, config) })
		far := NewConn(b, func(c net.Conn) *tls.Conn { return tls.Client(c, tok.ClientTLS()) })
		shaken := make(chan error)
		go func() { shaken <- far.tls.Handshake() }()
		check(t, errors.Join(near.tls.Handshake(), <-shaken))
		test(t, near, far)
	})
}

type owner struct{ *testing.T }

func (o owner) WriteFailed(err error) { o.Error(err) }

// Nobody reads at first, so pushes come back short, and Senders take over in the middle of a record.
func TestBytesKeepTheirOrderHoweverTheyAreWritten(t *testing.T) {
	eachPair(t, func(t *testing.T, near, far *Conn) {
		w, random := NewWriter(near, time.Minute, owner{t}), rand.NewChaCha8([32]byte{})
		var want []byte
		write := func(total int) {
			for dice := rand.New(random); len(want) < total; {
				frame := make([]byte, 1+dice.IntN(1<<dice.IntN(18)))
				_, _ = random.Read(frame)
				want = append(want, frame...)
				w.AppendSized(len(frame)*dice.IntN(2), func(b []byte) []byte { return append(b, frame...) })
				[]func(){w.FlushInline, w.FlushInline, w.Flush, func() {}}[dice.IntN(4)]()
			}
		}
		write(12 << 20)
		var got []byte
		ended := make(chan error)
		go func() { ended <- far.Receive(func(data []byte) error { got = append(got, data...); return nil }) }()
		write(24 << 20)
		w.Close()
		w.Wait()
		near.socket.Close()
		if err := <-ended; !errors.Is(err, io.EOF) || !bytes.Equal(got, want) || w.Queued() != 0 {
			t.Errorf("read %d of %d bytes (%v), with %d still queued", len(got), len(want), err, w.Queued())
		}
	})
}

func TestAFirstFrameTakesABufferNearItsOwnSize(t *testing.T) {
	for size := 100; size < 1<<20; size += size / 8 {
		near, _ := net.Pipe()
		w := NewWriter(NewConn(near, nil), time.Minute, owner{t})
		w.AppendSized(size, func(b []byte) []byte { return append(b, make([]byte, size)...) })
		if cap(w.buf) > 3*size+512 {
			t.Errorf("%d bytes hold a buffer of %d", size, cap(w.buf))
		}
	}
}

func TestAHandoverGivesALongQueueInPartsOfWholeFrames(t *testing.T) {
	const frames, size = 40, 100_000
	var ready bool
	w := NewHandover(func() { ready = true })
	for n := range frames {
		w.Send(size, func(b []byte) []byte { return append(b, bytes.Repeat([]byte{byte(n)}, size)...) })
	}
	taken := 0
	for ready {
		ready = false
		part := w.Take()
		if len(part) > handoverSize || len(part)%size != 0 || int(part[0]) != taken {
			t.Fatalf("after %d frames come %d bytes, from frame %d on", taken, len(part), part[0])
		}
		taken += len(part) / size
	}
	if taken != frames || w.Queued() != 0 {
		t.Errorf("%d frames were taken, and %d bytes are left", taken, w.Queued())
	}
}

func TestAWriterSendsOnlyItsLastFrameAfterDiscard(t *testing.T) {
	w := NewHandover(func() {})
	w.Append(func(b []byte) []byte { return append(b, make([]byte, 1<<20)...) })
	w.Discard()
	w.Append(func(b []byte) []byte { return append(b, "beyond the gap"...) })
	w.AppendLast(func(b []byte) []byte { return append(b, "bye"...) })
	w.Close()
	w.Append(func(b []byte) []byte { return append(b, "late"...) })
	if queued, taken := w.Queued(), w.Take(); queued != 3 || string(taken) != "bye" {
		t.Errorf("%d bytes are queued, and they begin with %.8q", queued, taken)
	}
}
