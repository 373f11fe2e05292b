package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// expectFleet reads the fleet two terminals at a time, and checks their names.
func (o *operator) expectFleet(query string, want ...string) {
	o.Helper()
	var names []string
	for after, more := "", true; more; {
		var page struct {
			Terminals []struct{ Name string }
			More      bool
			Next      string
		}
		o.Check(json.Unmarshal([]byte(o.call(200, "GET fleet?limit=2&"+query+"&after="+url.QueryEscape(after), "")), &page))
		for _, terminal := range page.Terminals {
			names = append(names, terminal.Name)
		}
		after, more = page.Next, page.More
	}
	if !slices.Equal(names, want) {
		o.Errorf("%s: %q, want %q", query, names, want)
	}
}

func TestTheRegistryThroughTheAPI(t *testing.T) {
	o := up(t)
	const file = "\ufeffname;site;floor\r\na;north;3\r\nb;south;1\r\nc;north;2\r\nd;=1+1;4\r\n"
	o.expectContains(o.call(400, "POST import", file+"queue:e;north;5\r\n"), "line 6")
	o.expectContains(o.call(400, "POST import", file+"e;\"north\r\n"), "line 6")
	o.expectFleet("")
	o.expectContains(o.call(200, "POST import", file), `"count":4,"created":4`)

	o.expectFleet("where="+url.QueryEscape("site = 'north' OR floor > 3"), "a", "c", "d")
	o.expectFleet("sort=floor", "b", "c", "a", "d")
	o.expectFleet("descending=true", "d", "c", "b", "a")
	o.expectContains(o.call(400, "GET fleet?where="+url.QueryEscape("site = = 1"), ""), `"code":"selector"`, `"column":8`)
	o.expectContains(o.call(200, "GET terminal?name=a", ""), `"labels":{"floor":"3","site":"north"}`, `"registered":true`, "never connected")

	exported := o.call(200, "GET export?where=floor>2", "")
	o.expectContains(exported, "a,3,north", "'=1+1")
	o.expectContains(o.call(200, "POST import", exported), `"count":2,"created":0`)

	o.expectContains(o.call(200, "POST register", `{"names": ["a", "e"], "labels": {"site": "", "model": "x"}}`), `"created":1`)
	o.expectContains(o.call(200, "GET terminal?name=a", ""), `"labels":{"floor":"3","model":"x"}`)
	o.call(400, "POST register", `{"labels": {"site": "north"}}`)
	o.call(400, "POST register", `{"name": "a", "labels": {"online": "yes"}}`)
	o.call(200, "POST send", `{"to": "e"}`)
	o.expectContains(o.call(200, "POST unregister", `{"name": "e"}`), `"messages":1`)
	o.call(404, "GET terminal?name=e", "")
}

func TestAnExportHasEveryPage(t *testing.T) {
	o := up(t)
	var file strings.Builder
	file.WriteString("name,n\n")
	for i := range 1100 {
		fmt.Fprintf(&file, "door-%d,%04d\n", i, i)
	}
	o.call(200, "POST import", file.String())
	o.expectContains(o.call(200, "GET export", ""), "door-0,0000", "door-500,0500", "door-999,0999")
	lines := strings.Split(strings.TrimSpace(o.call(200, "GET export?sort=n&descending=true", "")), "\n")
	if len(lines) != 1101 || !strings.HasPrefix(lines[1], "door-1099,") || !strings.HasPrefix(lines[1100], "door-0,") {
		t.Errorf("%d lines, from %q to %q", len(lines), lines[1], lines[len(lines)-1])
	}
}

func TestAServiceIssuesCredentialsWithoutTheKey(t *testing.T) {
	o := up(t)
	issue := func(options string) string { return o.field(o.call(200, "POST token", options), "token") }
	door := o.ConnectToken(issue(`{"name": "door", "send": ["topic:{name}/*"], "ttl": "1h", "renew": true}`))
	o.SendText(door, "topic:door/state", "shut")
	o.ExpectError(o.TrySend(door, "queue:billing", agent.Text("")), agent.ErrForbidden)

	viewer := rig.Must(token.Parse(issue(`{"name": "support", "role": "viewer", "scope": ["acme/*"]}`))).Claims
	factory := rig.Must(token.Parse(issue(`{"name": "factory", "enrol": ["acme/*"], "enrol_limit": 5, "enrol_ttl": "1h"}`))).Claims
	if token.RoleName(viewer) != "viewer" || len(viewer.Scope) != 1 || factory.Enrolment.GetLimit() != 5 || factory.Enrolment.GetLease() != 3_600_000 {
		t.Errorf("issued %v and %v", viewer, factory)
	}
	if password := o.field(o.call(200, "POST password", `{"name": "lamp"}`), "password"); password == "" {
		t.Error("the password is empty")
	}
	for _, options := range []string{`{}`, `{"name": "x", "role": "root"}`, `{"name": "x", "scope": ["a/*"]}`, `{"name": "x", "ttl": "soon"}`, `{"name": "mooring/login"}`} {
		o.call(400, "POST token", options)
	}

	o.call(200, "POST revoke", `{"name": "door"}`)
	rig.Next(t, door.Done())
	o.awaitResponse("GET audit?name=door", `"revoked".*"actor":"ops".*"issued".*"actor":"ops"`)
}

