package cli

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestDemoWorksAsItsInstructionsSay(t *testing.T) {
	sh, server := up(t, "--demo", "--advertise", "127.0.0.2") // as behind a NAT that does not loop back
	server.says("8 of 8 heartbeating").says("Ctrl-C")
	word := regexp.MustCompile(`"[^"]*"|\S+`)
	steps := regexp.MustCompile(`(?m)^  mooring (.*)$`).FindAllStringSubmatch(server.stderr.String(), -1)
	var last *process
	for _, step := range steps {
		args := word.FindAllString(step[1], -1)
		for i := range args {
			args[i] = strings.Trim(args[i], `"`)
		}
		last = sh.run(0, args...).shows(".")
	}
	if len(steps) < 5 {
		t.Fatalf("the tour has %d steps: %v", len(steps), server)
	}
	last.shows("open door 2")
	sh.until(`topic:lamps/porch/state .*: on`, "browse", "topic:lamps/*/state")
	server.says(`-> demo/lamps/~hall \[MQTT\]: on`)
	server.says(`-> demo/camera-1 \[request\]: hello`).terminate().exits(0)
}

func TestSeparateTiers(t *testing.T) {
	sh := newShell(t)
	sh.run(0, "keygen", "--out", "mooring-data/cluster.key")
	balancer := sh.serve("lbserver")
	sh.env = append(sh.env, "MOORING_BALANCERS="+balancer.address("balancer"), "MOORING_SERVER="+balancer.address("balancer"))
	gateway, login := sh.serve("gateway"), sh.serve("loginserver")

	sh.serve("mooring", "listen", "--as", "bob")
	sh.until(`"server":"`+login.address("login"), "who", "bob", "--json").has("online", "true")
	sh.until(`login +`+login.address("login")+` +1 session`, "status").shows(`gateway +` + gateway.address("gateway"))
	for _, tier := range []*process{login, gateway, balancer} {
		sh.run(0, "health", tier.address("http")).prints("ok\n")
		tier.terminate().exits(0)
	}
}

func TestCheckHidesSecretsAndTouchesNothing(t *testing.T) {
	sh := newShell(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	key := strings.TrimSpace(sh.run(0, "keygen").stdout.String())
	sh.run(0, "up", "--check", "--json").has("host", `"127.0.0.1"`)
	sh.env = append(sh.env, "MOORING_KEY="+key, "MOORING_HTTP_LISTEN="+taken.Addr().String(), "MOORING_BALANCERS="+taken.Addr().String())
	for program, want := range map[string]string{"lbserver": "silence: ", "loginserver": "heartbeat: 3s", "gateway": "max-body: 1MiB"} {
		if p := sh.prepare("", program, "--check", "--login.heartbeat=3s").start().exits(0).shows(want).shows(`key: \(hidden\)`); strings.Contains(p.String(), key) {
			t.Errorf("the key shows: %v", p)
		}
	}
	if left, _ := os.ReadDir(sh.dir); len(left) > 0 {
		t.Errorf("--check left %v", left)
	}
	sh.run(statusFailed, "up").says("choose another http.listen")
}

func TestReadyLineIgnoresTheLogLevel(t *testing.T) {
	_, server := up(t, "--log.level", "error", "--log.format", "json", "--json")
	server.says(`^\{.*"msg":"ready".*"gateway":"127.0.0.1:[1-9]`).shows(`"balancer":"127.0.0.1:[1-9]`)
}

func TestHealthFailsWithTheReason(t *testing.T) {
	sh, server := up(t, "--queues.disk-reserve", "1000000TiB")
	sh.run(statusFailed, "health", "--json").has("ok", "false").says("503.*disk")
	sh.run(0, "health", server.address("http")+"/healthz")
	sh.run(statusFailed, "send", "queue:a", "x").says("disk full")
}

func TestSecondUpLeavesTheFirstAlone(t *testing.T) {
	sh, _ := up(t)
	sh.run(statusFailed, "up").says("locked")
	sh.run(0, "status")
}

func TestWithoutTLS(t *testing.T) {
	sh, server := up(t, "--gateway.tls=false")
	sh.until("login", "status")
	sh.run(0, "status", "--server", server.address("balancer"), "--gateway.tls=false")
}

func TestCommandsTakeAnInsideRouteToTheGateway(t *testing.T) {
	sh, server := up(t, "--advertise", "127.0.0.9") // where nothing listens
	sh.run(0, "send", "queue:a", "x", "--server", server.address("balancer"), "--gateways", server.address("gateway"))
}

func TestRestartAndRestoreKeepMessages(t *testing.T) {
	sh, server := up(t)
	sh.run(0, "send", "queue:a", "before")
	backup := strings.TrimSpace(sh.run(0, "backup").stdout.String())
	sh.run(0, "send", "queue:a", "after")
	server.terminate().exits(0)

	server = sh.serve("mooring", "up")
	sh.run(0, "browse", "queue:a", "--json").has("body", `"before" "after"`)
	server.terminate().exits(0)

	store := filepath.Join(sh.dir, "mooring-data", "store")
	if err := os.RemoveAll(store); err != nil {
		t.Fatal(err)
	}
	if !filepath.IsAbs(backup) {
		backup = filepath.Join(sh.dir, backup)
	}
	if err := os.Rename(backup, store); err != nil {
		t.Fatal(err)
	}
	sh.serve("mooring", "up")
	sh.run(0, "browse", "queue:a", "--json").has("body", `"before"`)
}

func TestSimulate(t *testing.T) {
	sh, _ := up(t)
	fleet := sh.serve("mooring", "simulate", "20", "--every", "50ms", "--json").says(`\[#+\] 20 of 20`)
	sh.until(`login .* 20 sessions`, "status")
	sh.run(0, "request", "sim-20", "hi").shows("sim-20 here")
	sh.run(0, "receive", "topic:telemetry", "--count", "1").shows(`sim-\d+ -> topic:telemetry`)
	fleet.terminate().exits(0).has("heartbeating", "20").has("received", "1")

	sh.run(0, "simulate", "3", "--for", "1ms", "--token", sh.token("load", "--shared")).shows("3 of 3 heartbeating")
	sh.run(statusUsage, "simulate", "3", "--token", sh.token("one")).says("--shared")
}
