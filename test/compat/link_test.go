package compat

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// The labels of link.txt start with the side that sent the frame.
const fromAgent, fromGateway = "agent.", "gateway."

// plainConfig configures the recorded Agent for a gateway without TLS.
func (s *fixture) plainConfig(gateway string) agent.Config {
	config := s.config("cam")
	config.Gateways = []string{gateway}
	config.NoTLS = true
	config.NoLogin = true
	return config
}

// talk has an Agent use every kind of frame, and checks what it hears.
func (s *fixture) talk(gateway string) {
	heard := make(chan *agent.Message, 1)
	config := s.plainConfig(gateway)
	config.Handlers = map[string]agent.Handler{"*": func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		heard <- m
		return agent.Text("pong"), nil
	}}
	a, err := agent.Connect(s.Ctx, config)
	rig.Check(s, err)
	defer a.Close()
	s.Send(a, "queue:once", agent.Text("once"))

	long := strings.Repeat("x", 600)
	rig.Check(s, a.Notify(s.Ctx, "cam", &agent.Message{Type: "motion", Body: []byte(long), Properties: map[string]any{"zone": 3}}))
	if m := rig.Next(s, heard); m.From != "cam" || m.Type != "motion" || m.Text() != long || m.Properties["zone"] != int64(3) {
		s.Errorf("notified of %+v", m)
	}
	reply, err := a.Request(s.Ctx, "cam", agent.Text("ping"))
	rig.Check(s, err)
	if reply.Text() != "pong" || rig.Next(s, heard).Text() != "ping" {
		s.Errorf("the reply is %+v", reply)
	}
	if _, err := a.Request(s.Ctx, "nobody", nil); !errors.Is(err, agent.ErrNobody) {
		s.Errorf("a request to nobody: %v", err)
	}
	if err := rig.Must(a.Send(s.Ctx, "nobody", nil)).Wait(s.Ctx); !errors.Is(err, agent.ErrNobody) {
		s.Errorf("a send to nobody: %v", err)
	}

	work := s.Subscribe(a, "queue:work", agent.SubscribeOptions{Ack: agent.ClientAck, Prefetch: 1, Selector: "zone IS NULL"})
	s.Send(a, "queue:work", agent.Text("first"))
	first := s.Expect(work, "first")
	if first.From != "cam" || first.To != "queue:work" || first.Deliveries != 1 || first.ID == "" || first.Time.IsZero() {
		s.Errorf("delivered %+v", first)
	}
	rig.Check(s, first.Ack(s.Ctx))
	s.Send(a, "queue:work", agent.Text("second"))
	tx := a.Begin()
	rig.Check(s, errors.Join(tx.Ack(s.Expect(work, "second")), tx.Send("queue:done", agent.Text("done")), tx.Commit(s.Ctx)))
	rig.Check(s, work.Close(s.Ctx))
	rig.Check(s, a.Drain(s.Ctx))
}

// talkThrough has a talk with whatever serve does on the far end of its link.
func (s *fixture) talkThrough(serve func(link net.Conn)) { s.serveLink(serve, s.talk) }

// serveLink calls use with the address of a listener that gives its first connection to serve.
func (s *fixture) serveLink(serve func(link net.Conn), use func(gateway string)) {
	listener := rig.Must(net.Listen("tcp", "127.0.0.1:0"))
	var serving sync.WaitGroup
	defer serving.Wait()
	defer listener.Close()
	serving.Go(func() {
		if link, err := listener.Accept(); err == nil {
			defer link.Close()
			serve(link)
		}
	})
	use(listener.Addr().String())
}

// freezeLink records a talk with the fixture's gateway. It adds the frames that an Agent sends only in time.
func (s *fixture) freezeLink() {
	var mu sync.Mutex
	var capture sheet
	pass := func(side string, frame []byte, to net.Conn) {
		mu.Lock()
		defer mu.Unlock()
		capture.add(side+string(kindOf(parse(frame))), frame)
		_, _ = to.Write(frame) // the talk fails without it
	}
	s.talkThrough(func(near net.Conn) {
		far := rig.Must(net.Dial("tcp", s.Addr["gateway"]))
		var up sync.WaitGroup
		defer up.Wait()
		defer near.Close()
		up.Go(func() {
			defer far.Close()
			for frame := range frames(near) {
				pass(fromAgent, frame, far)
				if parse(frame).GetNotify() != nil {
					pass(fromAgent, wire.AppendFrame(nil, wire.KindPing, &wire.Ping{}), far)
					pass(fromAgent, wire.AppendFrame(nil, wire.KindBlocked, &wire.Blocked{}), far)
					pass(fromAgent, wire.AppendFrame(nil, wire.KindRelay, &wire.Envelope{To: "cam", Content: []byte("a packet")}), far)
				}
			}
		})
		for frame := range frames(far) {
			pass(fromGateway, frame, near)
		}
	})
	s.save(s, "link.txt", capture)
}

