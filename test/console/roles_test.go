package console

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func viewerOf(tokenName string, scope ...string) *wire.Claims {
	return &wire.Claims{Name: tokenName, Role: wire.Role_ROLE_VIEWER, Scope: scope}
}

func operatorOf(tokenName string, scope ...string) *wire.Claims {
	return &wire.Claims{Name: tokenName, Role: wire.Role_ROLE_OPERATOR, Scope: scope}
}

// namesSender is a handler that replies with the name of the request's sender.
func namesSender(_ context.Context, m *agent.Message) (*agent.Message, error) {
	return agent.Text("opened for " + m.From), nil
}

// publisher returns an Agent that may publish positions, as a tracker's listener does.
func (o *operator) publisher() *agent.Agent {
	return o.ConnectAs(&wire.Claims{Name: "mooring/test", Server: true, Shared: true}, nil)
}

func positionOf(terminal, padding string) *agent.Message {
	m := agent.Text(fmt.Sprintf(`{"terminal": %q, "lat": 1, "lon": 2, "valid": true, "padding": %q}`, terminal, padding))
	m.Properties = map[string]any{"terminal": terminal}
	return m
}

func TestEachRoleMayDoItsOwnPart(t *testing.T) {
	o := up(t)
	o.ConnectAs(&wire.Claims{Name: "door"}, testbed.Echo)
	o.call(200, "POST register", `{"name": "old"}`)
	o.call(200, "POST send", `{"to": "queue:q"}`)
	const viewer, operator, admin = 0, 1, 2
	callers := []*wire.Claims{viewer: viewerOf("support"), operator: operatorOf("desk"), admin: testbed.Admin("ops")}
	for _, c := range []struct {
		least       int
		route, body string
	}{
		{viewer, "GET overview", ""}, {viewer, "GET positions", ""}, {viewer, "GET fleet", ""}, {viewer, "GET export", ""},
		{viewer, "GET terminal?name=door", ""}, {viewer, "GET retained?name=door", ""}, {viewer, "GET history?name=door", ""},
		{viewer, "GET audit", ""}, {viewer, "GET queues", ""}, {viewer, "GET browse?queue=queue:q", ""},
		{operator, "POST request", `{"to": "door"}`},
		{operator, "POST send", `{"to": "door"}`},
		{operator, "POST notify", `{"to": "door"}`},
		{operator, "POST command", `{"where": "online"}`},
		{operator, "POST register", `{"name": "door", "labels": {"site": "north"}}`},
		{operator, "POST import", "name,site\nwindow,south\n"},
		{admin, "POST purge", `{"queue": "queue:q"}`},
		{admin, "POST replay", ""},
		{admin, "POST token", `{"name": "new"}`},
		{admin, "POST password", `{"name": "lamp"}`},
		{admin, "POST certificate", `{"name": "meter"}`},
		{admin, "POST revoke", `{"name": "old"}`},
		{admin, "POST unregister", `{"name": "old"}`},
		{operator, "POST disconnect", `{"name": "door"}`},
	} {
		for _, refused := range callers[:c.least] {
			o.as(refused).call(403, c.route, c.body)
		}
		o.as(callers[c.least]).call(200, c.route, c.body)
	}
}

// All of the console's Agents have one token name, which must not make one caller's messages another's.
func TestAnOperatorTakesBackOnlyItsOwnMessages(t *testing.T) {
	o := up(t)
	sender := o.as(operatorOf("desk"))
	removal := fmt.Sprintf(`{"queue": "queue:q", "id": %q}`, o.field(sender.call(200, "POST send", `{"to": "queue:q"}`), "id"))
	o.as(operatorOf("other-desk")).call(404, "POST remove", removal)
	o.as(viewerOf("support")).call(403, "POST remove", removal)
	sender.call(200, "POST remove", removal)
}

func TestASessionKeepsItsRoleAndScope(t *testing.T) {
	o := up(t)
	signedIn := o.as(viewerOf("acme-viewer", "acme/*"))
	session := signedIn.call(200, "POST session", "")
	o.expectContains(session, `"name":"acme-viewer"`, `"role":"viewer"`, `"scope":["acme/*"]`)
	signedIn.token = o.field(session, "token")
	if claims := rig.Must(token.Parse(signedIn.token)).Claims; claims.Admin {
		t.Errorf("the session's token says %v", claims)
	}
	signedIn.call(403, "POST register", `{"name": "acme/door"}`)
	signedIn.call(403, "GET browse?queue=queue:billing", "")
}

