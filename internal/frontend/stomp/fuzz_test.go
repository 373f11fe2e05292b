package stomp

import (
	"bytes"
	"testing"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

func firstFrame(data []byte) (*frame.Frame, error) {
	p := frame.Parser{Version: frame.V12, MaxHead: 1 << 20, MaxBody: 1 << 20}
	p.Feed(data)
	return p.Next()
}

// What one client sends, another reads as it was meant, and with no header forged.
func FuzzHeaders(f *testing.F) {
	f.Add([]byte("SEND\ndestination:/queue/q\nreply-to:/temp-queue/r\npriority:12\npersistent:FALSE\nexpires:5\ntype:t\ncolor:a\\cb\nJMSXUserID:x\n\nhi\x00"))
	f.Add([]byte("SEND\ndestination:/remote-temp-topic/b/~1/2\nreply-to:/agent/a\nAMQ_SCHEDULED_DELAY:7\ncontent-length:1\n\n\x00\x00"))
	f.Add([]byte("ACK\nid:1.2.3\nheart-beat:10, 0\ndestination:jobs\n\n\x08\x01\x00"))
	f.Add([]byte("SEND\ndestination:/remote-temp-topic/a,b\n\n\x00"))
	f.Add([]byte("SEND\ndestination:/remote-temp-queue/a>\n\n\x00"))
	n := names{instance: "a/~0000000000000001"}
	f.Fuzz(func(t *testing.T, data []byte) {
		sent, err := firstFrame(data)
		if sent == nil || err != nil {
			return
		}
		if dest, failure := n.parse("destination", sent.Get("destination")); failure == nil {
			if again, failure := n.parse("destination", n.show(dest)); again != dest {
				t.Errorf("%q is shown as %q, which reads as %q: %v", dest, n.show(dest), again, failure)
			}
		}
		if ack, ok := parseAckID(sent.Get("id")); ok {
			if again, _ := parseAckID(ack.String()); again != ack {
				t.Errorf("the ack %v reads back as %v", ack, again)
			}
		}
		if p := new(heartBeats); p.agree(sent.Get("heart-beat")) == nil && (p.in != 0 && p.in < fastestBeat || p.out != 0 && p.out < fastestBeat) {
			t.Errorf("heart-beats of %v and %v", p.in, p.out)
		}
		deliver := func(content []byte) *frame.Frame {
			got, err := firstFrame(n.finishMessage(&frame.Frame{Command: "MESSAGE"}, &wire.Envelope{From: "sender"}, codec.DecodeContent(content)).Append(nil, frame.V12))
			if got == nil || err != nil || got.Get("JMSXUserID") != "sender" {
				t.Fatalf("it is delivered as %+v: %v", got, err)
			}
			return got
		}
		deliver(sent.Body) // an Agent's notification may hold anything
		m, failure := n.readMessage(sent)
		if failure != nil {
			return
		}
		got := deliver(codec.Encode(m.Content))
		for _, h := range sent.Headers {
			if (isProperty(h.Name) || h.Name == "type" || h.Name == "correlation-id") && got.Get(h.Name) != sent.Get(h.Name) {
				t.Errorf("%s: sent %q, got %q", h.Name, sent.Get(h.Name), got.Get(h.Name))
			}
		}
		if !bytes.Equal(got.Body, sent.Body) {
			t.Errorf("the body: sent %q, got %q", sent.Body, got.Body)
		}
	})
}
