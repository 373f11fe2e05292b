package mqtt

import (
	"bytes"
	"encoding/base64"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/pkg/wire"
)

// correlationIDs has the id for each piece of correlation data.
var correlationIDs = map[string]string{
	"":                "",
	"job 7 é":         "job 7 é",
	"\xff\x00":        "base64:/wA=",
	"base64:/wA=":     "base64:YmFzZTY0Oi93QT0=", // It would be taken for the id above.
	"base64:YQ==":     "base64:YQ==",             // No data has this id, since "a" is text.
	"base64:/wA":      "base64:/wA",
	"base64:/w\nA=":   "base64:/w\nA=",
	"base64:not this": "base64:not this",
}

func TestCorrelationDataIsItsOwnIDIfItIsText(t *testing.T) {
	for data, id := range correlationIDs {
		if got := correlationID([]byte(data)); got != id {
			t.Errorf("correlationID(%q) = %q, want %q", data, got, id)
		}
		if got := correlationData(id); string(got) != data {
			t.Errorf("correlationData(%q) = %q, want %q", id, got, data)
		}
	}
}

// Whichever side asks, it gets back the correlation data or id that it has sent.
func FuzzCorrelation(f *testing.F) {
	for data, id := range correlationIDs {
		f.Add([]byte(data))
		f.Add([]byte(base64Prefix + base64.StdEncoding.EncodeToString([]byte(id))))
	}
	f.Fuzz(func(t *testing.T, given []byte) {
		if id := correlationID(given); !utf8.ValidString(id) || !bytes.Equal(correlationData(id), given) {
			t.Errorf("the data %q has the id %q, which gives %q", given, id, correlationData(id))
		}
		if id := string(given); packet.IsString(given) && correlationID(correlationData(id)) != id {
			t.Errorf("the id %q comes back as %q", id, correlationID(correlationData(id)))
		}
	})
}

func TestAnMQTTSendersPropertiesReachAnMQTTSubscriberUnchanged(t *testing.T) {
	sent := packet.Properties(nil).AddNumber(packet.PayloadFormat, 1).AddNumber(packet.MessageExpiry, 60).
		Add(packet.ContentType, "text/plain").Add(packet.ResponseTopic, "$mooring/to/queue:replies").Add(packet.CorrelationData, "\xff").
		AddUser("z", "first").AddUser(typeProperty, "reading").AddUser("z", "second").AddUser(contentTypeProperty, "other")
	content, err := readContent(&packet.Publish{Properties: sent.AddUser(fromProperty, "forged").AddUser(missedProperty, "9")})
	if err != nil {
		t.Fatal(err)
	}
	if content.Type != "reading" || content.ReplyTo != "queue:replies" || content.Ttl != 60_000 || content.Properties["z"].GetText() != "first" {
		t.Errorf("the other protocols get %v", content)
	}
	if got := addContent(nil, new(broker.Publication), content, ""); !bytes.Equal(got, sent) {
		t.Errorf("the subscriber gets\n%q, want\n%q", got, sent)
	}
}

func TestAnotherSendersPropertiesArriveAsTextIfMQTTCanHoldThem(t *testing.T) {
	content := &wire.Content{Type: "reading"}
	for name, value := range map[string]string{
		"b": "2", "a": "1", contentTypeProperty: "text/csv", fromProperty: "forged", "nul": "\x00", "long": strings.Repeat("x", packet.MaxString+1),
	} {
		addProperty(content, name, value)
	}
	want := packet.Properties(nil).Add(packet.ContentType, "text/csv").AddUser(typeProperty, "reading").AddUser("a", "1").AddUser("b", "2")
	if got := addContent(nil, new(broker.Publication), content, ""); !bytes.Equal(got, want) {
		t.Errorf("the subscriber gets\n%.200q, want\n%q", got, want)
	}
}

func TestContentThatCannotBeKeptIsRefusedWithItsCode(t *testing.T) {
	var none packet.Properties
	for want, m := range map[packet.Reason]*packet.Publish{
		packet.PayloadFormatInvalid: {Payload: []byte{0xff}, Properties: none.AddNumber(packet.PayloadFormat, 1)},
		packet.TopicNameInvalid:     {Properties: none.Add(packet.ResponseTopic, "a/*")},
		packet.QuotaExceeded:        {Properties: none.AddUser("large", strings.Repeat("x", wire.MaxHeaders/2))},
	} {
		if _, err := readContent(m); err == nil || err.Reason != want {
			t.Errorf("got %#v, want the code 0x%02x", err, want)
		}
	}
}