func TestHistoryHasPagesAndFiles(t *testing.T) {
	o := up(t)
	o.ConnectAs(&wire.Claims{Name: "door"}, nil).Close()
	o.awaitResponse("GET history?name=door&kind=presence", `"unlinked".*"linked"`)
	first := o.call(200, "GET history?name=door&kind=presence,audit&limit=1", "")
	o.expectContains(first, `"unlinked"`, `"more":true`)
	o.expectContains(o.call(200, "GET history?name=door&kind=presence,audit&limit=1&cursor="+o.field(first, "cursor"), ""), `"type":"linked"`)
	o.expectContains(o.call(200, "GET history?name=door&until=2001-01-01T00:00:00Z", ""), `"records":[]`)
	o.expectContains(o.call(200, "GET history?name=door&since=2001-01-01T00:00:00Z&format=csv", ""), "unlinked")
	o.expectContains(o.call(200, "GET history?name=door&kind=position&format=gpx", ""), "<gpx")
	for _, query := range []string{"kind=all", "since=yesterday", "cursor=!", "format=pdf", "format=gpx", "format=csv&limit=1"} {
		o.call(400, "GET history?name=door&"+query, "")
	}
	o.call(200, "POST send", `{"to": "queue:billing"}`)
	o.call(200, "POST purge", `{"queue": "queue:billing"}`)
	o.awaitResponse("GET audit", `"name":"queue:billing","kind":"audit"[^}]*"purged"[^}]*"actor":"ops"`)
}

func TestACommandStopsWhenItsTokenIsRevoked(t *testing.T) {
	o := up(t)
	o.ConnectAs(&wire.Claims{Name: "a"}, func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	record, received := testbed.Collect()
	o.ConnectAs(&wire.Claims{Name: "b"}, record)
	events := o.as(operatorOf("desk")).stream("POST command", `{"names": ["a", "b"], "concurrency": 1, "timeout": "2m", "progress": true}`)
	events.expect("progress", `"done":0`)
	o.call(200, "POST revoke", `{"name": "desk"}`)
	event, data := events.next()
	for event == "progress" {
		event, data = events.next()
	}
	o.expectContains(data, "revoked")
	o.call(200, "POST notify", `{"to": "b", "body": "the first"}`)
	o.ExpectBody(rig.Next(t, received), "the first")
}

func TestACommandToManyIsTalliedByCause(t *testing.T) {
	o := up(t)
	o.ConnectAs(&wire.Claims{Name: "o'good"}, testbed.Echo)
	o.ConnectAs(&wire.Claims{Name: "jammed"}, func(context.Context, *agent.Message) (*agent.Message, error) {
		return nil, errors.New("the bolt is stuck")
	})
	o.call(200, "POST register", `{"names": ["o'good", "jammed", "boxed"], "labels": {"site": "north"}}`)

	o.expectContains(o.call(200, "POST command", `{"where": "site = 'north'", "body": "open"}`),
		`"selected":3,"succeeded":1,"failed":2,"causes":{"handler":1,"nobody":1}`, "the bolt is stuck", `"body":"open"`)
	o.expectContains(o.call(200, "POST command", `{"names": ["o'good", "boxed", "typo", "typo"], "delivery": "send"}`),
		`"selected":3,"succeeded":2,"failed":1`, `"name":"typo","code":"nobody"`)
	o.expectContains(o.call(200, "POST command", `{"names": ["o'good", "boxed"], "delivery": "notify"}`), `"succeeded":1`, `"name":"boxed","code":"nobody"`)

	events := o.stream("POST command", `{"names": ["o'good"], "progress": true}`)
	events.expect("progress", `"done":0,"total":1`)
	events.expect("progress", `"done":1,"total":1`)
	events.expect("tally", `"succeeded":1`)
	events.expectEnd()
	for _, body := range []string{
		`{}`, `{"where": " "}`, `{"where": "TRUE", "names": ["a"]}`, `{"where": "= 1"}`, `{"where": "TRUE", "delivery": "post"}`,
		`{"where": "TRUE", "concurrency": 5000}`, `{"where": "TRUE", "to": "a"}`,
	} {
		o.call(400, "POST command", body)
	}
	o.call(413, "POST command", `{"names": [`+strings.Repeat(`"a",`, 10_000)+`"a"]}`)
}
