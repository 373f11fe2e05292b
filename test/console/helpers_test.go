package console

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/app/cli"
	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/console/openapitest"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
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

var description = rig.Must(openapitest.Parse(rig.Must(os.ReadFile("../../internal/app/console/openapi.yaml"))))

// An operator uses the console of one `mooring up`.
type operator struct {
	*testbed.Deployment
	link   string // the sign-in link that the server printed
	token  string // an admin's, unless the operator came from as
	local  config.Local
	client *http.Client
}

// asMooring is the environment in which the test binary acts as mooring. The race detector then covers the server too.
var asMooring = []string{"TEST_PROGRAM=mooring", "GORACE=atexit_sleep_ms=0"}

// start runs `mooring up` for a deployment that has not started.
func start(d *testbed.Deployment, flags ...string) *operator {
	// Client commands read the key from the data folder.
	d.Check(os.WriteFile(filepath.Join(d.Settings.Data, "cluster.key"), []byte(d.Key.Text()), 0o600))
	d.Cleanup(func() {
		if d.Logs.Count("DATA RACE") > 0 {
			d.Error(d.Logs)
		}
	})
	d.StartUp(flags, func(p *rig.Process) {
		p.Path = os.Args[0]
		p.Env = asMooring
	})
	link := regexp.MustCompile(`http\S+#ticket=\S+`)
	rig.Eventually(d, "the server prints a link", func() bool { return link.MatchString(d.Logs.String()) })
	local, _ := config.Settings(d.Settings).ReadLocal()
	return &operator{
		Deployment: d, link: link.FindString(d.Logs.String()), token: d.Token(testbed.Admin("ops")),
		local: local, client: new(http.Client),
	}
}

func (o *operator) mooring(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(o.Context(), os.Args[0], append(args, "--data", o.Settings.Data)...)
	cmd.Env = asMooring
	return cmd
}

func up(t *testing.T, flags ...string) *operator {
	t.Parallel()
	return start(testbed.New(t), flags...)
}

// report tells the gateway of sessions, as a login server does.
func (o *operator) report(a *agent.Agent, sessions []*wire.SessionState) error {
	body, err := proto.Marshal(&serverpb.SessionReport{Server: "192.0.2.1:3478", Run: 1, Sessions: sessions})
	if err == nil {
		_, err = a.Request(o.Context(), name.Gateway, &agent.Message{Type: "sessions", Body: body})
	}
	return err
}

// as returns an operator of the same server who has another token.
func (o *operator) as(claims *wire.Claims) *operator {
	other := *o
	other.token = o.Token(claims)
	return &other
}

// open makes a call, such as "GET fleet", with further headers in pairs. The caller closes the response's body.
func (o *operator) open(route, body string, headers ...string) *http.Response {
	o.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(rig.Context(o), method, o.local.Console+"/api/"+path, strings.NewReader(body))
	rig.Check(o, err)
	r.Header.Set("Authorization", "Bearer "+o.token)
	for ; len(headers) > 0; headers = headers[2:] {
		r.Header.Set(headers[0], headers[1])
	}
	r.Host = r.Header.Get("Host")
	response, err := o.client.Do(r)
	rig.Check(o, err)
	return response
}

// call is open for a call that must have the given status. It returns the body, which must be as the API's description says.
func (o *operator) call(status int, route, body string, headers ...string) string {
	o.Helper()
	response := o.open(route, body, headers...)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		o.Fatalf("%s %.200s: %s, want %d: %.500s %v", route, body, response.Status, status, answer, err)
	}
	if err := description.CheckResponse(response, answer); err != nil {
		o.Errorf("%s: %v", route, err)
	}
	return string(answer)
}

// field returns a text field of a JSON object.
func (o *operator) field(object, key string) string {
	o.Helper()
	var fields map[string]any
	rig.Check(o, json.Unmarshal([]byte(object), &fields))
	text, _ := fields[key].(string)
	return text
}

func (o *operator) expectContains(text string, parts ...string) {
	o.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			o.Errorf("%s is missing from %.2000s", part, text)
		}
	}
}

func (o *operator) awaitResponse(route, pattern string) {
	o.Helper()
	rig.Eventually(o, route+" gives "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(o.call(200, route, "")) })
}
