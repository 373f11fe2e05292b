package console

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/app/cli"
	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// TestMain lets the tests run this binary as mooring.
func TestMain(m *testing.M) {
	if os.Getenv("TEST_PROGRAM") != "" {
		os.Exit(cli.Mooring())
	}
	os.Exit(m.Run())
}

// A site is a `mooring up`.
type site struct {
	*testing.T
	dir, link, admin string
	local            config.Local
	key              *token.Key
	client           *http.Client
	stop             func()
}

func (s *site) mooring(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), os.Args[0], append(args, "--data", s.dir)...)
	cmd.Env = []string{"TEST_PROGRAM=mooring", "GORACE=atexit_sleep_ms=0"}
	return cmd
}

func up(t *testing.T, flags ...string) *site {
	t.Parallel()
	return start(t, flags...)
}

func start(t *testing.T, flags ...string) *site {
	s := &site{T: t, dir: t.TempDir(), client: new(http.Client)}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	rig.Check(t, err)
	defer log.Close()
	cmd := s.mooring(append(strings.Fields("up --balancer.port 0 --login.port 0 --gateway.port 0 --http.listen 0 --queues.disk-reserve 1MiB"), flags...)...)
	cmd.Stderr = log
	rig.Check(t, cmd.Start())
	s.stop = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	t.Cleanup(func() {
		s.stop()
		if t.Failed() || strings.Contains(s.log(), "DATA RACE") {
			t.Error(s.log())
		}
	})
	link := regexp.MustCompile(`http\S+#ticket=\S+\n`)
	rig.Eventually(t, "it prints a link", func() bool { return link.MatchString(s.log()) })
	settings := config.Default()
	settings.Data = s.dir
	if i := slices.Index(flags, "--key-file"); i >= 0 {
		settings.KeyFile = flags[i+1]
	}
	s.link = strings.TrimSpace(link.FindString(s.log()))
	s.local, _ = settings.ReadLocal()
	s.key, err = settings.ClusterKey()
	rig.Check(t, err)
	s.admin = s.token(&wire.Claims{Name: "ops", Admin: true})
	return s
}

func (s *site) log() string {
	text, err := os.ReadFile(filepath.Join(s.dir, "log"))
	rig.Check(s, err)
	return string(text)
}

func (s *site) token(claims *wire.Claims) string {
	t, err := s.key.Issue(claims, time.Now())
	rig.Check(s, err)
	return t.Text()
}

// join connects an Agent. With a handler it takes what it is sent.
func (s *site) join(claims *wire.Claims, handler agent.Handler) *agent.Agent {
	cfg := agent.Config{Token: s.token(claims), Gateways: []string{s.local.Gateway}, NoLogin: true}
	if handler != nil {
		cfg.Handlers = map[string]agent.Handler{"*": handler}
	}
	a, err := agent.Connect(rig.Context(s), cfg)
	rig.Check(s, err)
	s.Cleanup(a.Close)
	return a
}

func echo(_ context.Context, m *agent.Message) (*agent.Message, error) { return m, nil }

// report tells the gateway of sessions, as a login server does.
func (s *site) report(a *agent.Agent, sessions []*wire.SessionState) error {
	body, err := proto.Marshal(&serverpb.SessionReport{Server: "192.0.2.1:3478", Run: 1, Sessions: sessions})
	if err == nil {
		_, err = a.Request(s.Context(), name.Gateway, &agent.Message{Type: "sessions", Body: body})
	}
	return err
}

// call makes a call as the admin, such as "GET fleet", with further headers in pairs, and returns its body.
func (s *site) call(status int, route, body string, headers ...string) string {
	s.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(rig.Context(s), method, s.local.Console+"/api/"+path, strings.NewReader(body))
	rig.Check(s, err)
	r.Header.Set("Authorization", "Bearer "+s.admin)
	for ; len(headers) > 0; headers = headers[2:] {
		r.Header.Set(headers[0], headers[1])
	}
	r.Host = r.Header.Get("Host")
	response, err := s.client.Do(r)
	rig.Check(s, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status || !json.Valid(answer) {
		s.Fatalf("%s %.200s: %s, want %d: %.500s %v", route, body, response.Status, status, answer, err)
	}
	return string(answer)
}

func (s *site) holds(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Errorf("%s is missing from %.2000s", part, text)
		}
	}
}

func (s *site) until(route, pattern string) {
	s.Helper()
	rig.Eventually(s, route+" gives "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(s.call(200, route, "")) })
}
