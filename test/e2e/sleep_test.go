package e2e

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// To a terminal that wakes no time has passed, but the servers have forgotten it, and have mail
// for it. This one saves its battery, so its next heartbeat is not due within the test.
func TestATerminalThatWakesIsWholeAgainBeforeItsNextHeartbeat(t *testing.T) {
	t.Parallel()
	d, ctx, got := startTiers(t), rig.Context(t), make(chan string, 2)
	forget := func() {
		for _, login := range d.Logins {
			login.Stop(os.Kill)
			login.Args = append(login.Args, "--login.heartbeat", "10m")
			login.Start()
		}
	}
	forget()
	proxy := rig.NewProxy(t, d.Gateway.Ready["gateway"])
	sleeper := d.Connect("sleeper", func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		got <- m.Text()
		return nil, nil
	}, impatient, func(c *agent.Config) { c.Gateways, c.Schedule.Jitter = []string{proxy.Addr()}, -1 })
	office := d.Connect("office", nil, func(c *agent.Config) { c.NoLogin = true })
	// A heartbeat's verdict has reached the gateway, so the first one is over.
	known := func(after time.Time) func() bool {
		return func() bool {
			who, _ := office.Who(ctx, "sleeper")
			return who.GetLink() != "" && who.GetSession().GetKind() == "open" && who.Session.Since >= after.UnixMilli()
		}
	}
	rig.Eventually(t, "it has a session and a link", known(time.Time{}))

	proxy.SetDown(true)
	forget()
	d.Send(office, "sleeper", agent.Text("while you slept"))
	woke := time.Now()
	proxy.SetDown(false)

	if mail := rig.Next(t, got); mail != "while you slept" {
		t.Errorf("its mail is %q", mail)
	}
	rig.Eventually(t, "it has both again", known(woke))
	rig.Check(t, sleeper.Status().Err)
}
