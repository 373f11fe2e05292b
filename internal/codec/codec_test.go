package codec

import (
	"bytes"
	"errors"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// Whatever protobuf reads as an Envelope, Envelope reads and writes alike.
func FuzzEnvelopeAgreesWithProtobuf(f *testing.F) {
	seed, _ := proto.Marshal(&wire.Envelope{
		To: "to", From: "from", Id: 1 << 60, Subscription: 2, Previous: 3, Timeout: 400, MessageId: "skipped", Content: make([]byte, 200),
	})
	f.Add(seed)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var m Envelope
		err := m.Parse(encoded)
		var e wire.Envelope
		if proto.Unmarshal(encoded, &e) != nil || e.Failure != nil { // protobuf would merge repeated failures
			return
		}
		want := &wire.Envelope{To: e.To, From: e.From, Id: e.Id, Subscription: e.Subscription, Previous: e.Previous, Timeout: e.Timeout, Content: e.Content}
		var frame wire.Frame
		if err := errors.Join(err, proto.Unmarshal(m.Append(nil, wire.KindReply), &frame)); err != nil || !proto.Equal(frame.GetReply(), want) {
			t.Fatalf("got %v, %v; want %v", &frame, err, want)
		}
	})
}

// What Content takes, it reads as protobuf does; and protobuf reads what it writes.
func FuzzContentAgreesWithProtobuf(f *testing.F) {
	for _, c := range []*wire.Content{{}, {Type: "t", Body: make([]byte, 200), BodyKind: 1}, {Body: []byte("x"), ReplyTo: "r"}} {
		seed, _ := proto.Marshal(c)
		f.Add(seed)
	}
	f.Add([]byte("\x0a\x01\xff"))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		c := Content{Type: "t"}
		if !c.Parse(encoded) {
			return
		}
		var read, written wire.Content
		want, again := &wire.Content{Type: c.Type, Body: c.Body, BodyKind: c.Kind}, c.Append(nil)
		if err := errors.Join(proto.Unmarshal(encoded, &read), proto.Unmarshal(again, &written)); err != nil ||
			!proto.Equal(&read, want) || !proto.Equal(&written, want) || len(again) != c.Size() {
			t.Fatalf("protobuf reads %v and %v (%v), want %v", &read, &written, err, want)
		}
	})
}

func TestARunIsWrittenAsItsFramesWouldBe(t *testing.T) {
	m, contents := Envelope{From: []byte("cam"), Subscription: 7}, [][]byte{nil, nil, []byte("a"), []byte("b"), make([]byte, 300), []byte("c")}
	var want []byte
	for _, m.Content = range contents {
		want = m.Append(want, wire.KindNotify)
	}
	if got := m.AppendEach(nil, wire.KindNotify, contents); !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestForwardingAllocatesNothing(t *testing.T) {
	in := (&Envelope{To: []byte("cam"), Content: make([]byte, 128)}).Append(nil, wire.KindNotify)
	out, s := make([]byte, 0, 256), wire.Splitter{Limit: 256}
	forward := func(kind wire.Kind, payload []byte) error {
		var m Envelope
		err := m.Parse(payload)
		out = m.Append(out[:0], kind)
		return err
	}
	if n := testing.AllocsPerRun(10, func() { _ = s.Feed(in, forward) }); n != 0 || !bytes.Equal(out, in) {
		t.Errorf("%v allocations, frame %x", n, out)
	}
}

// The gateway must see the very reply-to that a receiver would.
func FuzzReplyToAgreesWithProtobuf(f *testing.F) {
	first, _ := proto.Marshal(&wire.Content{Body: make([]byte, 1<<14), ReplyTo: "first", Ttl: 1})
	second, _ := proto.Marshal(&wire.Content{ReplyTo: "second"})
	f.Add(first)
	f.Add(append(first, second...))
	f.Add([]byte("\xb2\x00\x01r")) // Its tag takes more bytes than it needs.
	f.Add([]byte("\x32\x01r\x30\x01"))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		got := ReplyTo(encoded)
		var c wire.Content
		if proto.Unmarshal(encoded, &c) == nil && string(got) != c.ReplyTo {
			t.Fatalf("got %q, want %q", got, c.ReplyTo)
		}
	})
}
