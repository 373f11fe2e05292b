package jms

import (
	"bytes"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/wire"
)

// FuzzNames checks that Parse gives only valid destinations, and that it takes back what Show makes of any valid one.
func FuzzNames(f *testing.F) {
	for kind, seed := range []string{"a, topic://b.*.>", "mooring://queue:a%2Cb", "ID:host-1:1:7", "queue:app/~00000000000000a1/3", "topic:a*?"} {
		f.Add(uint8(kind), seed)
	}
	f.Fuzz(func(t *testing.T, kind uint8, given string) {
		dests, failure := app.Parse(&command.Destination{Kind: command.TypeQueue + command.Type(kind%4), Name: given})
		if (failure == nil) == (len(dests) == 0) || len(dests) > MaxDestinations {
			t.Fatalf("%q gives %q, %v", given, dests, failure)
		}
		for _, dest := range dests {
			if err := name.CheckSource(dest); err != nil {
				t.Fatalf("%q gives %q: %v", given, dest, err)
			}
			checkShowAndParse(t, dest)
		}
		if name.CheckSource(given) == nil {
			checkShowAndParse(t, given)
		}
	})
}

// FuzzFromJava checks that a message that is accepted is within the limits, can be stored, and can be given to a Java consumer.
func FuzzFromJava(f *testing.F) {
	properties := command.AppendMap(nil, textProperties(map[string]string{delayProperty: "5", "k": "😀"}), command.ModifiedUTF8)
	for _, body := range bodies {
		m := &command.Message{Kind: body.kind, Body: []byte(body.encoded), Properties: properties, ReplyTo: queueNamed("r"), GroupSequence: 1}
		f.Add(command.Append(nil, m)[4:])
		m.Body = deflate(m.Body)
		m.Compressed = true
		f.Add(command.Append(nil, m)[4:])
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		cmd, err := command.Decode(frame)
		m, isMessage := cmd.(*command.Message)
		if err != nil || !isMessage {
			return
		}
		content, failure := app.Read(m, maxBody)
		if failure != nil || ApplyRequests(content) != nil {
			return
		}
		stored, err := proto.Marshal(content)
		if err != nil || len(content.Body) > maxBody || len(stored)-len(content.Body) > wire.MaxHeaders {
			t.Fatalf("%v takes %d bytes, %v", content, len(stored), err)
		}
		again, failure := app.Read(deliver(t, content), 4*maxBody)
		if failure != nil || again.BodyKind != content.BodyKind || again.NoBody != content.NoBody || again.ReplyTo != content.ReplyTo {
			t.Fatalf("%v comes back as %v, %v", content, again, failure)
		}
		isOpaque := m.Kind == command.TypeBytesMessage || m.Kind == command.TypeObjectMessage
		isUnicode := m.Kind == command.TypeTextMessage && utf8.Valid(content.Body)
		if (isOpaque || isUnicode) && !bytes.Equal(again.Body, content.Body) {
			t.Fatalf("the body %x comes back as %x", content.Body, again.Body)
		}
	})
}

// FuzzToJava checks that whatever another client has sent makes a frame that a Java client can read.
func FuzzToJava(f *testing.F) {
	for _, body := range bodies {
		content, _ := app.Read(&command.Message{Kind: body.kind, Body: []byte(body.encoded), GroupSequence: 1, ReplyTo: topicNamed("r")}, maxBody)
		stored, _ := proto.Marshal(content)
		f.Add(stored)
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		var content wire.Content
		if proto.Unmarshal(stored, &content) != nil {
			return
		}
		m := deliver(t, &content)
		m.ReplyTo = nil // The sender may have given any text.
		if _, failure := app.Read(m, wire.MaxBody); failure.GetCode() == wire.Code_CODE_INVALID {
			t.Fatalf("%v is unreadable: %v", &content, failure)
		}
	})
}

// deliver returns a content as it arrives at a Java consumer.
func deliver(t *testing.T, content *wire.Content) *command.Message {
	m := app.Message("queue:q", &wire.Envelope{To: "queue:q", MessageId: "id"}, proto.CloneOf(content), command.StandardUTF8)
	arrived, err := command.Decode(command.Append(nil, m)[4:])
	if err != nil {
		t.Fatalf("%v makes a bad frame: %v", content, err)
	}
	return arrived.(*command.Message)
}
