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
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func (s *site) worker(token string) *exec.Cmd {
	cmd := python(s.T, "../../examples/python/worker.py", "MOORING_TOKEN="+token)
	cmd.Args = append(cmd.Args, s.address, s.authorityFile())
	return cmd
}

func TestThePythonWorker(t *testing.T) {
	s := newSite(t, func(c *server.Settings) {
		c.Queues.Tries, c.STOMP.Listen = 2, rig.Loopback()+":0"
	})
	if output, err := s.worker("guest").CombinedOutput(); err == nil || !strings.Contains(string(output), "malformed token") {
		t.Errorf("with a wrong token: %v, %s", err, output)
	}

	worker := s.worker(s.token(&wire.Claims{Name: "counter", Shared: true}))
	worker.Stderr = t.Output()
	s.check(worker.Start())
	defer func() {
		s.check(worker.Process.Kill())
		_ = worker.Wait() // it tells of the signal
	}()
	first := func(queue string) *agent.Message {
		sub, err := s.Subscribe(s.ctx, queue, agent.SubscribeOptions{Ack: agent.ClientAck})
		s.check(err)
		m, err := sub.Receive(s.ctx)
		s.check(err)
		s.check(m.Ack(s.ctx))
		return m
	}
	s.keep("queue:texts", &agent.Message{Body: []byte{0xff}})
	s.keep("queue:texts", &agent.Message{Body: []byte("one two"), CorrelationID: "job 1"})
	if count, dead := first("queue:counts"), first("queue:dead-letters"); count.Text() != "2" || count.CorrelationID != "job 1" || dead.Text() != "\xff" {
		t.Errorf("the count is %+v, and the dead letter %+v", count, dead)
	}
	if reply, err := s.Request(s.ctx, "queue:texts", agent.Text("a b c")); err != nil || reply.Text() != "3" {
		t.Errorf("a request: %+v, %v", reply, err)
	}

	s.Close()
	s.stop()
	s.settings.STOMP.Listen = s.address
	s.start()
	s.keep("queue:texts", agent.Text("it has come back"))
	if count := first("queue:counts"); count.Text() != "4" {
		t.Errorf("after a restart the count is %+v", count)
	}
}

// trustingHome returns a home folder in which Chromium trusts the cluster's authority.
func (s *site) trustingHome() string {
	if _, err := exec.LookPath("certutil"); err != nil {
		lacks(s.T, "libnss3-tools")
	}
	home := s.TempDir()
	store := filepath.Join(home, ".pki", "nssdb")
	s.check(os.MkdirAll(store, 0o700))
	for _, args := range [][]string{{"-N", "--empty-password"}, {"-A", "-t", "C,,", "-n", "Mooring", "-i", s.authorityFile()}} {
		if output, err := exec.CommandContext(s.ctx, "certutil", append(args, "-d", "sql:"+store)...).CombinedOutput(); err != nil {
			s.Fatalf("%v: %s", err, output)
		}
	}
	return home
}

func TestTheBrowserPage(t *testing.T) {
	pages := httptest.NewServer(http.FileServer(http.Dir("../../examples/browser")))
	t.Cleanup(pages.Close)
	s := newSite(t, func(c *server.Settings) { c.STOMP.Origins = []string{pages.URL} })
	p := browser.Open(t, chromedp.Env("HOME="+s.trustingHome()))
	p.Go(pages.URL)
	p.Type("#address", "wss://"+strings.Replace(s.address, "127.0.0.1", "localhost", 1))
	p.Type("#feed", "/topic/news")
	p.Type("#selector", "n > 9")
	p.Type("#token", "guest\r")
	p.Sees("#status", "malformed token")

	browser.Eval[string](p, `token.value = "`+s.token(&wire.Claims{Name: "page", Shared: true})+`"`) // pasted
	p.Click("#connect button")
	p.Sees("#status", "Connected.")
	const markup = `<img src=x onerror="throw 1">`
	s.keep("topic:news", &agent.Message{Body: []byte("left out"), Properties: map[string]any{"n": "9"}})
	s.keep("topic:news", &agent.Message{Body: []byte(markup + "\xff"), Properties: map[string]any{"n": "10"}})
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
