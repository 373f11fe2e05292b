package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

// attempt runs a command that may fail, and returns all that it printed and its exit status.
func attempt(t *testing.T, program string, args ...string) (string, int) {
	cmd := exec.CommandContext(rig.Context(t), filepath.Join(rig.Build(t, "cmd/"+program), program), args...)
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

func contents(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	rig.Check(t, err)
	return strings.TrimSpace(string(text))
}

// TestARotationAsTheManualGivesIt follows docs/security.md.
func TestARotationAsTheManualGivesIt(t *testing.T) {
	if runtime.GOOS == "windows" || !rig.IsLong() {
		t.Skip("this test restarts servers nine times, by Unix signals; set MOORING_LONG_TESTS=1")
	}
	t.Parallel()
	dir := t.TempDir()
	keyFile, tokenFile := filepath.Join(dir, "cluster.key"), filepath.Join(dir, "door.token")
	run(t, "keygen", "--out", keyFile)
	common := []string{"--data", dir, "--host", rig.Loopback(), "--http.listen", "0"}
	tier := func(program, role string) *rig.Process {
		return testbed.StartOnFreePort(&rig.Process{T: t, Program: program, Args: common}, role)
	}
	balancer := tier("lbserver", "balancer")
	server := balancer.Ready["balancer"]
	common = append(common, "--balancers", server)
	gateway, login := tier("gateway", "gateway"), tier("loginserver", "login")
	admin := func(args ...string) string { return run(t, append(args, "--data", dir, "--server", server)...) }

	away, first := run(t, "token", "away", "--data", dir), run(t, "token", "door", "--data", dir)
	rig.Check(t, os.WriteFile(tokenFile, []byte(first+"\r\n"), 0o600))
	run(t, "status", "--server", server, "--token", away)
	door := (&rig.Process{T: t, Program: "mooring", Args: []string{"listen", "--echo", "--server", server, "--token-file", tokenFile}}).Start()
	reachable := func() {
		rig.Eventually(t, "the door has a link and a session", func() bool {
			who, _ := attempt(t, "mooring", "who", "door", "--json", "--data", dir, "--server", server)
			return strings.Contains(who, `"link"`) && strings.Contains(who, `"session"`)
		})
		if reply := admin("request", "door", "hello"); reply != "hello" {
			t.Fatalf("the door replied %q", reply)
		}
	}
	// A server is ready only once a balancer has believed its report, and it the receipt.
	step := func(verb string, order ...*rig.Process) {
		run(t, "keys", verb, "--data", dir)
		for _, p := range order {
			p.Stop(syscall.SIGTERM)
			p.Start()
			rig.Eventually(t, p.Program+" is ready", func() bool {
				_, status := attempt(t, "mooring", "health", p.Ready["http"])
				return status == 0
			})
			reachable()
		}
	}
	step("add", gateway, balancer, login)
	if contents(t, tokenFile) != first {
		t.Error("the token was renewed before every server had the key")
	}
	step("promote", gateway, login, balancer)
	rig.Eventually(t, "only the absent terminal is listed", func() bool {
		holders := admin("keys", "holders", "--json")
		return !strings.Contains(holders, "\n") && fields(t, holders, "name", "online") == "away false"
	})
	step("retire", login, balancer, gateway)
	door.Stop(syscall.SIGTERM)
	door.Start()
	reachable()
	for _, path := range []string{keyFile, tokenFile} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s is not private: %v", path, err)
		}
	}

	admin("revoke", "door")
	if status, listed := door.Wait(), admin("revoke", "--list", "--json"); status != 5 || fields(t, listed, "name") != "door" {
		t.Errorf("the door exited %d, and the list is %s", status, listed)
	}
}

