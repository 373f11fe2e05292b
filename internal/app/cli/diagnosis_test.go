package cli

import (
	"bytes"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// silentPort returns the address of a port that takes connections and never answers, much as a firewall does.
func silentPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func TestATerminalWhoseGatewayPortIsBlocked(t *testing.T) {
	sh, server := up(t)
	blocked := silentPort(t)
	netcheck := []string{"netcheck", "--server", server.address("balancer"), "--gateways", blocked, "--as", "cam", "--connect-timeout"}
	failed := sh.run(statusFailed, append(netcheck, "2s")...)
	if said := failed.stderr.String(); strings.Contains(said, "balancer") || strings.Contains(said, "--server") || !strings.Contains(said, blocked) {
		t.Errorf("it does not blame the gateway: %v", failed)
	}

	sh.prepare("", append([]string{"mooring"}, append(netcheck, "0")...)...).start().shows(`kind +\w`)
	sh.until(`online +yes`, "who", "cam").shows(`reachable +no: .*link`)
	sh.run(0, "who", "cam", "--json").has("online", "true").has("reachable", "false")
	sh.serve("mooring", "listen", "--as", "door")
	sh.run(0, "who", "--json").has("reachable", "false true")
}

func TestConsumersExitWhenTheirSubscriptionCannotResume(t *testing.T) {
	sh, server := up(t, "--gateway.tls=false")
	spoiler := rig.NewSubscriptionBreaker(t, server.address("gateway"))
	listen := sh.serve("mooring", "listen", "--as", "bob", "--gateways", spoiler.Addr())
	receive := sh.serve("mooring", "receive", "queue:jobs", "--gateways", spoiler.Addr())
	spoiler.RefuseResumptions()
	listen.exits(statusUsage).says("subscription to bob .*selector")
	receive.exits(statusUsage).says("subscription to queue:jobs .*selector")
}

func TestTokenDoesNotTakeASubcommandForAName(t *testing.T) {
	sh := newShell(t)
	sh.env = append(sh.env, "MOORING_KEY="+strings.TrimSpace(sh.run(0, "keygen").stdout.String()))
	for _, word := range []string{"list", "Revoke", "help"} {
		sh.run(statusUsage, "token", word).prints("").says(regexp.QuoteMeta("mooring token -- " + word))
	}
	sh.run(0, "token", "--json", "--", "list").has("name", `"list"`)
	sh.pipe("list\n", 0, "token", "--json").has("name", `"list"`)
	sh.run(0, "token", "list", "--ttl", "1h", "--json").has("name", `"list"`).says(`named "list"`)
}

func TestMissedMessagesAreReported(t *testing.T) {
	for _, asJSON := range []bool{false, true} {
		var stdout, stderr bytes.Buffer
		out := &output{json: asJSON, stdout: &stdout, stderr: &stderr}
		rig.Check(t, out.message(&agent.Message{To: "topic:positions", Missed: 3}))
		rig.Check(t, out.message(&agent.Message{To: "topic:positions"}))
		if asJSON && strings.Count(stdout.String(), `"missed":3`) != 1 || !asJSON && strings.Count(stderr.String(), "missed 3 messages") != 1 {
			t.Errorf("stdout %q, stderr %q", &stdout, &stderr)
		}
	}
}

func TestWhoSaysThatATerminalWasRevoked(t *testing.T) {
	sh, server := up(t)
	cam := sh.serve("mooring", "listen", "--server", server.address("balancer"), "--token", sh.token("cam"))
	sh.until(`session +on`, "who", "cam")
	sh.run(0, "revoke", "cam")
	cam.exits(statusRefused)
	if who := sh.until(`online +no`, "who", "cam").shows(`last left .*revoked`); strings.Contains(who.stdout.String(), "EOF") {
		t.Error(who)
	}
}
