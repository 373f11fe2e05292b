package broker_test

import (
	"errors"
	"io"
	"net"
	"reflect"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

func TestABadFrameClosesThatClientAloneWithAReason(t *testing.T) {
	big := wire.AppendFrame(nil, wire.KindNotify, &wire.Envelope{To: "bystander", Content: make([]byte, 256<<10)})
	for _, c := range []struct {
		frames []byte
		code   wire.Code
		text   string
	}{
		{[]byte("GET / HTTP/1.1\r\n"), wire.Code_CODE_PROTOCOL, "malformed"},
		{[]byte("\x0a\x01\xff"), wire.Code_CODE_PROTOCOL, "Envelope"},
		{[]byte("\x5a\x01\xff"), wire.Code_CODE_PROTOCOL, "Subscribe"},
		{wire.AppendHeader(nil, wire.KindNotify, 2<<20), wire.Code_CODE_TOO_LARGE, "gateway.max-body"},
		{wire.AppendFrame(nil, wire.KindKept, &wire.Envelope{To: "queue:q"}), wire.Code_CODE_PROTOCOL, "id above 0"},
		{wire.AppendFrame(nil, wire.KindSettle, &wire.Settle{Tags: make([]uint64, wire.MaxTransactionSteps+1)}), wire.Code_CODE_TOO_LARGE, "10000"},
		{append(big, big...), wire.Code_CODE_PROTOCOL, "overspent"},
	} {
		withGateway(t, func(b *harness) {
			bystander, culprit := b.register(&wire.Claims{Name: "bystander"}), b.register(&wire.Claims{Name: "culprit"})
			go func() { _, _ = culprit.Write(c.frames) }()
			b.expectClose(culprit, c.code, c.text)
			b.expectAlive(bystander)
		})
	}
}

func TestTheGatewayStampsTheSenderAndChecksItsGrants(t *testing.T) {
	withGateway(t, func(b *harness) {
		door, cam := b.register(&wire.Claims{Name: "door"}), b.register(&wire.Claims{Name: "cam", Send: []string{"nobody"}})
		b.write(door, wire.KindCredit, &wire.Credit{Live: 1000})
		var e wire.Envelope
		var answer wire.Answer
		forbidden := &wire.Envelope{To: "door", Id: 1}
		b.write(cam, wire.KindNotify, forbidden)
		b.write(cam, wire.KindRelay, forbidden)
		b.check(stream.Exchange(cam, wire.KindRequest, forbidden, wire.KindReply, &e))
		b.check(stream.Exchange(cam, wire.KindKept, forbidden, wire.KindAnswer, &answer))
		if e.Failure.GetCode() != wire.Code_CODE_FORBIDDEN || answer.Failure.GetCode() != wire.Code_CODE_FORBIDDEN {
			t.Errorf("request: %v; send: %v", &e, &answer)
		}
		b.expectAlive(door) // nothing reached it

		b.write(door, 99, &wire.Ping{}) // from a later version
		b.write(door, wire.KindRequest, &wire.Envelope{To: "cam", From: "admin", Id: 5})
		b.check(stream.Expect(cam, wire.KindRequest, &e))
		if e.From != "door" {
			t.Errorf("the request is from %q", e.From)
		}
		_, err := cam.Write((&codec.Envelope{ID: e.Id, Failure: []byte{0xff}}).Append(nil, wire.KindReply))
		b.check(errors.Join(err, stream.Expect(door, wire.KindReply, &e)))
		if e.Id != 5 || e.Failure.GetCode() != wire.Code_CODE_HANDLER {
			t.Errorf("a malformed failure reached the caller as %v", &e)
		}
	})
}

func TestAnAgentIsNotEndedByItsOwnOtherConnection(t *testing.T) {
	withGateway(t, func(b *harness) {
		first := b.register(&wire.Claims{Name: "cam"})
		b.register(&wire.Claims{Name: "cam"})
		b.expectClose(first, wire.Code_CODE_CUT, "same Agent")
	})
}

func TestPersistentMessagesAreAnsweredInOrder(t *testing.T) {
	withGateway(t, func(b *harness) {
		cam := b.register(&wire.Claims{Name: "cam"})
		frames := wire.AppendFrame(nil, wire.KindKept, &wire.Envelope{To: "queue:q", Id: 1})
		frames = wire.AppendFrame(frames, wire.KindKept, &wire.Envelope{To: "queue:q", Id: 2, Previous: 1, Content: []byte{0xff}})
		_, err := cam.Write(wire.AppendFrame(frames, wire.KindKept, &wire.Envelope{To: "queue:q", Id: 3, Previous: 2}))
		b.check(err)
		for i, want := range []wire.Code{wire.Code_CODE_UNSPECIFIED, wire.Code_CODE_INVALID, wire.Code_CODE_GAP} {
			var answer wire.Answer
			b.check(stream.Expect(cam, wire.KindAnswer, &answer))
			if answer.Id != uint64(i+1) || answer.Failure.GetCode() != want {
				t.Errorf("answer %d is %v", i+1, &answer)
			}
		}
	})
}

func TestTimeLimits(t *testing.T) {
	settings := gateway.DefaultSettings()
	for _, c := range []struct {
		open  func(*harness) net.Conn
		after time.Duration
		code  wire.Code
		text  string
	}{
		{(*harness).dial, settings.RegisterTimeout, wire.Code_CODE_IDLE, "register"},
		{func(b *harness) net.Conn { return b.register(&wire.Claims{Name: "a"}) }, 3 * settings.Ping, wire.Code_CODE_IDLE, "sent nothing"},
		{func(b *harness) net.Conn {
			return b.register(&wire.Claims{Name: "a", Expires: time.Now().Add(5 * time.Second).UnixMilli()})
		}, 5 * time.Second, wire.Code_CODE_REFUSED, "expired"},
	} {
		withGateway(t, func(b *harness) {
			began := time.Now()
			b.expectClose(c.open(b), c.code, c.text)
			if took := time.Since(began); took < c.after || took > c.after+time.Second {
				t.Errorf("%s: closed after %v, want %v", c.text, took, c.after)
			}
		})
	}
}

func TestAClientThatTalksButNeverReadsIsClosed(t *testing.T) {
	withGateway(t, func(b *harness) {
		deaf, began := b.register(&wire.Claims{Name: "deaf"}), time.Now()
		for err := error(nil); err == nil; time.Sleep(time.Second) {
			_, err = deaf.Write(wire.AppendFrame(nil, wire.KindPing, &wire.Ping{}))
		}
		if took := time.Since(began); took < 45*time.Second || took > 48*time.Second {
			t.Errorf("closed after %v, want 45s", took)
		}
	})
}

func TestAnUnansweredRequestTimesOut(t *testing.T) {
	withGateway(t, func(b *harness) {
		b.register(&wire.Claims{Name: "mute"})
		var e wire.Envelope
		b.check(stream.Exchange(b.register(&wire.Claims{Name: "a"}), wire.KindRequest, &wire.Envelope{To: "mute", Timeout: 3000}, wire.KindReply, &e))
		if e.Failure.GetCode() != wire.Code_CODE_TIMEOUT {
			t.Errorf("reply %v", &e)
		}
	})
}

func TestAdmissionIsPacedAndBounded(t *testing.T) {
	withGateway(t, func(b *harness) {
		served, began := b.register(&wire.Claims{Name: "a"}), time.Now()
		b.dial()
		b.dial()
		for range 2750 {
			if _, err := b.dial().Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Fatalf("a connection past the limit: %v", err)
			}
		}
		if took := time.Since(began).Round(10 * time.Millisecond); took != time.Second {
			t.Errorf("a burst and a second's worth took %v", took)
		}
		b.expectAlive(served)
	})
}

func TestAClientStaysInItsSizeClass(t *testing.T) {
	if size := reflect.TypeFor[broker.Client]().Size(); size > 416 {
		t.Errorf("a Client takes %d bytes; each idle terminal pays for that", size)
	}
}

func TestAGatewayThatStopsSaysHowLongAllNeedToReturn(t *testing.T) {
	withGateway(t, func(b *harness) {
		conns := []net.Conn{b.register(&wire.Claims{Name: "a"}), b.register(&wire.Claims{Name: "b"}), b.register(&wire.Claims{Name: "c"})}
		b.stop()
		for _, conn := range conns {
			why, _ := errors.AsType[*wire.Failure](stream.Expect(conn, 0, new(wire.Close)))
			if why.GetCode() != wire.Code_CODE_SHUTDOWN || why.GetSpread() != 1500 {
				t.Errorf("three clients, of which two are taken a second, are closed with %v over %d ms", why.GetCode(), why.GetSpread())
			}
		}
	}, func(_ *harness, o *gateway.Options) { o.Settings.AdmitRate = 2 })
}
