package mesh_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// expectEvents takes presence events, each as NAME SEQUENCE ONLINE.
func (s *testCluster) expectEvents(events ...string) {
	s.Helper()
	for _, want := range events {
		var content wire.Content
		rig.Check(s, proto.Unmarshal(rig.Next(s, s.events).Content, &content))
		p := content.Properties
		if got := fmt.Sprint(p["terminal"].GetText(), " ", p["sequence"].GetInteger(), " ", p["online"].GetFlag()); got != want {
			s.Fatalf("the event is %q, want %q", got, want)
		}
	}
}

// ask makes a request of the gateway itself.
func ask[T any, P interface {
	*T
	proto.Message
}](s *testCluster, a *agent.Agent, verb string, question proto.Message) (P, error) {
	body, err := proto.Marshal(question)
	rig.Check(s, err)
	reply, err := a.Request(s.Ctx, name.Gateway, &agent.Message{Type: verb, Body: body})
	if err != nil {
		return nil, err
	}
	answer := P(new(T))
	return answer, proto.Unmarshal(reply.Body, answer)
}

func server(c *wire.Claims, _ *agent.Config) { c.Server, c.Admin = true, true }

func TestPresenceIsNumberedThroughMovesOfTerminalAndPartition(t *testing.T) {
	s := newTestCluster(t)
	admin, partition := s.connect(2, "mooring/admin", nil, server), s.members[0].node.PartitionOf("cam")
	for i := range 6 {
		cam := s.connect(i%3, "cam", nil)
		s.expectEvents(fmt.Sprint("cam ", 2*i+1, " true"))
		s.assign(partition, i/2)
		if who, err := admin.Who(s.Ctx, "cam"); err != nil || !who.Online || who.Link == "" {
			t.Fatalf("who cam = %v, %v", who, err)
		}
		cam.Close()
		s.expectEvents(fmt.Sprint("cam ", 2*i+2, " false"))
	}

	s.assign(partition, 1)
	s.connect(0, "cam", nil)
	s.members[0].proxy.SetDown(true)
	s.expectEvents("cam 13 true", "cam 14 false")
	s.members[0].proxy.SetDown(false)
	s.expectEvents("cam 15 true")
}

func TestWhoAndStatusCoverAllPartitions(t *testing.T) {
	s := newTestCluster(t)
	login, report := s.connect(0, "mooring/login", nil, server), &serverpb.SessionReport{Server: "login:3478", Run: 1, Restart: true, Complete: true}
	var names []string
	for i := range 5000 { // several pages
		names = append(names, fmt.Sprintf("cam%04d", i))
		report.Sessions = append(report.Sessions, &wire.SessionState{Name: names[i], Id: uint64(i), Kind: "open"})
	}
	if receipt, err := ask[serverpb.SessionReceipt](s, login, "sessions", report); err != nil || receipt.Resend {
		t.Fatalf("the receipt is %v (%v)", receipt, err)
	}

	admin := s.connect(1, "mooring/admin", nil, server)
	var listed []string
	for query, more := new(wire.WhoQuery), true; more; query.After = listed[len(listed)-1] {
		page, err := ask[wire.WhoPage](s, admin, "who", query)
		rig.Check(t, err)
		for _, terminal := range page.Terminals {
			listed = append(listed, terminal.Name)
		}
		more = page.More
	}
	if !slices.Equal(listed, names) {
		t.Errorf("who lists %d names, want all %d in order", len(listed), len(names))
	}
	page, err := ask[wire.WhoPage](s, admin, "who", &wire.WhoQuery{Filter: &wire.WhoFilter{Search: "CAM12", Limit: 7}})
	if err != nil || page.Matching != 100 || len(page.Terminals) != 7 || page.Terminals[6].Name != "cam1206" || !page.More {
		t.Errorf("a search gives %v (%v)", page, err)
	}
	status, err := ask[wire.ServerList](s, admin, "status", new(wire.WhoQuery))
	if err != nil || len(status.Servers) != 4 || status.Servers[3].Address != "login:3478" || status.Known != 5000 || status.Online["open"] != 5000 {
		t.Errorf("the status is %v (%v)", status, err)
	}

	s.assign(0, 2)
	if receipt, err := ask[serverpb.SessionReceipt](s, login, "sessions", &serverpb.SessionReport{Run: 1}); err != nil || !receipt.Resend {
		t.Errorf("a new owner must ask for the full list; the receipt is %v (%v)", receipt, err)
	}
	s.lost[0]()
	_, err = ask[serverpb.SessionReceipt](s, login, "sessions", &serverpb.SessionReport{Run: 1})
	s.ExpectError(err, agent.ErrBusy)
}

func TestRefusalsAndDisconnectionsReachOtherGateways(t *testing.T) {
	s := newTestCluster(t)
	admin := s.connect(0, "mooring/admin", nil, server)
	for on, m := range s.members {
		why := fmt.Sprint("reason ", on)
		m.Refused(time.Now(), "stranger", why)
		rig.Eventually(t, "the refusal shows", func() bool { who, err := admin.Who(s.Ctx, "stranger"); return err == nil && who.Refusal == why })
	}
	s.connect(1, "cam", nil)
	_, err := ask[wire.WhoPage](s, admin, "disconnect", &wire.WhoQuery{Name: "cam"})
	rig.Check(t, err)
	s.expectEvents("cam 1 true", "cam 2 false", "cam 3 true")
	_, err = ask[wire.WhoPage](s, admin, "disconnect", &wire.WhoQuery{Name: "ghost"})
	s.ExpectError(err, agent.ErrNobody)
}

func TestAServiceIsAskedOnEveryGatewayThatHasIt(t *testing.T) {
	s := newTestCluster(t, func(i int, g *gateway.Gateway) {
		if i > 0 {
			g.AddService("mooring/kv", broker.Service{Serve: func(caller *wire.Claims, request *wire.Content) (*wire.Content, *wire.Failure) {
				if string(request.Body) != fmt.Sprint("key", i) {
					return nil, wire.Fail(wire.Code_CODE_HANDLER, "not found")
				}
				return &wire.Content{Body: []byte(caller.Name)}, nil
			}})
		}
	})
	for on := range 3 {
		a := s.connect(on, fmt.Sprint("a", on), nil)
		for _, key := range []string{"key1", "key2"} {
			if reply, err := a.Request(s.Ctx, "mooring/kv", agent.Text(key)); err != nil || reply.Text() != a.Name() {
				t.Errorf("%s on gateway %d: %v (%v)", key, on, reply, err)
			}
		}
		_, err := a.Request(s.Ctx, "mooring/kv", agent.Text("key3"))
		s.ExpectError(err, agent.ErrHandler)
	}
}
