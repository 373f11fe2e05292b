package stomp

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/mooring/mooring/internal/testkit/browser"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func workerCommand(d *testbed.Deployment, token string) *exec.Cmd {
	cmd := python(d, "../../examples/python/worker.py", "MOORING_TOKEN="+token)
	cmd.Args = append(cmd.Args, d.Addr["stomp"], authorityFile(d))
	return cmd
}

func TestThePythonWorker(t *testing.T) {
	d := start(t, func(c *server.Settings) {
		c.Queues.Tries, c.STOMP.Listen = 2, rig.Loopback()+":0"
	})
	if output, err := workerCommand(d, "guest").CombinedOutput(); err == nil || !strings.Contains(string(output), "malformed token") {
		t.Errorf("with a wrong token: %v, %s", err, output)
	}

	worker := workerCommand(d, d.Token(&wire.Claims{Name: "counter", Shared: true}))
	worker.Stderr = t.Output()
	d.Check(worker.Start())
	defer func() {
		d.Check(worker.Process.Kill())
		_ = worker.Wait() // it tells of the signal
	}()
	first := func(queue string) *agent.Message {
		sub, err := d.Admin.Subscribe(d.Ctx, queue, agent.SubscribeOptions{Ack: agent.ClientAck})
		d.Check(err)
		m, err := sub.Receive(d.Ctx)
		d.Check(err)
		d.Check(m.Ack(d.Ctx))
		return m
	}
	d.Send(d.Admin, "queue:texts", &agent.Message{Body: []byte{0xff}})
	d.Send(d.Admin, "queue:texts", &agent.Message{Body: []byte("one two"), CorrelationID: "job 1"})
	if count, dead := first("queue:counts"), first("queue:dead-letters"); count.Text() != "2" || count.CorrelationID != "job 1" || dead.Text() != "\xff" {
		t.Errorf("the count is %+v, and the dead letter %+v", count, dead)
	}
	if reply, err := d.Admin.Request(d.Ctx, "queue:texts", agent.Text("a b c")); err != nil || reply.Text() != "3" {
		t.Errorf("a request: %+v, %v", reply, err)
	}

	d.Stop()
	d.Settings.STOMP.Listen = d.Addr["stomp"]
	d.Start()
	d.Send(d.Admin, "queue:texts", agent.Text("it has come back"))
	if count := first("queue:counts"); count.Text() != "4" {
		t.Errorf("after a restart the count is %+v", count)
	}
}

// trustingHome returns a home folder in which Chromium trusts the cluster's certificate authority.
func trustingHome(d *testbed.Deployment) string {
	if _, err := exec.LookPath("certutil"); err != nil {
		lacks(d, "libnss3-tools")
	}
	home := d.TempDir()
	store := filepath.Join(home, ".pki", "nssdb")
	d.Check(os.MkdirAll(store, 0o700))
	for _, args := range [][]string{{"-N", "--empty-password"}, {"-A", "-t", "C,,", "-n", "Mooring", "-i", authorityFile(d)}} {
		if output, err := exec.CommandContext(d.Ctx, "certutil", append(args, "-d", "sql:"+store)...).CombinedOutput(); err != nil {
			d.Fatalf("%v: %s", err, output)
		}
	}
	return home
}

func TestTheBrowserPage(t *testing.T) {
	pages := httptest.NewServer(http.FileServer(http.Dir("../../examples/browser")))
	t.Cleanup(pages.Close)
	d := start(t, func(c *server.Settings) { c.STOMP.Origins = []string{pages.URL} })
	p := browser.Open(t, chromedp.Env("HOME="+trustingHome(d)))
	p.Go(pages.URL)
	p.Type("#address", "wss://"+strings.Replace(d.Addr["stomp"], "127.0.0.1", "localhost", 1))
	p.Type("#feed", "/topic/news")
	p.Type("#selector", "n > 9")
	p.Type("#token", "guest\r")
	p.Sees("#status", "malformed token")

	browser.Eval[string](p, `token.value = "`+d.Token(&wire.Claims{Name: "page", Shared: true})+`"`) // pasted
	p.Click("#connect button")
	p.Sees("#status", "Connected.")
	const markup = `<img src=x onerror="throw 1">`
	d.Send(d.Admin, "topic:news", &agent.Message{Body: []byte("left out"), Properties: map[string]any{"n": "9"}})
	d.Send(d.Admin, "topic:news", &agent.Message{Body: []byte(markup + "\xff"), Properties: map[string]any{"n": "10"}})
	p.Sees("#messages", "echo")
	if got := p.Text("#messages li"); got != "echo: "+markup+"\ufffd" {
		t.Errorf("the page shows %q", got)
	}

	p.Type("#agent", "nobody:home\r")
	p.Sees("#answer", `nobody: "nobody:home" is not connected`)
	p.Type("#agent", "echo")
	p.Type("#text", "hé\r")
	p.Sees("#answer", "echo: HÉ")
}
