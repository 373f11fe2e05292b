package broker_test

import (
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A stalledStore takes the commit of its opening, and then none until the test ends.
type stalledStore struct {
	pipes.NullStore
	opened atomic.Bool
	ended  <-chan struct{}
}

func (s *stalledStore) Commit([]queue.Write, bool) error {
	if s.opened.Swap(true) {
		<-s.ended
	}
	return nil
}

func withStalledStore(b *harness, o *gateway.Options) {
	o.Store = &stalledStore{ended: b.Context().Done()}
}

// pour writes a frame again and again, until the connection is closed or has taken a million.
func pour(conn net.Conn, kind wire.Kind, payload proto.Message) {
	frame := wire.AppendFrame(nil, kind, payload)
	for range 1_000_000 {
		if _, err := conn.Write(frame); err != nil {
			return
		}
	}
}

func TestAClientThatFloodsAStalledStoreIsNotReadAndOthersAre(t *testing.T) {
	browse, _ := proto.Marshal(&wire.QueueQuery{Queue: "queue:q"})
	query, _ := proto.Marshal(&wire.Content{Type: "browse", Body: browse})
	for kind, payload := range map[wire.Kind]proto.Message{
		wire.KindKept:    &wire.Envelope{To: "queue:q", Id: 1},
		wire.KindCommit:  &wire.Commit{Id: 1},
		wire.KindSettle:  &wire.Settle{Id: 1},
		wire.KindCancel:  &wire.Cancel{Id: 1, Subscription: 9},
		wire.KindCredit:  &wire.Credit{Subscription: 9, Kept: 1},
		wire.KindRequest: &wire.Envelope{To: "mooring/gateway", Content: query},
	} {
		withGateway(t, func(b *harness) {
			greedy := b.register(&wire.Claims{Name: "greedy"})
			synctest.Wait()
			go pour(greedy, kind, payload)
			time.Sleep(time.Second)
			if waiting, most := b.gateway.Queues().WaitingCalls(), b.gateway.Queues().CallCapacity()+broker.CallAllowance; waiting < broker.CallAllowance || waiting > most {
				b.Errorf("frames of kind %d have left %d calls waiting, want up to %d", kind, waiting, most)
			}
			modest := b.register(&wire.Claims{Name: "modest"})
			b.write(modest, wire.KindKept, &wire.Envelope{To: "queue:q", Id: 1})
			b.expectAlive(modest)
			b.expectAlive(b.register(&wire.Claims{Name: "greedy"})) // Its next connection does not wait for the last one's calls.
		}, withStalledStore)
	}
}

func TestANonPersistentMessageWithAReplyToBeyondTheGrantsGoesNowhere(t *testing.T) {
	withGateway(t, func(b *harness) {
		limited := b.register(&wire.Claims{Name: "limited", Send: []string{"limited"}})
		forbidden, _ := proto.Marshal(&wire.Content{ReplyTo: "acme/door"})
		allowed, _ := proto.Marshal(&wire.Content{ReplyTo: "limited"})
		var got wire.Envelope
		var answer wire.Answer

		b.write(limited, wire.KindCredit, &wire.Credit{Live: 1 << 20})
		frames := wire.AppendFrame(nil, wire.KindNotify, &wire.Envelope{To: "limited", Content: forbidden})
		_, err := limited.Write(wire.AppendFrame(frames, wire.KindNotify, &wire.Envelope{To: "limited", Content: allowed}))
		b.check(err)
		b.check(stream.Expect(limited, wire.KindNotify, &got))
		if string(got.Content) != string(allowed) {
			b.Errorf("the notification %q has arrived", got.Content)
		}

		b.check(stream.Exchange(limited, wire.KindRequest, &wire.Envelope{To: "limited", Id: 1, Content: forbidden}, wire.KindReply, &got))
		b.check(stream.Exchange(limited, wire.KindKept, &wire.Envelope{To: "limited", Id: 2, Content: forbidden}, wire.KindAnswer, &answer))
		if got.Failure.GetCode() != wire.Code_CODE_FORBIDDEN || answer.Failure.GetCode() != wire.Code_CODE_FORBIDDEN {
			b.Errorf("a request is answered with %v, and a send with %v", got.Failure, answer.Failure)
		}

		b.check(stream.Exchange(limited, wire.KindRequest, &wire.Envelope{To: "limited", Id: 3}, wire.KindRequest, &got))
		b.check(stream.Exchange(limited, wire.KindReply, &wire.Envelope{Id: got.Id, Content: forbidden}, wire.KindReply, &got))
		if got.Failure.GetCode() != wire.Code_CODE_HANDLER || got.Content != nil {
			b.Errorf("a reply has arrived as %v", &got)
		}
	})
}

// sixteenPartitions are queues that have a cluster's depth and partitions.
type sixteenPartitions struct{ broker.Queues }

func (sixteenPartitions) CallCapacity() int { return 256 << 10 }
func (sixteenPartitions) Partitions() int   { return 16 }

func TestOneClientCannotFillAClusterWithCallsThatGoToEveryPartition(t *testing.T) {
	for kind, payload := range map[wire.Kind]proto.Message{
		wire.KindSettle: &wire.Settle{Id: 1, Subscription: 9},
		wire.KindCancel: &wire.Cancel{Id: 1, Subscription: 9},
		wire.KindCommit: &wire.Commit{Id: 1, Acks: []*wire.Settle{{Subscription: 9}}},
	} {
		withGateway(t, func(b *harness) {
			greedy := b.register(&wire.Claims{Name: "greedy"})
			synctest.Wait()
			before := b.gateway.Queues().WaitingCalls() // The client's arrival may have missed the turn that stalled.
			go pour(greedy, kind, payload)
			time.Sleep(time.Second)
			if waiting := b.gateway.Queues().WaitingCalls() - before; waiting < broker.CallAllowance || waiting > broker.MaxUnwindowedCalls/16 {
				b.Errorf("frames of kind %d have left %d calls waiting", kind, waiting)
			}
		}, withStalledStore, func(b *harness, o *gateway.Options) {
			queues, err := broker.OpenSingleQueues(o.Queues, o.Store, nil)
			b.check(err)
			o.Cluster = sixteenPartitions{queues}
			o.Mesh = hungMesh{test: b.Context()}
		})
	}
}
