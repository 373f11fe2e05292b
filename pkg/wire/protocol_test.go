package wire_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

func TestTheProtocolPagesExamples(t *testing.T) {
	page, err := os.ReadFile("../../docs/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	body := func(text string) []byte {
		content, _ := proto.Marshal(&wire.Content{Body: []byte(text)})
		return content
	}
	proof, _ := (&token.Token{Secret: bytes.Repeat([]byte{1}, 32)}).Proofs(bytes.Repeat([]byte{2}, 16), bytes.Repeat([]byte{3}, 16))
	for _, c := range []struct {
		title   string
		kind    wire.Kind
		payload proto.Message
	}{
		{"proof", wire.KindProof, &wire.Proof{Proof: proof}},
		{"ping", wire.KindPing, &wire.Ping{}},
		{"notify, to the gateway", wire.KindNotify, &wire.Envelope{To: "door", Content: body("hi")}},
		{"notify, from the gateway", wire.KindNotify, &wire.Envelope{From: "cam", Content: body("hi")}},
		{"request", wire.KindRequest, &wire.Envelope{To: "cam", Id: 1, Timeout: 5000}},
		{"reply, from the gateway", wire.KindReply, &wire.Envelope{From: "cam", Id: 1, Content: body("ok")}},
		{"kept: id 7 to queue:q, while 6 is unanswered", wire.KindKept, &wire.Envelope{To: "queue:q", Id: 7, Previous: 6, Content: body("hi")}},
		{"answer: it is on disk", wire.KindAnswer, &wire.Answer{Id: 7}},
		{"subscribe: as number 8, to queue:q, with credit for 100", wire.KindSubscribe, &wire.Subscribe{Id: 8, To: "queue:q", Kept: 100}},
		{"settle: as number 9, acknowledge tag 300", wire.KindSettle, &wire.Settle{Id: 9, Subscription: 8, Outcome: wire.Outcome_OUTCOME_ACK, Tags: []uint64{300}}},
	} {
		if want := fmt.Sprintf("# %s\n% x\n", c.title, wire.AppendFrame(nil, c.kind, c.payload)); !strings.Contains(strings.ReplaceAll(string(page), "\r", ""), want) {
			t.Errorf("docs/protocol.md should have %q", want)
		}
	}
}