func TestACommandReachesTheTerminalWithTheOperatorsName(t *testing.T) {
	o := up(t)
	o.ConnectAs(&wire.Claims{Name: "acme/door"}, namesSender)
	desk := o.as(operatorOf("acme-desk", "acme/*"))
	o.expectContains(desk.call(200, "POST request", `{"to": "acme/door", "type": "unlock"}`), `"opened for acme-desk"`)
	o.expectContains(o.call(200, "POST command", `{"names": ["acme/door"], "type": "lock"}`), `"opened for ops"`)
	o.awaitResponse("GET audit?name=acme/door", `"commanded"[^}]*unlock[^}]*"actor":"acme-desk"`)
}

func TestAScopeHidesTheRestOfTheFleet(t *testing.T) {
	o := up(t)
	acme := o.as(operatorOf("acme-desk", "acme/*"))
	events := acme.stream("GET events?topics=presence,positions", "")
	events.expect("ready", "")
	o.call(200, "GET positions", "")
	acme.call(200, "GET positions", "")
	publisher := o.publisher()
	for _, customer := range []string{"zenith", "acme"} {
		o.ConnectAs(&wire.Claims{Name: customer + "/door"}, testbed.Echo)
		o.call(200, "POST register", fmt.Sprintf(`{"name": "%s/door", "labels": {%[1]q: "yes"}}`, customer))
		o.call(200, "POST send", fmt.Sprintf(`{"to": "queue:%s/jobs"}`, customer))
		o.call(200, "POST send", fmt.Sprintf(`{"to": "topic:%s/door/state", "body": "shut", "retain": true}`, customer))
	}
	events.expect("presence", "acme/door")
	o.Check(publisher.Notify(o.Context(), name.Positions, positionOf("zenith/van", "")))
	o.Check(publisher.Notify(o.Context(), name.Positions, positionOf("acme/van", "")))
	events.expect("positions", "acme/van")
	o.awaitResponse("GET positions", "acme/van.*zenith/van")
	acme.awaitResponse("GET positions", "acme/van")

	o.expectContains(acme.call(200, "GET overview", ""), `"known":1,`, `"online":1,`, `"registered":1,`, `"servers":[]`, `"samples":[]`)
	o.expectContains(acme.call(200, "GET fleet", ""), `"matching":1,`)
	for _, answer := range []string{
		acme.call(200, "GET fleet?where=TRUE", ""), acme.call(200, "GET export", ""), acme.call(200, "GET positions", ""),
		acme.call(200, "GET queues", ""), acme.call(200, "GET browse?queue=topic:*", ""), acme.call(200, "POST command", `{"where": "TRUE"}`),
	} {
		if strings.Contains(answer, "zenith") || !strings.Contains(answer, "acme/") {
			t.Errorf("acme is told %s", answer)
		}
	}

	// A terminal that exists and one that does not get the same answer.
	for _, c := range [][2]string{
		{"GET terminal?name=NAME"}, {"GET history?name=NAME"}, {"GET audit?name=NAME"}, {"GET retained?name=NAME"}, {"GET browse?queue=NAME"},
		{"POST request", `{"to": "NAME"}`}, {"POST send", `{"to": "NAME"}`}, {"POST disconnect", `{"name": "NAME"}`},
		{"POST register", `{"name": "NAME"}`}, {"POST import", "name\nNAME\n"}, {"POST command", `{"names": ["NAME"]}`},
	} {
		answerFor := func(terminal string) string {
			response := acme.open(strings.ReplaceAll(c[0], "NAME", terminal), strings.ReplaceAll(c[1], "NAME", terminal))
			defer response.Body.Close()
			return strings.ReplaceAll(readAll(t, response), terminal, "NAME")
		}
		if existing, absent := answerFor("zenith/door"), answerFor("zenith/none"); existing != absent || !strings.Contains(existing, `"error"`) {
			t.Errorf("%s: %s, and for an unknown name: %s", c[0], existing, absent)
		}
	}
	acme.call(403, "GET audit", "")
}

func TestOneCallerCannotUseUpTheAPI(t *testing.T) {
	o := up(t)
	const calls, streams = 16, 8
	arrived, proceed := make(chan struct{}, calls), make(chan struct{})
	slow := o.ConnectAs(&wire.Claims{Name: "service"}, nil)
	o.Subscribe(slow, "queue:slow", agent.SubscribeOptions{Concurrency: calls, Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		arrived <- struct{}{}
		<-proceed
		return m, nil
	}})
	busy, other := o.as(operatorOf("busy")), o.as(operatorOf("other"))
	var callers sync.WaitGroup
	defer callers.Wait()
	defer close(proceed)
	for range calls {
		callers.Go(func() { busy.call(200, "POST request", `{"to": "queue:slow", "timeout": "1m"}`) })
		rig.Next(t, arrived)
	}
	for range streams {
		busy.stream("GET events", "").expect("ready", "")
	}
	o.expectContains(busy.call(429, "GET fleet", ""), "limit for one name")
	busy.call(429, "GET events", "")
	other.call(200, "GET fleet", "")
	other.stream("GET events", "").expect("ready", "")
}
