//go:build unix

package peer

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestNetcheckExplainsItsVerdict(t *testing.T) {
	ops := newCluster(t, here{}).user(here{}, "ops")
	r := ops.mooring("netcheck --json").results()[0]
	if r.Kind != "open" || !strings.HasPrefix(r.Public, "127.0.0.1:") || !strings.Contains(r.Explanation, "no NAT") {
		t.Errorf("got %+v", r)
	}
	if plain := ops.mooring("netcheck").succeed(); !strings.Contains(plain, r.Explanation) {
		t.Errorf("no explanation in %q", plain)
	}
}

func TestPing(t *testing.T) {
	c := newCluster(t, here{})
	ops := c.user(here{}, "ops")
	c.user(here{}, "door", "--send=nobody").mooring("listen").ready()
	c.user(here{}, "pool", "--shared").mooring("serve").ready()

	for _, name := range []string{"door", "pool"} {
		if r := ops.mooring("ping %s --count 2 --interval 10ms --json", name).results(); len(r) != 2 || !strings.HasPrefix(r[1].Name, name) || r[1].RTT <= 0 {
			t.Errorf("got %+v", r)
		}
	}
	ping := ops.mooring("ping door --interval 10ms")
	ping.stdout.await("(path=direct)")
	ping.signal(syscall.SIGINT).succeed()

	ops.mooring("ping absent").exit(3, "nobody there")
	ops.mooring("ping queue:jobs").exit(2, "dial an Agent")
	c.user(here{}, "guest", "--send=pool").mooring("ping door").exit(5, "may not send")
}

func TestTheDemoFleetAnswersPings(t *testing.T) {
	ops := newCluster(t, here{}, "--demo").user(here{}, "ops")
	rig.Eventually(t, "a ping is answered", func() bool {
		ping := ops.mooring("ping demo/camera-1 --count 1")
		<-ping.ended
		return strings.Contains(ping.stdout.String(), "rtt_ms=")
	})
}

func TestCopy(t *testing.T) {
	c := newCluster(t, here{})
	const size = 40 << 20
	sum := c.file("pub/big", size)
	ops := c.user(here{}, "ops")
	serve := c.user(here{}, "site/cam:1").mooring("serve --allow ops --read pub --write inbox=in").ready()

	c.wantCopy(ops.mooring("cp --json [site/cam:1]:pub/big in"), sum)
	serve.stdout.await("(ops: get pub/big: done)")

	cut := ops.mooring("cp pub/big [site/cam:1]:inbox")
	c.awaitPartial(1 << 20)
	cut.signal(syscall.SIGKILL).exit(-1, "")
	again := ops.mooring("cp --json pub/big [site/cam:1]:inbox")
	if r := c.wantCopy(again, sum); r.Resumed < 1<<20 || r.Bytes != size || r.To != "site/cam:1:inbox/big" {
		t.Errorf("got %+v, want it resumed", r)
	}
	again.exit(0, "100%")

	ops.mooring("cp [site/cam:1]:pub/../data/key in").exit(5, "leads out")
	ops.mooring("cp pub/big [site/cam:1]:pub/new").exit(5, "reading only")
	ops.mooring("cp [site/cam:1]:pub/none in").exit(1, "no such file")
	ops.mooring("cp pub/big ./a:b").exit(2, "must be local")
	c.user(here{}, "guest").mooring("cp [site/cam:1]:pub/big in").exit(5, "--allow")
}

func TestServeRefusesAnUnclearOffer(t *testing.T) {
	cam := newCluster(t, here{}).user(here{}, "cam")
	for flags, words := range map[string]string{
		"--read .":                                "add --allow",
		"--allow a --read none":                   "no such file",
		"--allow a --read x=":                     "names no folder",
		"--allow a --read /":                      "label of its own",
		"--allow a --read x=. --write x=data":     "label of its own",
		"--allow a --port 65536":                  "not a port",
		"--allow a --write . --max-size enormous": "--max-size",
	} {
		cam.mooring("serve %s", flags).exit(2, words)
	}
}

func TestForwardOutlivesARestartOfServe(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	defer web.Close()
	port := web.Listener.Addr().(*net.TCPAddr).Port
	c := newCluster(t, here{})
	cam, ops := c.user(here{}, "cam"), c.user(here{}, "ops")
	serve := cam.mooring("serve --allow ops --port %d", port).ready()

	ops.mooring("forward cam %d", port-1).exit(5, "not offered")
	forward := ops.mooring("forward cam %d", port)
	address := forward.stdout.await(`(127\.0\.0\.1:\d+)\n`)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	works := func() bool {
		response, err := client.Get("http://" + address)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body) == "hello"
	}
	for i := range 300 { // more than may be open at once
		if !works() {
			t.Fatalf("connection %d failed", i)
		}
	}
	serve.signal(syscall.SIGTERM).succeed()
	if works() {
		t.Fatal("the port was reached without serve")
	}
	cam.mooring("serve --allow ops --port %d", port).ready()
	rig.Eventually(t, "the port is reached again", works)
	forward.signal(syscall.SIGINT).succeed()
}

func TestExampleCallsWhileItSendsAFile(t *testing.T) {
	c := newCluster(t, here{})
	c.file("recording", 5_000_000)
	for _, name := range []string{"bob", "archive"} {
		c.user(here{}, name).start("call", "answer", "alice").ready()
	}
	alice := c.user(here{}, "alice").start("call", "dial", "bob", "archive", "recording")
	alice.succeed()
	alice.stdout.await(`call with bob: \d+ frames sent, ([1-9]\d*) received`)
	alice.stdout.await("file to archive: (5000000) bytes arrived intact")
	c.user(here{}, "guest").start("call", "dial", "bob", "archive", "recording").exit(1, "declines")
}
