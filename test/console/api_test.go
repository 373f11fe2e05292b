package console

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/text"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

func TestOnlyAdminsOfThisOriginGetIn(t *testing.T) {
	s := up(t, "--console.hosts", "ops.example")
	forged, err := token.Parse(s.admin)
	rig.Check(t, err)
	forged.Secret[0]++
	for route := range strings.SplitSeq("GET overview,GET positions,GET fleet,GET terminal,GET queues,GET browse,"+
		"POST session,POST disconnect,POST purge,POST replay,POST send,POST notify,POST request", ",") {
		s.call(401, route, "", "Authorization", "")
		s.call(401, route, "", "Authorization", "Bearer "+forged.Text())
		s.call(401, route, "", "Authorization", "Bearer "+s.token(&wire.Claims{Name: "old", Admin: true, Expires: 1}))
		s.call(403, route, "", "Authorization", "Bearer "+s.token(&wire.Claims{Name: "door"}))
		s.call(403, route, "", "Origin", "http://other.example")
		s.call(403, route, "", "Sec-Fetch-Site", "same-site")
		s.holds(s.call(403, route, "", "Host", "rebound.example"), "console.hosts")
	}
	s.call(200, "GET overview", "", "Host", "OPS.example:80", "Origin", "http://OPS.example:80")
	s.call(404, "GET purge", "")
}

func TestALinkSignsInOnceAndHoldsNoToken(t *testing.T) {
	s := up(t)
	redeem := func(status int, link string) string {
		t.Helper()
		_, ticket, _ := strings.Cut(strings.TrimSpace(link), "#ticket=")
		return s.call(status, "POST session", fmt.Sprintf(`{"ticket": %q}`, ticket), "Authorization", "")
	}
	var session struct{ Token string }
	redeem(401, s.link[:len(s.link)-4]+"AAAA")
	rig.Check(t, json.Unmarshal([]byte(redeem(200, s.link)), &session))
	s.call(200, "GET fleet", "", "Authorization", "Bearer "+session.Token)
	s.holds(redeem(401, s.link), "has been used")
	redeem(401, console.Link(s.key, "", time.Now().Add(-console.LinkLife-time.Second)))
	fresh, err := s.mooring("console").Output()
	rig.Check(t, err)
	redeem(200, string(fresh))
	if strings.Contains(s.log(), "mooring1.") {
		t.Error("a token is in the log")
	}

	ends := time.Now().Add(time.Hour).UnixMilli()
	brief := s.token(&wire.Claims{Name: "ann", Admin: true, Expires: ends})
	rig.Check(t, json.Unmarshal([]byte(s.call(200, "POST session", "", "Authorization", "Bearer "+brief)), &session))
	if got, err := token.Parse(session.Token); err != nil || got.Claims.Expires != ends || got.Claims.Name != "ann" {
		t.Errorf("the session of a token that ends at %d is %v, %v", ends, got.Claims, err)
	}
}

func TestHTTPSTakesTheConsoleOffThePlainPort(t *testing.T) {
	s := up(t, "--console.https", "0")
	root, err := s.key.Authority()
	rig.Check(t, err)
	trusted := x509.NewCertPool()
	trusted.AddCert(root)
	s.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}
	s.holds(s.link, "https://127.0.0.1:")
	s.holds(s.call(200, "GET queues", ""), `"queues":[]`)
	plain, err := http.Get("http://" + s.local.HTTP + "/api/queues")
	rig.Check(t, err)
	plain.Body.Close()
	if plain.StatusCode != http.StatusNotFound {
		t.Errorf("the plain port answers %s", plain.Status)
	}
}

