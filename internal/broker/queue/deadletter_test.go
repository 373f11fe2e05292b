package queue

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

func TestANoticeMayPushOutWhatItsConsumerStillHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := DefaultSettings()
		settings.Declare = []Declared{{Name: "a", MaxBytes: 100, Tries: 1, DropOldest: true}}
		fx := newFixture(t, settings)
		fx.submit(func() {
			fx.NotifyUndelivered(func(string) bool { return true }, func(m *Message, _ bool) *Message {
				content, _ := proto.Marshal(&wire.Content{Body: make([]byte, 90)})
				notice, _ := NewMessage(m.To, m.Decoded.ReplyTo, "notice", content, time.Now())
				return notice
			})
		})
		fx.together("a", &wire.Content{ReplyTo: "a"}, &wire.Content{Body: make([]byte, 50)})
		if held := fx.grant("a", 1, "", 2); len(held) != 2 {
			t.Fatalf("%d messages were delivered", len(held))
		}
		fx.Leave(self, true)
		if left := fx.browse("a"); !slices.Equal(left, []string{"notice"}) {
			t.Errorf("the mailbox holds %q", left)
		}
	})
}
