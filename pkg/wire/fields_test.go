package wire

import (
	"testing"

	"google.golang.org/protobuf/proto"
)

// These tests check the field numbers that this package copies by hand against the generated descriptors.

func TestKindsAreTheFieldsOfFrame(t *testing.T) {
	kinds := map[string]Kind{
		"notify": KindNotify, "request": KindRequest, "reply": KindReply, "kept": KindKept, "staged": KindStaged, "relay": KindRelay,
		"credit": KindCredit, "answer": KindAnswer, "settle": KindSettle, "commit": KindCommit, "subscribe": KindSubscribe,
		"cancel": KindCancel, "ping": KindPing, "pong": KindPong, "close": KindClose,
		"hello": KindHello, "challenge": KindChallenge, "proof": KindProof, "welcome": KindWelcome, "blocked": KindBlocked,
	}
	fields := new(Frame).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); kinds[string(field.Name())] != Kind(field.Number()) {
			t.Errorf("%s is field %d and kind %d", field.Name(), field.Number(), kinds[string(field.Name())])
		}
	}
}

func TestPaddingIsNoFieldOfAnyDatagram(t *testing.T) {
	messages := File_mooring_v1_datagram_proto.Messages()
	for i := range messages.Len() {
		if field := messages.Get(i).Fields().ByNumber(paddingField); field != nil {
			t.Errorf("%s has the number of the padding", field.FullName())
		}
	}
	for _, padded := range []proto.Message{new(Locate), new(Login), new(Pulse)} {
		if message := padded.ProtoReflect().Descriptor(); !message.ReservedRanges().Has(paddingField) {
			t.Errorf("%s does not reserve field %d for padding", message.FullName(), paddingField)
		}
	}
}
