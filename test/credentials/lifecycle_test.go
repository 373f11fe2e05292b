package credentials

import (
	"fmt"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/testkit/testbed"
)

// A terminal is one name, with its credential and its protocol.
type terminal struct {
	protocol
	name  string
	login login
}

// everyTerminal returns a terminal for each protocol and each kind of credential.
func everyTerminal(d *testbed.Deployment, prefix string) (all []terminal) {
	for _, p := range protocols {
		for kind, issue := range kinds {
			name := prefix + p.name + "-" + kind
			all = append(all, terminal{protocol: p, name: name, login: issue(d, name)})
		}
	}
	return all
}

func (m terminal) expectGrants(d *testbed.Deployment) {
	d.Helper()
	c := m.connect(d, m.login)
	d.Check(c.publish("own/" + m.name))
	expectText(d, m.name, fmt.Sprint(c.publish("own/other")), "may not send")
}

func TestGrantsAndRevocationsOutliveARestart(t *testing.T) {
	aloneAndClustered(t, func(_ *testing.T, home, gateway *testbed.Deployment) {
		kept := everyTerminal(home, "kept-")
		revoked := everyTerminal(home, "revoked-")
		for _, m := range kept {
			m.expectGrants(gateway)
		}
		var live []client
		for _, m := range revoked {
			live = append(live, m.connect(gateway, m.login))
			home.Check(home.Admin.Revoke(home.Ctx, m.name))
		}
		for i, m := range revoked {
			expectText(home, m.name, live[i].awaitEnd(), "the password or certificate has been revoked")
			m.expectRefusal(gateway, m.login, "has been revoked")
		}

		gateway.Stop()
		home.Restart()
		for i := range kept {
			kept[i].expectGrants(home)
			revoked[i].expectRefusal(home, revoked[i].login, "has been revoked")
		}
	})
}

func TestRemovalEndsTheCredential(t *testing.T) {
	aloneAndClustered(t, func(_ *testing.T, home, gateway *testbed.Deployment) {
		all := everyTerminal(home, "")
		var live []client
		for _, m := range all {
			live = append(live, m.connect(gateway, m.login))
		}
		var removals sync.WaitGroup // Each waits for its connection to close.
		for _, m := range all {
			removals.Go(func() {
				if _, err := home.Admin.Unregister(home.Ctx, m.name); err != nil {
					home.Errorf("%s: %v", m.name, err)
				}
			})
		}
		removals.Wait()
		for i, m := range all {
			live[i].awaitEnd()
			if m.login.certificate == nil {
				m.expectRefusal(gateway, m.login, "the user name or the password is wrong")
			} else {
				m.expectRefusal(gateway, m.login, "has been revoked")
			}
		}
	})
}

func TestNewPasswordEndsTheOld(t *testing.T) {
	aloneAndClustered(t, func(t *testing.T, home, gateway *testbed.Deployment) {
		old := issuePassword(home, "meter", ownTopics)
		live := mqtt.connect(gateway, old)
		next := issuePassword(home, "meter", ownTopics)
		expectText(t, "the old connection", live.awaitEnd(), "has been revoked")
		mqtt.expectRefusal(gateway, old, "the password is wrong")
		home.Check(mqtt.connect(gateway, next).publish("own/meter"))

		home.Check(home.Admin.Revoke(home.Ctx, "meter"))
		home.Check(mqtt.connect(gateway, issuePassword(home, "meter", ownTopics)).publish("own/meter"))
	})
}

func TestCertificatesGrantsReplaceThePassword(t *testing.T) {
	aloneAndClustered(t, func(t *testing.T, home, gateway *testbed.Deployment) {
		password := issuePassword(home, "meter", ownTopics)
		live := mqtt.connect(gateway, password)
		grants := ownTopics
		grants.Send = []string{"topic:special"}
		home.Check(home.Admin.AllowCertificate(home.Ctx, "meter", grants))
		expectText(t, "the password's connection", live.awaitEnd(), "disconnected")
		mqtt.expectRefusal(gateway, password, "the password is wrong")

		c := mqtt.connect(gateway, login{certificate: factory.issue("meter")})
		home.Check(c.publish("special"))
		expectText(t, "the grant in the settings", fmt.Sprint(c.publish("own/meter")), "may not send")
	})
}