func TestNoOutputHoldsASecret(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("this test sends Unix signals")
	}
	t.Parallel()
	const password = "open-sesame-5d41402abc"
	nats := natsrig.New(t, 1, func(o *natsserver.Options) { o.Username, o.Password = "gateway", password })
	dir, all := t.TempDir(), new(rig.Buffer)
	keyFile, tokenFile := filepath.Join(dir, "cluster.key"), filepath.Join(dir, "token")
	say := func(want int, args ...string) {
		t.Helper()
		out, status := attempt(t, "mooring", args...)
		fmt.Fprintf(all, "%s\n", out)
		if status != want {
			t.Errorf("mooring %s exited %d, want %d: %s", args[0], status, want, out)
		}
	}
	say(0, "keygen", "--out", keyFile)
	key, good := contents(t, keyFile), run(t, "token", "ops", "--admin", "--shared", "--data", dir)
	late, stolen := run(t, "token", "late", "--ttl", "1ms", "--data", dir), run(t, "token", "thief", "--data", dir)
	wrong := good[:strings.LastIndex(good, ".")] + late[strings.LastIndex(late, "."):]
	rig.Check(t, os.WriteFile(tokenFile, []byte(good), 0o600))
	say(0, "keys", "add", "--data", dir)
	say(0, "keys", "promote", "--data", dir)
	rig.Check(t, os.Chmod(keyFile, 0o644))

	up := strings.Fields("up --balancer.port 0 --login.port 0 --gateway.port 0 --http.listen 0 --stomp.listen 0 --stomp.tls=false --log.level debug " +
		"--cluster.replicas 1 --cluster.partitions 1 --cluster.user gateway --data " + dir + " --cluster.nats " + nats.Settings(1).NATS[0])
	with := func(args ...string) []string { return slices.Concat(up, args) }
	say(0, with("--check", "--cluster.password", password, "--key", contents(t, keyFile))...)
	say(0, with("--check", "--cluster.password", password, "--json")...)
	say(1, with("--cluster.password", password+"x")...)
	say(2, with("--cluster.nats", "nats://gateway:"+password+"@127.0.0.1")...)
	say(2, with("--key-file", key)...) // secrets in the wrong place
	say(2, with("--key", good)...)
	say(2, "status", good)
	say(2, "status", "--token-file", good)
	say(5, "status", "--token", key)

	server := (&rig.Process{T: t, Log: all, Program: "mooring", Args: with("--cluster.password", password)}).Start()
	client := []string{"--server", server.Ready["balancer"], "--log.level", "debug"}
	listener := (&rig.Process{T: t, Log: all, Program: "mooring", Args: append([]string{"listen", "--token-file", tokenFile}, client...)}).Start()
	rig.Eventually(t, "the token is renewed", func() bool { return contents(t, tokenFile) != good })
	say(0, append([]string{"revoke", "thief", "--token", good}, client...)...)
	get := func(path, bearer string) {
		r, err := http.NewRequestWithContext(rig.Context(t), http.MethodGet, "http://"+server.Ready["http"]+path, nil)
		rig.Check(t, err)
		r.Close = true
		r.Header.Set("Authorization", "Bearer "+bearer)
		response, err := http.DefaultClient.Do(r)
		rig.Check(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		fmt.Fprintf(all, "%s %v\n", body, err)
	}
	for text, status := range map[string]int{good: 0, wrong: 5, late: 5, stolen: 5, good[:len(good)-2]: 5} {
		say(status, append([]string{"who", "--json", "--token", text}, client...)...)
		get("/api/fleet", text)
		conn, err := net.Dial("tcp", server.Ready["stomp"])
		rig.Check(t, err)
		fmt.Fprintf(conn, "CONNECT\naccept-version:1.2\nhost:x\npasscode:%s\n\n\x00NONSENSE\n\n\x00", text)
		answer, err := io.ReadAll(conn)
		fmt.Fprintf(all, "%s %v %v\n", answer, err, conn.Close())
	}
	get("/metrics", "")
	listener.Stop(syscall.SIGTERM)
	server.Stop(syscall.SIGTERM)

	printed := all.String()
	for _, part := range []string{"level=DEBUG", "mooring_login_refusals_total", "open to every user", "revoked", "(hidden)"} {
		if !strings.Contains(printed, part) {
			t.Errorf("%q was never printed", part)
		}
	}
	for _, secret := range append(strings.Fields(contents(t, keyFile)), password, good, late, stolen, contents(t, tokenFile)) {
		for line := range strings.Lines(printed) {
			if part := secret[strings.LastIndex(secret, ".")+1:][:16]; strings.Contains(line, part) {
				t.Errorf("a secret is in %s", line)
			}
		}
	}
}
