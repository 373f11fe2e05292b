package codec

import (
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/mooring/mooring/pkg/wire"
)

func TestFieldNumbersMatchTheDescriptors(t *testing.T) {
	envelope := new(wire.Envelope).ProtoReflect().Descriptor().Fields().ByName
	content := new(wire.Content).ProtoReflect().Descriptor().Fields().ByName
	value := new(wire.Value).ProtoReflect().Descriptor().Fields().ByName
	answer := new(wire.Answer).ProtoReflect().Descriptor().Fields().ByName
	for _, c := range []struct {
		number protowire.Number
		kind   protoreflect.Kind
		field  protoreflect.FieldDescriptor
	}{
		{envelopeTo, protoreflect.StringKind, envelope("to")},
		{envelopeFrom, protoreflect.StringKind, envelope("from")},
		{envelopeID, protoreflect.Uint64Kind, envelope("id")},
		{envelopeSubscription, protoreflect.Uint64Kind, envelope("subscription")},
		{envelopePrevious, protoreflect.Uint64Kind, envelope("previous")},
		{envelopeTimeout, protoreflect.Uint64Kind, envelope("timeout")},
		{envelopeFailure, protoreflect.MessageKind, envelope("failure")},
		{envelopeMessageID, protoreflect.StringKind, envelope("message_id")},
		{envelopeContent, protoreflect.BytesKind, envelope("content")},
		{contentType, protoreflect.StringKind, content("type")},
		{contentBody, protoreflect.BytesKind, content("body")},
		{contentBodyKind, protoreflect.EnumKind, content("body_kind")},
		{contentProperties, protoreflect.MessageKind, content("properties")},
		{contentReplyTo, protoreflect.StringKind, content("reply_to")},
		{contentGroup, protoreflect.StringKind, content("group")},
		{contentQos, protoreflect.EnumKind, content("qos")},
		{entryKey, protoreflect.StringKind, content("properties").MapKey()},
		{entryValue, protoreflect.MessageKind, content("properties").MapValue()},
		{valueText, protoreflect.StringKind, value("text")},
		{valueInteger, protoreflect.Sint64Kind, value("integer")},
		{valueReal, protoreflect.DoubleKind, value("real")},
		{valueFlag, protoreflect.BoolKind, value("flag")},
		{answerID, protoreflect.Uint64Kind, answer("id")},
	} {
		if c.number != c.field.Number() || c.kind != c.field.Kind() {
			t.Errorf("%s is field %d of kind %v, and is coded as %d of kind %v", c.field.FullName(), c.field.Number(), c.field.Kind(), c.number, c.kind)
		}
	}
}
