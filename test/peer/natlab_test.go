//go:build unix

package peer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/testkit/natlab"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func newLab(t *testing.T) (*natlab.Lab, *cluster) {
	rig.Long(t)
	l := natlab.New(t)
	return l, newCluster(t, l.Server, "--host", natlab.ServerIP, "--alt-host", natlab.AltIP)
}

func canGoDirect(a, b nat.Kind) bool {
	a, b = min(a, b), max(a, b)
	return b < nat.Symmetric || b == nat.Symmetric && slices.Contains([]nat.Kind{nat.Open, nat.FullCone, nat.RestrictedCone}, a)
}

func TestEveryPairOfKindsConnects(t *testing.T) {
	l, c := newLab(t)
	for kind := nat.Open; kind < nat.Kinds; kind++ {
		c.user(l.Add(fmt.Sprint("callee-", kind), kind), kind.String()).mooring("listen").ready()
	}
	for a := nat.Open; a < nat.Kinds; a++ {
		caller := c.user(l.Add(fmt.Sprint("caller-", a), a), "caller")
		for b := a; b < nat.Kinds; b++ {
			t.Run(fmt.Sprint(a, " to ", b), func(t *testing.T) {
				if !canGoDirect(a, b) {
					pings := caller.in(t).mooring("ping %v --count 25 --interval 100ms", b).succeed()
					if strings.Count(pings, "path=relay") != 25 {
						t.Error("want every ping answered, through the relay")
					}
					return
				}
				expectDirectSoon(t, caller.in(t), b)
			})
		}
	}
}

// expectDirectSoon checks that a new caller has a direct path within two seconds of its start, login included.
//
// Every attempt must get there within two seconds' worth of pings. That count does not grow on a busy
// machine, which sends fewer pings. The time itself does, but a busy machine can only add to it, so
// the fastest of a few attempts is the one that counts.
func expectDirectSoon(t *testing.T, caller user, callee nat.Kind) {
	const (
		limit    = 2 * time.Second
		interval = 10 * time.Millisecond
		attempts = 10
	)
	for range attempts {
		began := time.Now()
		ping := caller.mooring("ping %v --count 300 --interval %v", callee, interval)
		pings := rig.Must(strconv.Atoi(ping.stdout.await(`seq=(\d+) path=direct`)))
		took := time.Since(began)
		t.Logf("direct after %v, at ping %d", took, pings)
		if pings > int(limit/interval) {
			t.Fatalf("want it within %d pings", limit/interval)
		}
		if took <= limit {
			return
		}
		_ = ping.cmd.Process.Kill() // It may have ended.
		<-ping.ended
	}
	t.Errorf("none of %d attempts was direct within %v", attempts, limit)
}

func TestCopySurvivesARebind(t *testing.T) {
	l, c := newLab(t)
	const size = 200_000_000
	sum := c.file("big", size)
	for i, test := range []struct {
		name     string
		kind     nat.Kind
		receiver bool
	}{
		{"of the sender", nat.PortRestricted, false},
		{"of the receiver", nat.PortRestricted, true},
		{"of a host that has no NAT", nat.Firewall, true},
		{"while relayed", nat.Symmetric, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			from, to := l.Add(fmt.Sprint("from", i), test.kind), l.Add(fmt.Sprint("to", i), test.kind)
			// With no grant of its own, the receiver can relay only in answer.
			serve := c.user(to, "cam", "--send=nobody").in(t)
			serve.mooring("serve --allow ops --write in").ready()
			began := time.Now()
			cp := c.user(from, "ops").in(t).mooring("cp --json big cam:in")
			serve.awaitPartial(size / 10)
			if test.receiver {
				to.Rebind()
			} else {
				from.Rebind()
			}
			serve.awaitPartial(0) // it had not finished before
			r := serve.wantCopy(cp, sum)
			t.Logf("took %v, and ended on the path %q", time.Since(began), r.Path)
		})
	}
}

func TestThePathIsDirectAgainAfterARebind(t *testing.T) {
	l, c := newLab(t)
	callee := l.Add("to", nat.PortRestricted)
	// No heartbeat falls due, so the callee must find its new address on its own account.
	c.user(callee, "cam").mooring("listen --terminal.heartbeat 60s").ready()
	ping := c.user(l.Add("from", nat.PortRestricted), "ops").mooring("ping cam --count 150 --interval 100ms")
	ping.stdout.await("(path=direct)")
	callee.Rebind()
	began := time.Now()
	ping.stdout.await("(address=" + callee.Public.String() + ":)")
	t.Logf("direct again after %v", time.Since(began))
}

func TestCopyFallsBackToTheRelay(t *testing.T) {
	l, c := newLab(t)
	const size = 100_000_000
	sum := c.file("big", size)
	from := l.Add("from", nat.PortRestricted)
	c.user(l.Add("to", nat.PortRestricted), "cam").mooring("serve --allow ops --write in").ready()
	nft := func(rules string) { rig.Check(t, from.Command(t.Context(), "nft", rules).Run()) }
	nft("add table ip test; add chain ip test out { type filter hook output priority 0; }; add rule ip test out udp length > 1200 counter")
	cp := c.user(from, "ops").mooring("cp --json big cam:in")
	rig.Eventually(t, "the file takes the direct path", func() bool {
		counted, err := from.Command(t.Context(), "nft", "list table ip test").Output()
		return err == nil && !strings.Contains(string(counted), "packets 0 ")
	})
	nft("add rule ip test out ip protocol udp drop")
	if r := c.wantCopy(cp, sum); r.Path != "relay" || r.Resumed != 0 {
		t.Errorf("got %+v, want one stream that ended on the relay", r)
	}
}
