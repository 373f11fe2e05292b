package jms

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/seeded"
	"github.com/mooring/mooring/pkg/wire"
)

func textValue(text string) *wire.Value { return &wire.Value{Kind: &wire.Value_Text{Text: text}} }

func textProperties(texts map[string]string) map[string]*wire.Value {
	properties := make(map[string]*wire.Value)
	for key, text := range texts {
		properties[key] = textValue(text)
	}
	return properties
}

func TestHeadersComeBackAsJavaSentThem(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		sent := &command.Message{
			Kind:          command.TypeMessage,
			Destination:   queueNamed("q"),
			ID:            &command.MessageID{Text: "ID:" + rapid.String().Draw(t, "id")},
			Group:         rapid.String().Draw(t, "group"),
			GroupSequence: rapid.Int32().Draw(t, "sequence"),
			CorrelationID: rapid.String().Draw(t, "correlation"),
			Persistent:    rapid.Bool().Draw(t, "persistent"),
			Priority:      rapid.Int8Range(0, 9).Draw(t, "priority"),
			ReplyTo: rapid.SampledFrom([]*command.Destination{
				nil, queueNamed("r"), topicNamed("r"), {Kind: command.TypeTemporaryQueue, Name: "ID:c:1"},
			}).Draw(t, "reply-to"),
			Timestamp: rapid.Int64().Draw(t, "timestamp"),
			JMSType:   rapid.String().Draw(t, "type"),
		}
		if properties := rapid.MapOf(rapid.String(), rapid.String()).Draw(t, "properties"); len(properties) > 0 {
			sent.Properties = command.AppendMap(nil, textProperties(properties), command.ModifiedUTF8)
		}
		content, failure := app.Read(sent, maxBody)
		if failure != nil {
			t.Fatal(failure)
		}
		got := app.Message("queue:q", &wire.Envelope{To: "queue:q", MessageId: "stored"}, content, command.ModifiedUTF8)
		if !reflect.DeepEqual(got, sent) {
			t.Fatalf("%+v comes back as %+v", sent, got)
		}
	})
}

func TestAPriorityIsBroughtIntoRangeAndTheDefaultIsNotStored(t *testing.T) {
	for given, want := range map[int8]*uint32{-5: new(uint32(0)), 4: nil, 9: new(uint32(9)), 127: new(uint32(9))} {
		content, failure := app.Read(&command.Message{Kind: command.TypeMessage, Priority: given}, maxBody)
		if failure != nil || !reflect.DeepEqual(content.Priority, want) {
			t.Errorf("%d gives %v, %v", given, content, failure)
		}
	}
}

func TestBadHeadersAreRefused(t *testing.T) {
	for want, m := range map[string]*command.Message{
		"JMSReplyTo: ":            {ReplyTo: queueNamed("a,b")},
		"properties: malformed":   {Properties: []byte{0, 0, 0, 1}},
		"move some into the body": {CorrelationID: strings.Repeat("c", wire.MaxHeaders)},
	} {
		m.Kind = command.TypeMessage
		if _, failure := app.Read(m, maxBody); !strings.Contains(failure.GetText(), want) {
			t.Errorf("%v, want %q", failure, want)
		}
	}
}

// The front end adds a time to live and a delay after Read has checked the size.
func TestTheLargestHeadersLeaveRoomForWhatIsAddedLater(t *testing.T) {
	for size := wire.MaxHeaders; size > 0; size-- {
		m := &command.Message{Kind: command.TypeObjectMessage, CorrelationID: strings.Repeat("c", size), Body: make([]byte, maxBody)}
		content, failure := app.Read(m, maxBody)
		if failure != nil {
			continue
		}
		const century = 100 * 365 * 24 * 3600 * 1000
		content.Ttl = century
		content.Delay = century
		if headers := proto.Size(content) - len(content.Body); headers > wire.MaxHeaders {
			t.Errorf("the headers take %d bytes", headers)
		}
		return
	}
	t.Error("no size is accepted")
}

func TestRequestsBecomeFields(t *testing.T) {
	content := &wire.Content{Properties: textProperties(map[string]string{
		retainProperty: "TRUE", retainedProperty: "true", missedProperty: "3", repeatProperty: "0", "own": "x",
	})}
	content.Properties[delayProperty] = &wire.Value{Kind: &wire.Value_Integer{Integer: 1500}}
	failure := ApplyRequests(content)
	left := slices.Sorted(maps.Keys(content.Properties))
	if failure != nil || content.Delay != 1500 || !content.Retain || !slices.Equal(left, []string{repeatProperty, "own"}) {
		t.Errorf("%v, %v", content, failure)
	}
	for given, want := range map[string]uint64{"20": 20, "-1": 0, "": 0} {
		content := &wire.Content{Properties: textProperties(map[string]string{delayProperty: " " + given})}
		if failure := ApplyRequests(content); failure != nil || content.Delay != want {
			t.Errorf("the delay %q gives %d, %v", given, content.Delay, failure)
		}
	}
}

func TestRequestsThatMooringCannotMeetAreRefused(t *testing.T) {
	for key, value := range map[string]string{delayProperty: "soon", repeatProperty: "2", cronProperty: "* * * * *", schedulerProperty: "BROWSE"} {
		failure := ApplyRequests(&wire.Content{Properties: textProperties(map[string]string{key: value})})
		if failure.GetCode() != wire.Code_CODE_INVALID || !strings.Contains(failure.Text, key) {
			t.Errorf("%s=%s gives %v", key, value, failure)
		}
	}
}

func TestAMessageFromGoGetsTheGatewaysHeaders(t *testing.T) {
	headers := &wire.Envelope{
		From: "door-7", To: "topic:t", MessageId: "a1-1", Time: 1000, Expires: 2000, Deliveries: 3, Retained: true, Missed: 5,
	}
	got := app.Message("queue:q", headers, new(wire.Content), command.ModifiedUTF8)
	properties := rig.Must(command.DecodeMap(got.Properties))
	got.Properties = nil
	want := &command.Message{
		Kind: command.TypeBytesMessage, Destination: queueNamed("q"), OriginalDestination: topicNamed("t"), ID: &command.MessageID{Text: "a1-1"},
		Persistent: true, Priority: 4, Timestamp: 1000, Expiration: 2000, Redeliveries: 2, UserID: "door-7",
	}
	if !reflect.DeepEqual(got, want) || !properties[retainedProperty].GetFlag() || properties[missedProperty].GetInteger() != 5 {
		t.Errorf("%+v with %v, want %+v", got, properties, want)
	}
}

func TestADeadLetterTellsItsCauseAndDoesNotExpire(t *testing.T) {
	headers := &wire.Envelope{To: "topic:t", Origin: "queue:q", Expires: 1, DeadLetter: &wire.DeadLetter{Cause: "rejected", Deliveries: 7, Reason: "boom"}}
	got := app.Message("queue:dead-letters", headers, new(wire.Content), command.ModifiedUTF8)
	cause := rig.Must(command.DecodeMap(got.Properties))[causeProperty].GetText()
	if got.Expiration != 0 || *got.OriginalDestination != *queueNamed("q") || cause != "rejected after 7 deliveries: boom" {
		t.Errorf("%+v, because of %q", got, cause)
	}
}
