package console

import (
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
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/wire"
)

func TestOnlyAdminsAndRolesOfThisOriginGetIn(t *testing.T) {
	o := up(t, "--console.hosts", "ops.example")
	forged, err := token.Parse(o.token)
	rig.Check(t, err)
	forged.Secret[0]++
	for _, route := range description.Routes() {
		route = strings.Replace(route, "/api/", "", 1)
		if route == "GET openapi.json" {
			o.expectContains(o.call(200, route, "", "Authorization", ""), `"openapi":"3.1.0"`)
			continue
		}
		o.call(401, route, "", "Authorization", "")
		o.call(401, route, "", "Authorization", "Bearer "+forged.Text())
		o.call(401, route, "", "Authorization", "Bearer "+o.Token(&wire.Claims{Name: "old", Admin: true, Expires: 1}))
		o.call(403, route, "", "Authorization", "Bearer "+o.Token(&wire.Claims{Name: "door"}))
		o.call(403, route, "", "Origin", "http://other.example")
		o.call(403, route, "", "Sec-Fetch-Site", "same-site")
		o.expectContains(o.call(403, route, "", "Host", "rebound.example"), "console.hosts")
	}
	o.call(200, "GET overview", "", "Host", "OPS.example:80", "Origin", "http://OPS.example:80")
	o.call(404, "GET purge", "")
}

func TestAQueryIsNeverPartlyIgnored(t *testing.T) {
	o := up(t)
	for _, route := range description.Routes() {
		o.expectContains(o.call(400, strings.Replace(route, "/api/", "", 1)+"?serach=door", ""), `serach`)
	}
	o.expectContains(o.call(400, "GET fleet?selector=online", ""), "use search, online, kind, where")
	o.expectContains(o.call(400, "GET fleet?limit=1&limit=2", ""), "give it once")
	o.expectContains(o.call(400, "GET fleet?where=name+LIKE+'a%'", ""), "percent-encode")
}

func TestALinkSignsInOnceAndHoldsNoToken(t *testing.T) {
	o := up(t)
	redeem := func(status int, link string) string {
		t.Helper()
		_, ticket, _ := strings.Cut(strings.TrimSpace(link), "#ticket=")
		return o.call(status, "POST session", fmt.Sprintf(`{"ticket": %q}`, ticket), "Authorization", "")
	}
	var session struct{ Token string }
	redeem(401, o.link[:len(o.link)-4]+"AAAA")
	rig.Check(t, json.Unmarshal([]byte(redeem(200, o.link)), &session))
	o.call(200, "GET fleet", "", "Authorization", "Bearer "+session.Token)
	o.expectContains(redeem(401, o.link), "has been used")
	redeem(401, console.Link(o.Key, "", time.Now().Add(-console.LinkLifetime-time.Second)))
	fresh, err := o.mooring("console").Output()
	rig.Check(t, err)
	redeem(200, string(fresh))
	if strings.Contains(o.Logs.String(), "mooring1.") {
		t.Error("a token is in the log")
	}

	ends := time.Now().Add(time.Hour).UnixMilli()
	brief := o.Token(&wire.Claims{Name: "ann", Admin: true, Expires: ends})
	rig.Check(t, json.Unmarshal([]byte(o.call(200, "POST session", "", "Authorization", "Bearer "+brief)), &session))
	if got, err := token.Parse(session.Token); err != nil || got.Claims.Expires != ends || got.Claims.Name != "ann" {
		t.Errorf("the session of a token that ends at %d is %v, %v", ends, got.Claims, err)
	}
}

func TestHTTPSTakesTheConsoleOffThePlainPort(t *testing.T) {
	o := up(t, "--console.https", "0")
	o.client.Transport = &http.Transport{TLSClientConfig: o.ClientTLS()}
	o.expectContains(o.link, "https://127.0.0.1:")
	o.expectContains(o.call(200, "GET queues", ""), `"queues":[]`)
	plain, err := http.Get("http://" + o.local.HTTP + "/api/queues")
	rig.Check(t, err)
	plain.Body.Close()
	if plain.StatusCode != http.StatusNotFound {
		t.Errorf("the plain port answers %s", plain.Status)
	}
}

