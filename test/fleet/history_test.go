package fleet

import (
	"context"
	"os"
	"slices"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/tokens"
	"github.com/mooring/mooring/pkg/wire"
)

func TestConnectionsAndTheirEndsOutliveARestart(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		s.terminals.Connect("door", nil).Close()
		s.awaitOffline("door")
		proxy := rig.NewProxy(s, s.terminals.Addr["gateway"])
		crashed := s.terminals.Connect("door", nil, testbed.Via(proxy))
		proxy.Stall() // The gateway does not see it go.
		s.terminals.Connect("door", nil).Close()
		proxy.SetDown(true)
		crashed.Close()
		s.awaitOffline("door")
		s.restart()
		s.expectHistory("door", presence, "linked", "unlinked", "linked", "unlinked a newer link took its place", "linked", "unlinked")
	})
}

func TestAKilledGatewayRecordsTheEndsOfItsConnectionsWhenItIsBack(t *testing.T) {
	t.Parallel()
	d := testbed.New(t).StartTiers(testbed.Tiers{})
	s := &site{Deployment: d, terminals: d}
	s.Admin = s.ConnectAs(testbed.Admin("admin"), nil)
	s.Connect("door", nil, func(c *agent.Config) { c.NoLogin = true })
	s.SendText(s.Admin, "door", "open") // Its receipt shows that the presence before it is stored too.
	s.expectHistory("door", audit, "admin commanded send")

	s.Gateway.Stop(os.Kill)
	s.Gateway.Start()
	rig.Eventually(t, "both are back", func() bool {
		who, err := s.Admin.Who(s.Ctx, "door")
		return err == nil && who.Link != ""
	})
	s.expectHistory("door", presence, "linked", "unlinked its gateway stopped without closing it", "linked")
	s.expectHistory("door", audit, "admin commanded send")
}

func TestTheAuditTrailSaysWhoDidWhat(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		factory := rig.Must(s.Admin.Issue(s.Ctx, "factory", tokens.Options{Enrol: []string{"door"}}))
		door := s.terminals.ConnectToken(rig.Must(s.enrol(factory, "door")), testbed.Handling(testbed.Echo))
		s.expectHistory("door", audit, "factory enrolled from 127.0.0.1:")
		ops := s.ConnectToken(rig.Must(s.Admin.Issue(s.Ctx, "ops", tokens.Options{Role: tokens.Operator})))

		rig.Must(ops.Request(s.Ctx, "door", &agent.Message{Type: "unlock"}))
		s.Check(ops.Notify(s.Ctx, "door", &agent.Message{Type: "blink"}))
		s.Send(ops, "topic:door/desired", &agent.Message{Body: []byte("{}"), Retain: true})
		rig.Must(s.Connect("app", nil).Request(s.Ctx, "door", &agent.Message{Type: "unlock"}))
		rig.Must(s.Connect("sensor", nil).Request(s.Ctx, "door", &agent.Message{Type: "not audited"}))
		s.SendText(s.Admin, "queue:billing", "1", "2", "3")
		s.Check(s.Admin.Remove(s.Ctx, "queue:billing", s.Browse(s.Admin, "queue:billing", "")[0].ID))
		_, err := ops.Purge(s.Ctx, "queue:billing")
		s.ExpectError(err, agent.ErrForbidden)
		rig.Must(s.Admin.Purge(s.Ctx, "queue:billing"))
		rig.Must(s.Admin.DeleteQueue(s.Ctx, "queue:billing"))
		s.Check(s.Admin.Revoke(s.Ctx, "door"))
		rig.Next(s, door.Done())
		s.restart()

		ofDoor := []string{"factory enrolled", "ops commanded request unlock", "ops commanded notify blink", "app commanded request unlock", "admin revoked"}
		ofBilling := []string{"admin deleted the message", "admin purged 2 messages", "admin deleted 0 messages"}
		s.expectHistory("door", audit, ofDoor...)
		s.expectHistory("queue:billing", audit, ofBilling...)
		s.expectHistory("", audit, slices.Concat(
			[]string{"admin issued a token; enrol door", ofDoor[0], "admin issued a token; role operator"},
			ofDoor[1:3], []string{"ops commanded retain", ofDoor[3]}, ofBilling, ofDoor[4:])...)
	}, func(s *server.Settings) { s.Fleet.Audit = []string{"app"} })
}

func TestAPeerConnectionIsAudited(t *testing.T) {
	t.Parallel()
	s := start(t)
	camera := s.Connect("camera", nil)
	listener := rig.Must(camera.Listen(func(string) bool { return true }))
	defer listener.Close()
	ops := s.ConnectAs(&wire.Claims{Name: "ops", Role: wire.Role_ROLE_OPERATOR, Scope: []string{"camera"}}, nil)
	ctx, cancel := context.WithCancel(s.Ctx)
	defer cancel()
	defer rig.Must(ops.Dial(ctx, "camera")).Close()
	s.expectHistory("camera", audit, "ops forwarded")
}

func TestABackUpHasTheRegistryAndHistory(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.register("door", "site=north")
	s.Connect("door", nil).Close()
	s.expectHistory("door", presence, "linked", "unlinked")
	backup := rig.Must(s.Admin.Backup(s.Ctx))
	s.expectHistory("mooring/gateway", audit, "admin backed-up "+backup)
	rig.Must(s.Admin.Unregister(s.Ctx, "door"))

	s.Stop()
	s.Settings.Data = t.TempDir()
	s.Check(os.CopyFS(s.Settings.Data+"/store", os.DirFS(backup)))
	s.Start()
	s.expectSelected("site = 'north'", "door")
	s.expectHistory("door", presence, "linked", "unlinked")
}

func TestEachKindOfHistoryNeedsItsOwnGrant(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.register("door")
	s.Connect("door", nil)
	watcher := s.ConnectAs(&wire.Claims{Name: "watcher", Receive: []string{"topic:presence"}}, nil)
	stranger := s.ConnectAs(&wire.Claims{Name: "stranger", Receive: []string{"topic:news"}}, nil)
	read := func(a *agent.Agent, query *wire.HistoryQuery) (types []string, _ error) {
		for record, err := range a.History(s.Ctx, query) {
			if err != nil {
				return nil, err
			}
			types = append(types, record.Type)
		}
		return types, nil
	}
	if got, err := read(watcher, &wire.HistoryQuery{Name: "door"}); err != nil || !slices.Equal(got, []string{"linked"}) {
		t.Errorf("the watcher reads %v, %v", got, err)
	}
	for _, query := range []*wire.HistoryQuery{{}, {Name: "door", Kinds: []wire.HistoryKind{position}}, {Name: "door", Kinds: []wire.HistoryKind{audit}}} {
		_, err := read(watcher, query)
		s.ExpectError(err, agent.ErrForbidden)
	}
	_, err := read(stranger, &wire.HistoryQuery{Name: "door"})
	s.ExpectError(err, agent.ErrForbidden)
}

func TestHistoryThatIsTurnedOffSaysSo(t *testing.T) {
	t.Parallel()
	s := start(t, func(s *server.Settings) { s.Fleet.HistoryBytes = 0 })
	s.Connect("door", nil)
	rig.Must(s.Admin.Who(s.Ctx, "door"))
	var err error
	for _, failure := range s.Admin.History(s.Ctx, &wire.HistoryQuery{Name: "door"}) {
		err = failure
	}
	s.ExpectErrorText(err, "fleet.history-bytes")
}
