package broker_test

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A client says anything at all, before or after it has registered, and the gateway goes on serving others.
func FuzzAgentFrames(f *testing.F) {
	content := func(kind string) []byte {
		b, _ := proto.Marshal(&wire.Content{Type: kind, Body: []byte("\n\x07queue:q")})
		return b
	}
	kept := wire.AppendFrame(nil, wire.KindSubscribe, &wire.Subscribe{Id: 1, To: "queue:q", Kept: 9, Selector: "JMSType = 'a'"})
	kept = wire.AppendFrame(kept, wire.KindKept, &wire.Envelope{To: "queue:q", Id: 2, Content: content("a")})
	kept = wire.AppendFrame(kept, wire.KindStaged, &wire.Envelope{To: "topic:t", Id: 3, Content: content("b")})
	kept = wire.AppendFrame(kept, wire.KindCommit, &wire.Commit{Id: 3})
	kept = wire.AppendFrame(kept, wire.KindSettle, &wire.Settle{Id: 4, Subscription: 1, Tags: []uint64{1}})
	f.Add(true, wire.AppendFrame(kept, wire.KindCancel, &wire.Cancel{Id: 5}))
	live := wire.AppendFrame(nil, wire.KindSubscribe, &wire.Subscribe{Id: 1, To: "topic:t", Live: 99})
	live = wire.AppendFrame(live, wire.KindCredit, &wire.Credit{Live: 500})
	for _, kind := range []wire.Kind{wire.KindNotify, wire.KindRequest, wire.KindReply, wire.KindRelay} {
		live = wire.AppendFrame(live, kind, &wire.Envelope{To: "client", Id: 1, Timeout: 5, Content: content("a")})
	}
	f.Add(true, wire.AppendFrame(live, wire.KindNotify, &wire.Envelope{To: "topic:t"}))
	for _, verb := range []string{"who", "renew", "peers", "browse", "queues"} {
		f.Add(true, wire.AppendFrame(nil, wire.KindRequest, &wire.Envelope{To: name.Gateway, Id: 1, Content: content(verb)}))
	}
	f.Add(false, wire.AppendFrame(nil, wire.KindHello, &wire.Hello{Version: wire.Version, Claims: []byte("\n\x01a"), Nonce: make([]byte, 16)}))
	f.Fuzz(func(t *testing.T, registered bool, frames []byte) {
		withGateway(t, func(b *harness) {
			client := b.dial()
			if registered {
				client = b.register(&wire.Claims{Name: "client"})
			}
			go func() { _, _ = io.Copy(io.Discard, client) }()
			_, _ = client.Write(frames) // it may be closed for them
			time.Sleep(time.Second)
			client.Close()
			synctest.Wait()

			var answer wire.Answer
			b.check(stream.Exchange(b.register(&wire.Claims{Name: "other"}), wire.KindKept, &wire.Envelope{To: "queue:other", Id: 1}, wire.KindAnswer, &answer))
			if answer.Failure != nil {
				b.Error(answer.Failure)
			}
		})
	})
}
