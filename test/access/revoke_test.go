package access

import (
	"errors"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// onEach runs a test with the admin at one server and the others at another, which is
// the same on the embedded store and a second gateway in a cluster.
func onEach(t *testing.T, test func(here, there *testbed.Deployment)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		d := start(t)
		test(d, d)
	})
	t.Run("cluster", func(t *testing.T) {
		d := start(t, testbed.Clustered(t, 2))
		test(d, d.AddGateway())
	})
}

func TestRevocationEndsAllThatANameHasAndOutlivesRestarts(t *testing.T) {
	onEach(t, func(here, d *testbed.Deployment) {
		stolen := d.Token(&wire.Claims{Name: "van", Shared: true, Admin: true})
		bystander, first, second := d.ConnectToken(d.Token(&wire.Claims{Name: "van-2"})), d.ConnectToken(stolen), here.ConnectToken(stolen)
		stomp, err := dialSTOMP(d, stolen)
		rig.Check(d, errors.Join(err, tryHTTP(d, stolen)))
		session := logIn(d.Ctx, d, stolen)
		rig.Check(d, rig.Next(d, session))

		began := time.Now()
		revoke(here, "van")
		fresh := d.Token(&wire.Claims{Name: "van", Shared: true})
		successor := d.ConnectToken(fresh)
		expectEnd(d, first, "revoked")
		expectEnd(d, second, "revoked")
		d.ExpectErrorText(stomp.next(), "revoked")
		d.ExpectErrorText(rig.Next(d, session), "revoked")
		d.ExpectErrorText(tryHTTP(d, stolen), "revoked")
		d.Logf("all ended after %v", time.Since(began))
		for _, a := range []*agent.Agent{bystander, successor} {
			_, err := a.Servers(d.Ctx)
			rig.Check(d, err)
			a.Close()
		}

		if here != d {
			here.Stop()
		}
		d.Restart()
		d.ExpectErrorText(tryAgent(d, stolen), "revoked")
		rig.Eventually(d, "the login server knows", func() bool { return tryLogin(d, stolen) != nil })
		rig.Check(d, errors.Join(tryAgent(d, fresh), tryLogin(d, fresh)))
		if all, err := d.Admin.Revocations(d.Ctx); err != nil || len(all) != 1 || all[0].Name != "van" || all[0].Time < began.UnixMilli() {
			d.Errorf("Revocations = %v, %v", all, err)
		}
	})
}

func TestARevocationSpreadsWhileANATSServerIsDown(t *testing.T) {
	rig.Long(t) // it waits for elections
	nats := natsrig.New(t, 3)
	here := start(t, func(c *server.Settings) { c.Cluster = nats.Settings(2) })
	there := here.AddGateway()
	thief := there.ConnectToken(there.Token(&wire.Claims{Name: "van"}))
	for i := range 3 {
		if nats.Server(i).JetStreamIsStreamLeader("$G", here.Settings.Cluster.Name+"_revoked") {
			nats.Stop(i)
			began := time.Now()
			revoke(here, "van")
			expectEnd(there, thief, "revoked")
			t.Logf("it ended after %v", time.Since(began))
			return
		}
	}
	t.Fatal("the stream has no leader")
}

func TestAPeerHangsUpOnARevokedOneThatWouldStay(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.Gateway.MaxBody = 200 }) // too little to ask about two at once
	victim := d.ConnectToken(d.Token(&wire.Claims{Name: "victim"}))
	listener, err := victim.Listen(nil)
	rig.Check(t, err)
	call := func(a *agent.Agent) (near, far *agent.Peer) {
		far, err := a.Dial(d.Ctx, "victim")
		rig.Check(t, err)
		near, err = listener.Accept(d.Ctx)
		rig.Check(t, err)
		return near, far
	}
	proxy := rig.NewProxy(t, d.Addr["gateway"])
	thief, _ := call(d.ConnectToken(d.Token(&wire.Claims{Name: "van", Shared: true}), testbed.Via(proxy)))
	proxy.Stall() // it never hears of its revocation
	revoke(d, "van")
	successor, successorsEnd := call(d.ConnectToken(d.Token(&wire.Claims{Name: "van", Shared: true})))

	_, err = thief.ReceiveDatagram(d.Ctx)
	d.ExpectErrorText(err, "revoked")
	_, err = successorsEnd.OpenStream(d.Ctx)
	rig.Check(t, err)
	_, err = successor.AcceptStream(d.Ctx)
	rig.Check(t, err)
	revoke(d, "van")
	rig.Next(t, successor.Done())
}

func TestWhatCannotBeRevoked(t *testing.T) {
	d := start(t)
	for name, remedy := range map[string]string{d.Admin.Name(): `revoke "admin"`, "mooring/login": "replace the key", "queue:q": "prefix", "van*": "wildcard"} {
		d.ExpectErrorText(d.Admin.Revoke(d.Ctx, name), remedy)
	}
	plain := d.ConnectToken(d.Token(&wire.Claims{Name: "plain"}))
	_, err := plain.Revocations(d.Ctx)
	d.ExpectErrorText(err, "admin token")
	d.ExpectErrorText(plain.Revoke(d.Ctx, "admin"), "admin token")
	if all, err := d.Admin.Revocations(d.Ctx); len(all) > 0 || err != nil {
		t.Error(all, err)
	}
}
