package credentials

import (
	"crypto/tls"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/tokens"
	"github.com/mooring/mooring/pkg/wire"
)

func TestRefusalHidesWhetherTheNameExists(t *testing.T) {
	t.Parallel()
	d := start(t)
	right := issuePassword(d, "meter", ownTopics)
	d.Check(d.Admin.AllowCertificate(d.Ctx, "certified", ownTopics))
	issuePassword(d, "revoked", ownTopics)
	d.Check(d.Admin.Revoke(d.Ctx, "revoked"))

	wrong := strings.Repeat("A", 20)
	for _, p := range protocols {
		want := p.expectRefusal(d, login{user: "meter", password: wrong}, "the user name or the password is wrong")
		for _, user := range []string{"unknown", "certified", "revoked", "mooring/gateway", "queue:jobs", "meter/~1"} {
			if got := p.expectRefusal(d, login{user: user, password: right.password}, ""); got != want {
				t.Errorf("%s refuses %s with %q, and a wrong password with %q", p.name, user, got, want)
			}
		}
		p.expectRefusal(d, login{password: right.password}, "goes with a user name")
		p.expectRefusal(d, login{user: "meter", password: right.password[:16]}, "20 letters and digits")
	}
	awaitCause(d, "meter", "the password is wrong; copy it again")
	awaitCause(d, "certified", "the name has none")
	if strings.Contains(d.Logs.String(), right.password) {
		t.Error("the log has the password")
	}
}

func TestTokenGoesWithAnyUserNameOrCertificate(t *testing.T) {
	t.Parallel()
	d := start(t, defaultGrants)
	issuePassword(d, "meter", ownTopics)
	text := d.Token(&wire.Claims{Name: "door", Shared: true, Send: []string{"topic:doors"}})
	for _, p := range protocols {
		for _, certificate := range []*tls.Certificate{nil, factory.issue("meter"), authority{}.issue("self-signed")} {
			d.Check(p.connect(d, login{user: "meter", password: text, certificate: certificate}).publish("doors"))
		}
	}
}

func TestConsoleTakesNoPassword(t *testing.T) {
	t.Parallel()
	d := start(t)
	request := rig.Must(http.NewRequestWithContext(d.Ctx, http.MethodGet, "http://"+d.Addr["console"]+"/api/queues", nil))
	request.Header.Set("Authorization", "Bearer "+issuePassword(d, "meter", tokens.Options{}).password)
	response, err := http.DefaultClient.Do(request)
	d.Check(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusUnauthorized {
		t.Errorf("the API answers %s", response.Status)
	}
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	d := start(t, defaultGrants)
	brief := tokens.Options{TTL: 2 * time.Second}
	d.Check(d.Admin.AllowCertificate(d.Ctx, "granted", brief))
	logins := []login{
		issuePassword(d, "meter", brief),
		{certificate: factory.issue("granted")},
		{certificate: factory.issue("certified", valid(-time.Hour, 3*time.Second))},
	}
	ends := make([]func() string, len(logins))
	for i, l := range logins {
		c, err := mqtt.tryConnect(d, l)
		ends[i] = c.awaitEnd
		if err != nil { // On a slow machine it has expired already.
			ends[i] = err.Error
		}
	}
	for i, l := range logins {
		expectText(t, "the connection", ends[i](), "until 20")
		mqtt.expectRefusal(d, l, "until 20")
	}
}

func TestSharedPassword(t *testing.T) {
	t.Parallel()
	d := start(t)
	shared := issuePassword(d, "billing", tokens.Options{Shared: true})
	var all []client
	for _, p := range protocols {
		all = append(all, p.connect(d, shared))
	}
	for _, c := range all {
		d.Check(c.publish("news"))
	}
	d.ExpectErrorText(d.Admin.AllowCertificate(d.Ctx, "billing", ownTopics), "shared password")
	issuePassword(d, "billing", tokens.Options{Shared: true})
	for _, c := range all {
		expectText(t, "an instance", c.awaitEnd(), "has been revoked")
	}
}

func TestOnlyAnAdminIssuesAndOnlyToTerminals(t *testing.T) {
	t.Parallel()
	d := start(t)
	expect := func(a *agent.Agent, name string, options tokens.Options, want error) {
		t.Helper()
		_, err := a.IssuePassword(d.Ctx, name, options)
		d.ExpectError(err, want)
		d.ExpectError(a.AllowCertificate(d.Ctx, name, options), want)
	}
	expect(d.Connect("door", nil), "meter", ownTopics, agent.ErrForbidden)
	expect(d.ConnectAs(&wire.Claims{Name: "acme-operator", Role: wire.Role_ROLE_OPERATOR}, nil), "meter", ownTopics, agent.ErrForbidden)
	for _, options := range []tokens.Options{
		{Admin: true}, {Role: tokens.Viewer}, {Scope: []string{"acme/*"}}, {Enrol: []string{"acme/*"}},
		{TTL: time.Hour, Renew: true}, {Send: []string{"topic:\n"}},
	} {
		expect(d.Admin, "meter", options, agent.ErrInvalid)
	}
	for _, name := range []string{"", "mooring/console", "gt06/1", "queue:jobs", "meter/~1", "meter*"} {
		expect(d.Admin, name, ownTopics, agent.ErrInvalid)
	}
	_, err := d.Admin.Who(d.Ctx, "meter")
	d.ExpectError(err, agent.ErrNobody)
}

func TestCommands(t *testing.T) {
	t.Parallel()
	d := start(t)
	run := func(args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(d.Ctx, filepath.Join(rig.Build(t, "cmd/mooring"), "mooring"), args...)
		cmd.Env = []string{"MOORING_DATA=" + d.Settings.Data, "MOORING_KEY=" + d.Settings.Key}
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return string(output)
	}
	printed := run("password", "meter", "--send", "topic:own/{name}", "--ttl", "1h")
	if !regexp.MustCompile(`^[A-Z0-9]{20}\n$`).MatchString(printed) {
		t.Fatalf("the command prints %q", printed)
	}
	terminal{protocol: mqtt, name: "meter", login: login{user: "meter", password: printed}}.expectGrants(d)

	run("allow-certificate", "lamp", "--send", "topic:own/{name}")
	terminal{protocol: mqtt, name: "lamp", login: login{certificate: factory.issue("lamp")}}.expectGrants(d)
}
