package broker_test

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A hungMesh is a cluster in which the question for the status gets no answer while the test lasts.
type hungMesh struct {
	broker.Mesh
	test context.Context
}

func (hungMesh) Attach(*broker.Broker)                                         {}
func (hungMesh) Register(string, string, uint64, uint32, func(uint64, string)) {}
func (hungMesh) KeySaved(time.Time, string, uint32)                            {}
func (hungMesh) Locate(string) (*broker.Remote, bool)                          { return nil, false }
func (hungMesh) Disconnected(time.Time, string, string, time.Duration)         {}
func (hungMesh) Tick(time.Time)                                                {}
func (hungMesh) Barrier(done func())                                           { done() }

func (hungMesh) Run(ctx context.Context, joined func()) error {
	joined()
	<-ctx.Done()
	return nil
}

func (m hungMesh) Status(...string) *wire.ServerList {
	<-m.test.Done()
	return new(wire.ServerList)
}

func (hungMesh) ReportSessions(*serverpb.SessionReport) (*serverpb.SessionReceipt, *wire.Failure) {
	return new(serverpb.SessionReceipt), nil
}

func inCluster(b *harness, o *gateway.Options) {
	o.Mesh, o.Settings.LinkBacklog = hungMesh{test: b.Context()}, 1<<20
}

// An otherGateway is one whose trunk takes frames only when the test does.
type otherGateway struct {
	*harness
	remote *broker.Remote
	trunk  *stream.Writer
}

func (b *harness) meet(follows ...string) *otherGateway {
	n := &otherGateway{harness: b, trunk: stream.NewHandover(func() {})}
	n.remote = b.gateway.AddRemote(n.trunk)
	b.Cleanup(func() { n.remote.Close(net.ErrClosed) })
	for i, to := range follows {
		n.say(wire.AppendFrame(nil, meshpb.KindFollow, &meshpb.Follow{Id: uint64(i + 1), To: to}))
	}
	return n
}

func (n *otherGateway) say(frames []byte) {
	splitter := wire.Splitter{Limit: 1 << 20}
	n.check(splitter.Feed(frames, n.remote.Handle))
	n.check(n.remote.Flush())
}

// heard empties the trunk, and returns how many frames of a kind it held. The last goes into last.
func (n *otherGateway) heard(want wire.Kind, last proto.Message) (count int) {
	synctest.Wait()
	splitter := wire.Splitter{Limit: 1 << 20}
	for n.trunk.Queued() > 0 {
		n.check(splitter.Feed(n.trunk.Take(), func(kind wire.Kind, payload []byte) error {
			if kind != want {
				return nil
			}
			count++
			return wire.Decode(payload, last)
		}))
	}
	return count
}

func TestAFloodedTopicLeavesRoomInATrunkForRequests(t *testing.T) {
	withGateway(t, func(b *harness) {
		n, a := b.meet("topic:flood", "queue:work"), b.register(&wire.Claims{Name: "a"})
		for range 32 { // twice the backlog
			flood := &wire.Envelope{To: "topic:flood", Content: make([]byte, 64<<10)}
			b.check(stream.Exchange(a, wire.KindNotify, flood, wire.KindCredit, new(wire.Credit)))
		}
		b.write(a, wire.KindRequest, &wire.Envelope{To: "queue:work", Id: 1})
		if n.heard(wire.KindRequest, new(wire.Envelope)) != 1 {
			t.Error("the request has not gone into the trunk")
		}
	}, inCluster)
}

// A request whose subscriber has just left may be passed on to a third gateway. Its reply then goes from one trunk into another.
func TestRepliesFromAThirdGatewayDoNotOverfillTheCallersTrunk(t *testing.T) {
	withGateway(t, func(b *harness) {
		const requests, goneSubscriber = 8, 99
		caller, callee := b.meet(), b.meet("queue:work")
		for id := range uint64(requests) {
			request := &wire.Envelope{To: "queue:work", From: "far", Id: id + 1, Subscription: goneSubscriber, Timeout: 9000}
			caller.say(wire.AppendFrame(nil, wire.KindRequest, request))
		}
		for id := range uint64(requests) { // together, more than the backlog at which a trunk is reset
			callee.say(wire.AppendFrame(nil, wire.KindReply, &wire.Envelope{Id: id + 1, Content: make([]byte, 768<<10)}))
		}
		b.check(caller.remote.Flush())
		var last wire.Envelope
		if n := caller.heard(wire.KindReply, &last); n != requests || last.Failure.GetCode() != wire.Code_CODE_BUSY {
			t.Errorf("%d of %d requests were answered, the last with the failure %v", n, requests, last.Failure)
		}
	}, inCluster)
}

func TestTheSmallestRemoteCreditIsRefundedAtOnce(t *testing.T) {
	withGateway(t, func(b *harness) {
		n := b.meet()
		n.say((&meshpb.Run{CreditKey: []byte("key"), To: []byte("nobody"), From: []byte("far"), Contents: [][]byte{nil}}).Append(nil))
		var credit wire.Credit
		if n.heard(wire.KindCredit, &credit) != 1 || credit.To != "key" || int(credit.Live) != wire.LiveCost(0) {
			t.Errorf("it got back %v", &credit)
		}
	}, inCluster)
}

func TestAnotherGatewaysRequestsAreBounded(t *testing.T) {
	withGateway(t, func(b *harness) {
		n, callee := b.meet(), b.register(&wire.Claims{Name: "callee"})
		request := wire.AppendFrame(nil, wire.KindRequest, &wire.Envelope{To: "callee", From: "far", Id: 1, Timeout: 9000})
		n.remote.LeaveCapacityForOneRequest()
		for range 2 { // a reply makes room again
			var asked, reply wire.Envelope
			n.say(request)
			n.say(request)
			if n.heard(wire.KindReply, &reply) != 1 || reply.Failure.GetCode() != wire.Code_CODE_BUSY {
				t.Fatalf("past the limit, the reply is %v", &reply)
			}
			b.check(stream.Expect(callee, wire.KindRequest, &asked))
			b.write(callee, wire.KindReply, &wire.Envelope{Id: asked.Id})
			if n.heard(wire.KindReply, &reply) != 1 || reply.Failure != nil {
				t.Fatalf("within the limit, the reply is %v", &reply)
			}
		}
	}, inCluster)
}

func TestNoAgentCrowdsOutSessionReports(t *testing.T) {
	withGateway(t, func(b *harness) {
		asking := func(verb string) *wire.Envelope {
			content, _ := proto.Marshal(&wire.Content{Type: verb})
			return &wire.Envelope{To: name.Gateway, Id: 1, Content: content}
		}
		crowd := b.register(&wire.Claims{Name: "crowd"})
		for range broker.MaxWaitingPerName {
			b.write(crowd, wire.KindRequest, asking("status"))
		}
		var refused, taken wire.Envelope
		b.check(stream.Exchange(crowd, wire.KindRequest, asking("status"), wire.KindReply, &refused))
		login := b.register(&wire.Claims{Name: "mooring/login", Server: true})
		b.check(stream.Exchange(login, wire.KindRequest, asking("sessions"), wire.KindReply, &taken))
		if refused.Failure.GetCode() != wire.Code_CODE_BUSY || taken.Failure != nil {
			t.Errorf("the Agent got %v, and the login server %v", &refused, &taken)
		}
	}, inCluster)
}