func TestTheAPIIsAClient(t *testing.T) {
	o := up(t)
	o.expectContains(o.call(200, "GET overview", ""), `"online":0`)
	o.ConnectAs(&wire.Claims{Name: "door"}, testbed.Echo)
	o.expectContains(o.call(200, "POST request", "\ufeff"+`{"to": "door", "body": "hi", "properties": {"n": 9007199254740993, "x": 0.5, "ok": true}}`),
		`"from":"door"`, `"body":"hi"`, `{"n":9007199254740993,"ok":true,"x":0.5}`)
	o.expectContains(o.call(200, "POST request", `{"to": "door", "body_base64": "/wA="}`), `"body_base64":"/wA="`)
	o.call(200, "POST notify", `{"to": "door"}`)
	o.expectContains(o.call(404, "POST request", `{"to": "window"}`), `"code":"nobody"`)
	o.call(404, "POST send", `{"to": "window"}`)
	o.call(403, "POST send", `{"to": "topic:positions"}`)
	o.call(413, "POST send", `{"to": "queue:q", "body": "`+strings.Repeat("x", 1<<20+1)+`"}`)
	o.call(413, "POST purge", `{"queue": "`+strings.Repeat("x", 20<<10)+`"}`)
	for body, cause := range map[string]string{
		``: "to:", `[]`: "one object", `{"to": 5}`: "to cannot", `{"too": "door"}`: "too", `{"to": "door"} {}`: "more follows", `{"to": "door"`: "cannot be read",
		`{"to": "door", "ttl": "soon"}`: "ttl:", `{"to": "door", "timeout": "1h"}`: "timeout:", `{"to": "door", "priority": 10}`: "0 to 9",
		`{"to": "door", "properties": {"p": []}}`: "properties:", `{"to": "door", "body": "a", "body_base64": "YQ=="}`: "keep one",
	} {
		o.expectContains(o.call(400, "POST send", body), cause)
	}

	for n := range 5 {
		o.expectContains(o.call(200, "POST send", fmt.Sprintf(`{"to": "queue:q", "body": "job %d", "properties": {"n": %[1]d}}`, n)), `"id":"`)
	}
	o.expectContains(o.call(200, "GET queues?search=:Q", ""), `"name":"queue:q","messages":5`, `"matching":1`)
	o.expectContains(o.call(200, "GET browse?queue=queue:q&limit=1&offset=1&selector=n>1", ""), "job 3", `"more":true`)
	o.expectContains(o.call(400, "GET browse?queue=queue:q&selector="+url.QueryEscape("é = = 1"), ""), `"code":"selector"`, `"column":5`)
	o.call(400, "GET browse?queue=queue:q&limit=501", "")
	o.expectContains(o.call(200, "POST purge", `{"queue": "queue:q"}`), `"count":5`)

	o.call(200, "POST disconnect", `{"name": "door"}`)
	o.awaitResponse("GET terminal?name=door", `"linked".*an operator disconnected it.*"linked"`)
	o.call(404, "POST disconnect", `{"name": "window"}`)
	o.expectContains(o.Logs.String(), `msg="purged a queue" queue=queue:q messages=5 admin=ops`)
}

func TestWhatOthersWroteCannotControlATTY(t *testing.T) {
	o := up(t, "--demo")
	const nasty = "a\x1b[2J\u009b\u202e\u2066\r\a\x7fz"
	quoted, _ := json.Marshal(nasty)
	draft := `{"to": %q, "body": %s, "type": %[2]s, "correlation_id": %[2]s, "properties": {%[2]s: %[2]s}}`
	o.call(200, "POST send", fmt.Sprintf(draft, "queue:q", quoted))
	o.call(200, "POST request", fmt.Sprintf(draft, "demo/door-1", quoted))
	o.ConnectAs(&wire.Claims{Name: "door"}, testbed.Echo)
	outputs := []string{o.call(200, "GET browse?queue=queue:q", ""), o.Logs.String()}
	for _, args := range [][]string{
		{"browse", "queue:q"}, {"browse", "queue:q", "--json"}, {"request", "door", nasty}, {"browse", "queue:q", "--selector", nasty},
		{"who", nasty}, {"who", "--" + nasty}, {nasty},
	} {
		output, _ := o.mooring(args...).CombinedOutput()
		outputs = append(outputs, string(output))
	}
	for _, output := range outputs {
		if output == "" || strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !text.Visible(r) }) {
			t.Errorf("printed %q", output)
		}
	}
}

func TestRevokingATokenEndsItsSession(t *testing.T) {
	o := up(t)
	var session struct{ Token string }
	rig.Check(t, json.Unmarshal([]byte(o.call(200, "POST session", "")), &session))
	o.call(200, "GET fleet", "", "Authorization", "Bearer "+session.Token)
	rig.Check(t, o.mooring("revoke", "ops").Run())
	o.call(401, "GET fleet", "")
	o.call(401, "GET fleet", "", "Authorization", "Bearer "+session.Token)
}