// replayAgent plays the recorded Agent to the fixture's gateway.
func (s *fixture) replayAgent(capture sheet) {
	link := rig.Must(tls.Dial("tcp", s.Addr["gateway"], s.token("cam").ClientTLS()))
	defer link.Close()
	rig.Check(s, replay(link, capture, fromAgent, s.token("cam")))
}

func TestTheGatewayServesAnEarlierAgent(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		s := newFixture(t, r).start()
		s.replayAgent(r.sheet("link.txt"))
		admin := s.connect("admin")
		if work, done := s.Browse(admin, "queue:work", ""), s.Browse(admin, "queue:done", ""); len(work) != 0 || len(done) != 1 || done[0].Text() != "done" {
			t.Errorf("it left %v to do, and %v done", work, done)
		}
	})
}

func TestAnAgentUsesAnEarlierGateway(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		s := newFixture(t, r)
		var giveUp context.CancelFunc
		s.Ctx, giveUp = context.WithCancel(s.Ctx)
		defer giveUp()
		s.talkThrough(func(link net.Conn) {
			if err := replay(link, r.sheet("link.txt"), fromGateway, r.token("cam")); err != nil {
				t.Error(err)
				giveUp()
			}
		})
	})
}

// An earlier gateway would skip the fields that it does not know, and so deliver without the guarantee that was asked for.
func TestAnAgentAsksTheFirstGatewayForNothingNewer(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		if r.format() >= 3 {
			return
		}
		capture := r.sheet("link.txt")
		welcome := slices.IndexFunc(capture, func(l line) bool { return l.label == fromGateway+"welcome" })
		s := newFixture(t, r)
		s.serveLink(func(link net.Conn) {
			if err := replay(link, capture[:welcome+1], fromGateway, r.token("cam")); err != nil {
				t.Error(err)
			}
			for frame := range frames(link) {
				if f := parse(frame); f.GetKept() != nil || f.GetRequest() != nil || f.GetSubscribe() != nil {
					t.Errorf("the Agent has sent %v", f)
				} else if f.GetClose() != nil {
					return
				}
			}
		}, func(gateway string) {
			a := s.ConnectWith(s.plainConfig(gateway))
			defer a.Close()
			s.ExpectError(s.TrySend(a, "topic:t", &agent.Message{Retain: true}), agent.ErrUnsupported)
			s.ExpectError(s.TrySend(a, "queue:q", &agent.Message{Group: "g"}), agent.ErrUnsupported)
			s.ExpectError(a.Remove(s.Ctx, "queue:q", "id"), agent.ErrUnsupported)
			for to, options := range map[string]agent.SubscribeOptions{"topic:*": {}, "topic:t": {Retained: true}, "queue:q": {Exclusive: true}} {
				_, err := a.Subscribe(s.Ctx, to, options)
				s.ExpectError(err, agent.ErrUnsupported)
			}
		})
	})
}

func TestEveryKindOfFrameIsFrozen(t *testing.T) {
	frozen := make(map[protoreflect.Name]bool)
	for _, r := range releases(t) {
		for _, l := range r.sheet("link.txt") {
			frozen[kindOf(parse(l.bytes()))] = true
		}
	}
	expectEveryField(t, new(wire.Frame), frozen)
}

func parse(frame []byte) *wire.Frame {
	f := new(wire.Frame)
	return rig.Must(f, proto.Unmarshal(frame, f))
}

func kindOf(f *wire.Frame) protoreflect.Name {
	m := f.ProtoReflect()
	return m.WhichOneof(m.Descriptor().Oneofs().ByName("kind")).Name()
}
