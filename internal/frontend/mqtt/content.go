package mqtt

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/pkg/wire"
)

// These user properties carry what Mooring's messages have and MQTT's lack.
const (
	typeProperty   = "mooring.type"
	fromProperty   = "mooring.from"
	missedProperty = "mooring.missed"
	errorProperty  = "mooring.error"
)

// contentTypeProperty is where the other protocols have a body's media type.
const contentTypeProperty = "content-type"

// readContent returns the content of a message. Its body points into the packet.
func readContent(m *packet.Publish) (*wire.Content, *packet.Error) {
	if len(m.Properties) > wire.MaxHeaders {
		return nil, errPropertiesTooLarge
	}
	content := &wire.Content{Body: m.Payload, Retain: m.Retain}
	for p := range m.Properties.All() {
		var err *packet.Error
		switch p.ID {
		case packet.PayloadFormat:
			err = readPayloadFormat(content, p.Number)
		case packet.MessageExpiry:
			content.Ttl = min(uint64(p.Number), longestExpiry) * 1000
		case packet.ContentType:
			content.ContentType = string(p.Bytes)
		case packet.ResponseTopic:
			content.ReplyTo, err = parseTopic(p.Bytes)
		case packet.CorrelationData:
			content.CorrelationId = correlationID(p.Bytes)
		case packet.UserProperty:
			content.UserProperties = append(content.UserProperties, &wire.UserProperty{Name: string(p.Name), Value: string(p.Bytes)})
		}
		if err != nil {
			return nil, err
		}
	}
	for _, p := range content.UserProperties {
		addProperty(content, p.Name, p.Value)
	}
	if content.ContentType != "" {
		addProperty(content, contentTypeProperty, content.ContentType)
	}
	content.Type = content.Properties[typeProperty].GetText()
	if len(m.Properties) > 0 && proto.Size(content)-len(content.Body) > wire.MaxHeaders {
		return nil, errPropertiesTooLarge
	}
	return content, nil
}

var errPropertiesTooLarge = packet.Errorf(packet.QuotaExceeded,
	"the properties take over %d bytes, with each user property counted twice; move some into the payload", wire.MaxHeaders)

// longestExpiry is in seconds. It keeps a message's expiry within the queues' limit, which MQTT's own is above.
const longestExpiry = 99 * 365 * 24 * 3600

func readPayloadFormat(content *wire.Content, format uint32) *packet.Error {
	if format == 0 {
		return nil
	}
	if !utf8.Valid(content.Body) {
		return packet.Errorf(packet.PayloadFormatInvalid, "the payload is said to be UTF-8, and is not; leave the payload format out")
	}
	content.BodyKind = wire.BodyKind_BODY_KIND_TEXT
	return nil
}

// addProperty gives selectors and the other protocols a text property, unless the content has one of that name.
func addProperty(content *wire.Content, name, value string) {
	if content.Properties == nil {
		content.Properties = make(map[string]*wire.Value)
	}
	if content.Properties[name] == nil {
		content.Properties[name] = &wire.Value{Kind: &wire.Value_Text{Text: value}}
	}
}

// Correlation data is binary, and a correlation id is text. Data that is no text, or looks like this form, is written in base 64
// after this prefix. So is data with a zero byte, which a STOMP header cannot hold.
const base64Prefix = "base64:"

func correlationID(data []byte) string {
	if utf8.Valid(data) && !slices.Contains(data, 0) && string(correlationData(string(data))) == string(data) {
		return string(data)
	}
	return base64Prefix + base64.StdEncoding.EncodeToString(data)
}

// correlationData is the inverse of correlationID. Any other id stands for its own bytes.
func correlationData(id string) []byte {
	if encoded, found := strings.CutPrefix(id, base64Prefix); found {
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err == nil && base64.StdEncoding.EncodeToString(data) == encoded && correlationID(data) != string(data) {
			return data
		}
	}
	return []byte(id)
}

// addContent adds the properties that a message's content has for an MQTT 5 client. bodyType is the media type that its body has been converted to, if any.
func addContent(ps packet.Properties, p *broker.Publication, content *wire.Content, bodyType string) packet.Properties {
	if content.BodyKind == wire.BodyKind_BODY_KIND_TEXT && utf8.Valid(content.Body) {
		ps = ps.AddNumber(packet.PayloadFormat, 1)
	}
	left := int64(content.Ttl)
	if p.Expires != 0 {
		left = max(p.Expires-time.Now().UnixMilli(), 1)
	}
	if left > 0 {
		ps = ps.AddNumber(packet.MessageExpiry, uint32(min((left+999)/1000, longestExpiry)))
	}
	contentType := content.ContentType
	if len(content.UserProperties) == 0 {
		contentType = cmp.Or(bodyType, content.Properties[contentTypeProperty].GetText())
	}
	responseTopic, correlation := showDestination(content.ReplyTo), correlationData(content.CorrelationId)
	if p.RequestID != 0 {
		responseTopic = replyTopic(p.RequestID)
	}
	if len(correlation) == 0 && content.ReplyTo != "" { // A JMS requester expects its message's id as the reply's correlation id.
		correlation = []byte(content.SenderId)
	}
	ps = addString(ps, packet.ContentType, contentType)
	ps = addString(ps, packet.ResponseTopic, responseTopic)
	if len(correlation) > 0 && len(correlation) <= packet.MaxString {
		ps = ps.Add(packet.CorrelationData, string(correlation))
	}
	return addUserProperties(ps, content)
}

func addString(ps packet.Properties, id packet.PropertyID, value string) packet.Properties {
	if value == "" || !packet.IsString([]byte(value)) {
		return ps
	}
	return ps.Add(id, value)
}

// addUserProperties adds those of an MQTT sender as it has given them, and the properties of any other sender as texts.
// It leaves out the names that the gateway sets, so that no sender can forge one, and what MQTT's strings cannot hold.
func addUserProperties(ps packet.Properties, content *wire.Content) packet.Properties {
	add := func(name, value string) {
		if name != fromProperty && name != missedProperty && packet.IsString([]byte(name)) && packet.IsString([]byte(value)) {
			ps = ps.AddUser(name, value)
		}
	}
	if content.Type != "" && content.Properties[typeProperty] == nil {
		add(typeProperty, content.Type)
	}
	for _, p := range content.UserProperties {
		add(p.Name, p.Value)
	}
	if len(content.UserProperties) > 0 {
		return ps
	}
	for _, name := range slices.Sorted(maps.Keys(content.Properties)) {
		if value := content.Properties[name].Typed(); value != nil && name != contentTypeProperty {
			add(name, fmt.Sprint(value))
		}
	}
	return ps
}
