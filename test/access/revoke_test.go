package access

import (
	"errors"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/lab"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// onEach runs a test with the admin at one site and the others at another, which is
// the same on the embedded store and a second gateway in a cluster.
func onEach(t *testing.T, test func(here, there *site)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		s := newSite(t)
		test(s, s)
	})
	t.Run("cluster", func(t *testing.T) {
		nats := natsrig.New(t, 1)
		s := newSite(t, func(c *server.Settings) { c.Cluster = nats.Settings(2) })
		test(s, s.beside())
	})
}

func TestRevocationEndsAllThatANameHasAndOutlivesRestarts(t *testing.T) {
	onEach(t, func(here, s *site) {
		stolen := s.token(&wire.Claims{Name: "van", Shared: true, Admin: true})
		bystander, first, second := s.connect(s.token(&wire.Claims{Name: "van-2"})), s.connect(stolen), here.connect(stolen)
		stomp, err := s.dialSTOMP(stolen)
		rig.Check(s, errors.Join(err, s.tryHTTP(stolen)))
		session := s.logIn(s.ctx, stolen)
		rig.Check(s, rig.Next(s, session))

		began := time.Now()
		here.revoke("van")
		fresh := s.token(&wire.Claims{Name: "van", Shared: true})
		heir := s.connect(fresh)
		s.expectEnd(first, "revoked")
		s.expectEnd(second, "revoked")
		s.expect(stomp.next(), "revoked")
		s.expect(rig.Next(s, session), "revoked")
		s.expect(s.tryHTTP(stolen), "revoked")
		s.Logf("all ended after %v", time.Since(began))
		for _, a := range []*agent.Agent{bystander, heir} {
			_, err := a.Servers(s.ctx)
			rig.Check(s, err)
			a.Close()
		}

		if here != s {
			here.admin.Close()
			here.stop()
		}
		s.restart()
		s.expect(s.tryLink(stolen), "revoked")
		rig.Eventually(s, "the login server knows", func() bool { return s.tryLogin(stolen) != nil })
		rig.Check(s, errors.Join(s.tryLink(fresh), s.tryLogin(fresh)))
		if all, err := s.admin.Revocations(s.ctx); err != nil || len(all) != 1 || all[0].Name != "van" || all[0].Time < began.UnixMilli() {
			s.Errorf("Revocations = %v, %v", all, err)
		}
	})
}

func TestARevocationSpreadsWhileANATSServerIsDown(t *testing.T) {
	lab.Long(t) // it waits for elections
	nats := natsrig.New(t, 3)
	here := newSite(t, func(c *server.Settings) { c.Cluster = nats.Settings(2) })
	there := here.beside()
	thief := there.connect(there.token(&wire.Claims{Name: "van"}))
	for i := range 3 {
		if nats.Server(i).JetStreamIsStreamLeader("$G", here.settings.Cluster.Name+"_revoked") {
			nats.Stop(i)
			began := time.Now()
			here.revoke("van")
			there.expectEnd(thief, "revoked")
			t.Logf("it ended after %v", time.Since(began))
			return
		}
	}
	t.Fatal("the stream has no leader")
}

func TestAPeerHangsUpOnARevokedOneThatWouldStay(t *testing.T) {
	s := newSite(t, func(c *server.Settings) { c.Gateway.MaxBody = 200 }) // too little to ask about two at once
	victim := s.connect(s.token(&wire.Claims{Name: "victim"}))
	listener, err := victim.Listen(nil)
	rig.Check(t, err)
	call := func(a *agent.Agent) (near, far *agent.Peer) {
		far, err := a.Dial(s.ctx, "victim")
		rig.Check(t, err)
		near, err = listener.Accept(s.ctx)
		rig.Check(t, err)
		return near, far
	}
	line := rig.NewLine(t, s.bound.Gateway.String())
	thief, _ := call(s.connect(s.token(&wire.Claims{Name: "van", Shared: true}), func(c *agent.Config) { c.Gateways = []string{line.Addr()} }))
	line.Stall() // it never hears of its revocation
	s.revoke("van")
	heir, heirsEnd := call(s.connect(s.token(&wire.Claims{Name: "van", Shared: true})))

	_, err = thief.ReceiveDatagram(s.ctx)
	s.expect(err, "revoked")
	_, err = heirsEnd.OpenStream(s.ctx)
	rig.Check(t, err)
	_, err = heir.AcceptStream(s.ctx)
	rig.Check(t, err)
	s.revoke("van")
	rig.Next(t, heir.Done())
}

func TestWhatCannotBeRevoked(t *testing.T) {
	s := newSite(t)
	for name, remedy := range map[string]string{s.admin.Name(): `revoke "admin"`, "mooring/login": "replace the key", "queue:q": "prefix", "van*": "wildcard"} {
		s.expect(s.admin.Revoke(s.ctx, name), remedy)
	}
	plain := s.connect(s.token(&wire.Claims{Name: "plain"}))
	_, err := plain.Revocations(s.ctx)
	s.expect(err, "admin token")
	s.expect(plain.Revoke(s.ctx, "admin"), "admin token")
	if all, err := s.admin.Revocations(s.ctx); len(all) > 0 || err != nil {
		t.Error(all, err)
	}
}