func TestTheAPIIsAClient(t *testing.T) {
	s := up(t)
	s.holds(s.call(200, "GET overview", ""), `"online":0`)
	s.join(&wire.Claims{Name: "door"}, echo)
	s.holds(s.call(200, "POST request", "\ufeff"+`{"to": "door", "body": "hi", "properties": {"n": 9007199254740993, "x": 0.5, "ok": true}}`),
		`"from":"door"`, `"body":"hi"`, `{"n":9007199254740993,"ok":true,"x":0.5}`)
	s.holds(s.call(200, "POST request", `{"to": "door", "body_base64": "/wA="}`), `"body_base64":"/wA="`)
	s.call(200, "POST notify", `{"to": "door"}`)
	s.holds(s.call(404, "POST request", `{"to": "window"}`), `"code":"nobody"`)
	s.call(404, "POST send", `{"to": "window"}`)
	s.call(403, "POST send", `{"to": "topic:positions"}`)
	s.call(413, "POST send", `{"to": "queue:q", "body": "`+strings.Repeat("x", 1<<20+1)+`"}`)
	s.call(413, "POST purge", `{"queue": "`+strings.Repeat("x", 20<<10)+`"}`)
	for body, cause := range map[string]string{
		``: "to:", `[]`: "one object", `{"to": 5}`: "to cannot", `{"too": "door"}`: "too", `{"to": "door"} {}`: "more follows", `{"to": "door"`: "cannot be read",
		`{"to": "door", "ttl": "soon"}`: "ttl:", `{"to": "door", "timeout": "1h"}`: "timeout:", `{"to": "door", "priority": 10}`: "0 to 9",
		`{"to": "door", "properties": {"p": null}}`: "properties:", `{"to": "door", "body": "a", "body_base64": "YQ=="}`: "keep one",
	} {
		s.holds(s.call(400, "POST send", body), cause)
	}

	for n := range 5 {
		s.holds(s.call(200, "POST send", fmt.Sprintf(`{"to": "queue:q", "body": "job %d", "properties": {"n": %[1]d}}`, n)), `"id":"`)
	}
	s.holds(s.call(200, "GET queues?search=:Q", ""), `"name":"queue:q","messages":5`, `"matching":1`)
	s.holds(s.call(200, "GET browse?queue=queue:q&limit=1&offset=1&selector=n>1", ""), "job 3", `"more":true`)
	s.holds(s.call(400, "GET browse?queue=queue:q&selector="+url.QueryEscape("é = = 1"), ""), `"code":"selector"`, `"column":5`)
	s.call(400, "GET browse?queue=queue:q&limit=501", "")
	s.holds(s.call(200, "POST purge", `{"queue": "queue:q"}`), `"count":5`)

	s.call(200, "POST disconnect", `{"name": "door"}`)
	s.until("GET terminal?name=door", `"linked".*an operator disconnected it.*"linked"`)
	s.call(404, "POST disconnect", `{"name": "window"}`)
	s.holds(s.log(), `msg="purged a queue" queue=queue:q messages=5 admin=ops`)
}

func TestWhatOthersWroteCannotActOnATerminal(t *testing.T) {
	s := up(t, "--demo")
	const nasty = "a\x1b[2J\u009b\u202e\u2066\r\a\x7fz"
	quoted, _ := json.Marshal(nasty)
	draft := `{"to": %q, "body": %s, "type": %[2]s, "correlation_id": %[2]s, "properties": {%[2]s: %[2]s}}`
	s.call(200, "POST send", fmt.Sprintf(draft, "queue:q", quoted))
	s.call(200, "POST request", fmt.Sprintf(draft, "demo/door-1", quoted))
	s.join(&wire.Claims{Name: "door"}, echo)
	outputs := []string{s.call(200, "GET browse?queue=queue:q", ""), s.log()}
	for _, args := range [][]string{
		{"browse", "queue:q"}, {"browse", "queue:q", "--json"}, {"request", "door", nasty}, {"browse", "queue:q", "--selector", nasty},
		{"who", nasty}, {"who", "--" + nasty}, {nasty},
	} {
		output, _ := s.mooring(args...).CombinedOutput()
		outputs = append(outputs, string(output))
	}
	for _, output := range outputs {
		if output == "" || strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !text.Visible(r) }) {
			t.Errorf("printed %q", output)
		}
	}
}

func TestRevokingATokenEndsItsSession(t *testing.T) {
	s := up(t)
	var session struct{ Token string }
	rig.Check(t, json.Unmarshal([]byte(s.call(200, "POST session", "")), &session))
	s.call(200, "GET fleet", "", "Authorization", "Bearer "+session.Token)
	rig.Check(t, s.mooring("revoke", "ops").Run())
	s.call(401, "GET fleet", "")
	s.call(401, "GET fleet", "", "Authorization", "Bearer "+session.Token)
}
