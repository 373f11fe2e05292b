package console

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/browser"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const twoCustomers = `name,site,floor,model,note
acme/door-1,north,1,IC-200,
acme/door-2,north,2,IC-200,
acme/door-3,north,10,IC-310,<b>lobby</b>
acme/door-4,south,1,IC-310,
acme/door-5,south,2,IC-310,
acme/gate-1,depot,,GX-9,
zenith/door-1,harbour,1,IC-200,
zenith/door-2,harbour,2,IC-200,
`

// A visit is a browser that has signed in to the console of two customers' fleet.
type visit struct {
	*browser.Page
	o    *operator
	t    *testing.T
	role string
	door *agent.Agent // acme/door-1
}

func signInAs(t *testing.T, role string, claims *wire.Claims) visit {
	o := up(t)
	v := visit{Page: browser.Open(t), o: o, t: t, role: role}
	o.call(200, "POST import", twoCustomers)
	v.door = o.ConnectAs(&wire.Claims{Name: "acme/door-1"}, namesSender)
	for _, terminal := range []string{"acme/door-2", "acme/gate-1", "zenith/door-1"} {
		o.ConnectAs(&wire.Claims{Name: terminal}, namesSender)
	}
	o.ConnectAs(&wire.Claims{Name: "acme/door-3"}, func(context.Context, *agent.Message) (*agent.Message, error) {
		return nil, errors.New("the bolt is stuck")
	})
	o.ConnectAs(&wire.Claims{Name: "acme/door-4"}, nil).Close()
	o.Send(v.door, "topic:acme/door-1/state", &agent.Message{Body: []byte(`{"bolt": "locked"}`), Retain: true})
	o.as(operatorOf("night-desk")).call(200, "POST request", `{"to": "acme/door-1", "type": "unlock"}`)
	o.call(200, "POST send", `{"to": "topic:acme/door-1/desired", "body": "{\"volume\": 5}", "retain": true}`)
	o.call(200, "POST send", `{"to": "queue:acme/reports", "body": "report"}`)

	v.Look(1360, 860, "light")
	v.Go(o.local.Console)
	v.Paste("#token", o.Token(claims))
	v.Press("\r")
	v.Sees(".account", claims.Name)
	v.Sees(".figure", "Terminals online")
	return v
}

func (v visit) checkLayout(page string) {
	v.t.Helper()
	checkLayout(v.t, v.Page, v.role+"-"+page)
}

func (v visit) expectRows(names string) {
	v.t.Helper()
	v.Until(fmt.Sprintf(`[...document.querySelectorAll("td.name")].map(cell => cell.textContent).join(" ") === %q`, names))
}

func (v visit) expectSections(titles string) {
	v.t.Helper()
	v.Until(`localStorage.getItem("offer-map") !== null`)
	if shown := strings.Join(strings.Fields(v.Text("nav a")), " "); shown != titles {
		v.t.Errorf("the sections are %q, want %q", shown, titles)
	}
}

func (v visit) openFleet() {
	v.t.Helper()
	v.Click("nav a[href='#/fleet']")
	v.Sees("td .label", "north")
}

// openDoor opens the page of acme/door-1, and waits for what every role sees there.
func (v visit) openDoor() {
	v.t.Helper()
	v.Go(v.o.local.Console + "/#/terminal?name=" + url.QueryEscape("acme/door-1"))
	v.Sees(".label-list", "IC-200")
	v.Sees(".events", "Commanded by night-desk")
	v.Sees(".events", "Connected to a gateway")
	v.Sees("summary", "topic:acme/door-1/state")
	v.Sees(".desired", "Set by ops")
}

func TestAViewerFindsAndReads(t *testing.T) {
	v := signInAs(t, "viewer", viewerOf("support"))
	v.expectSections("Overview Fleet Queues Audit")
	v.Sees("td", "Gateway")
	v.checkLayout("overview")
	v.openFleet()
	v.Sees(".why", "never connected")
	v.Sees(".why", v.o.field(v.o.call(200, "GET terminal?name=acme/door-4", ""), "left"))
	v.Sees(".label", "<b>lobby</b>")
	v.Lacks("[type=checkbox], #add, #import, main b")
	v.checkLayout("fleet")

	v.Type("[name=selector]", "site = = 'north'\r")
	v.Sees(".fault", "column 8")
	v.checkLayout("fleet-selector-error")
	v.Type("[name=selector]", "site = 'north'\r")
	v.expectRows("acme/door-1 acme/door-2 acme/door-3")
	v.Choose("[aria-label='Sort by']", "model")
	v.Click("[aria-label=Descending]")
	v.Sees("tbody tr:first-child", "acme/door-3")
	if file := v.Download("[name=export]", "mooring-export.csv"); strings.Count(file, "north") != 3 || strings.Contains(file, "south") {
		t.Errorf("exported %s", file)
	}
	v.Click("a[title='model = IC-310']")
	v.expectRows("acme/door-3 acme/door-4 acme/door-5")

	v.openDoor()
	v.Sees(".desired pre", `"volume": 5`)
	v.Lacks("main form, .heading button, .label-list button")
	v.checkLayout("terminal")
	v.Click("nav a[href='#/audit']")
	v.Sees("td", "night-desk")
	v.checkLayout("audit")
	v.Go(v.o.local.Console + "/#/queue?name=queue:acme/reports")
	v.Click("summary")
	v.Lacks(".danger, #replay")
	v.Go(v.o.local.Console + "/#/tokens")
	v.Sees("h1", "Overview")
}

func TestAnOperatorCommandsAndLabelsWithinAScope(t *testing.T) {
	v := signInAs(t, "operator", operatorOf("acme-desk", "acme/*"))
	v.expectSections("Overview Fleet Queues")
	v.Sees(".figure", "of 6 known")
	v.Sees("td", "acme/door-4")
	v.Lacks(".plot")
	v.checkLayout("overview")
	v.openFleet()
	v.expectRows("acme/door-1 acme/door-2 acme/door-3 acme/door-4 acme/door-5 acme/gate-1")
	v.Click("[value='acme/door-1']")
	v.Click("[value='acme/door-4']")
	v.Sees(".selection", "2 selected")
	v.Lacks(".selection .danger")
	v.checkLayout("fleet")
	v.Click("[name=label]")
	v.Type("dialog [name=key]", "ring\tbeta")
	v.checkLayout("label")
	v.Press("\r")
	v.Sees(".toasts", "Labelled 2 terminals")
	v.o.expectFleet("where=ring='beta'", "acme/door-1", "acme/door-4")

	v.Click("[name=all]")
	v.Sees(".selection", "6 selected")
	v.Click("[name=command]")
	v.Type("dialog [name=type]", "unlock")
	v.checkLayout("command")
	v.Press("\r")
	v.Sees(".tally", "3 of 6 terminals succeeded, and 3 failed")
	v.Click(".tally details:nth-of-type(2) summary")
	v.Sees(".tally li", "the bolt is stuck")
	v.Click(".tally details:last-child summary")
	v.Sees(".tally li", "opened for acme-desk")
	v.checkLayout("tally")
	v.Click("dialog [type=button]")
	v.Click("#add")
	v.Type("dialog [name=name]", "zenith/door-9\r")
	v.Sees("dialog .notice", "outside the scope")
	v.checkLayout("add")
	v.Type("dialog [name=name]", "acme/door-9\r")
	v.Sees("td", "acme/door-9")

	v.openDoor()
	v.Sees(".events", "Commanded by acme-desk")
	v.Lacks("[name=revoke], .heading [name=remove]")
	v.Click("[aria-label='Edit the label site']")
	v.Press("west\r")
	v.Sees(".label-list", "west")
	v.Click("[aria-label='Remove the label ring']")
	v.o.awaitResponse("GET terminal?name=acme/door-1", `"labels":{"floor":"1","model":"IC-200","site":"west"}`)

	settings := v.o.Subscribe(v.door, "topic:acme/door-1/desired", agent.SubscribeOptions{})
	v.Paste("[name=desired]", `{"volume": 7`)
	v.Click(".desired .primary")
	v.Sees(".desired .notice", "not valid JSON")
	v.Paste("[name=desired]", `{"volume": 7}`)
	v.Click(".desired .primary")
	v.o.Expect(settings, `{"volume": 7}`)
	v.Sees(".desired", "Set by acme-desk")
	v.checkLayout("terminal")
	v.Paste("[name=desired]", `{"volume": 8}`)
	v.o.call(200, "POST send", `{"to": "topic:acme/door-1/desired", "body": "{}", "retain": true}`)
	v.Sees(".desired .notice", "changed since you began")
	v.Until(`document.querySelector("[name=desired]").value.includes("8")`)
	v.Click(".desired .danger")
	v.Click("dialog .primary")
	v.o.Expect(settings, "{}", "")
}

func TestAnOperatorStopsACommandPartWay(t *testing.T) {
	v := signInAs(t, "operator", operatorOf("desk"))
	v.o.ConnectAs(&wire.Claims{Name: "acme/door-5"}, func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	v.openFleet()
	v.Click("[value='acme/door-5']")
	v.Click("[name=command]")
	v.Click("dialog .primary")
	v.Sees("dialog output", "0 of 1")
	v.checkLayout("progress")
	v.Click("dialog [type=button]")
	v.Sees(".toasts", "Stopped. It had finished with 0 of 1 terminals")
}

func TestAnAdminIssuesRevokesAndRemoves(t *testing.T) {
	v := signInAs(t, "admin", &wire.Claims{Name: "root", Admin: true})
	v.expectSections("Overview Fleet Queues Audit Tokens")
	v.checkLayout("overview")
	v.openFleet()
	v.Click("#import")
	v.Upload("[type=file]", "name,site\nzenith/door-3,pier\nqueue:x,pier\n")
	v.Click("dialog .primary")
	v.Sees("dialog .notice", "Line 3")
	v.checkLayout("import")
	v.Upload("[type=file]", "name,site\nzenith/door-3,pier\n")
	v.Click("dialog .primary")
	v.Sees("td", "zenith/door-3")

	v.Type("[type=search]", "zenith")
	v.expectRows("zenith/door-1 zenith/door-2 zenith/door-3")
	v.Click("thead input")
	v.checkLayout("fleet")
	v.Click("[name=revoke]")
	v.Click("dialog .primary")
	v.Sees(".tally", "3 of 3 terminals succeeded")
	v.Click("dialog [type=button]")
	v.o.awaitResponse("GET terminal?name=zenith/door-1", `"online":false`)
	v.Click("[name=remove]")
	v.checkLayout("remove")
	v.Click("dialog .primary")
	v.Sees(".tally", "3 of 3 terminals succeeded")
	v.Click("dialog [type=button]")
	v.Sees(".empty", "No terminal matches")

	v.openDoor()
	v.checkLayout("terminal")
	v.Click("[name=revoke]")
	v.Click("dialog .primary")
	rig.Next(t, v.door.Done())
	v.Sees(".events", "Revoked by root")
	v.Click(".heading [name=remove]")
	v.Click("dialog .primary")
	v.Sees("h1", "Fleet")
	v.Sees(".toasts", "Removed acme/door-1")
	v.o.call(404, "GET terminal?name=acme/door-1", "")

	v.Click("nav a[href='#/tokens']")
	v.Choose("[aria-label=Kind]", "enrolment")
	v.checkLayout("tokens")
	v.Choose("[aria-label=Kind]", "viewer")
	v.Type("#issue [name=name]", "acme-viewer")
	v.Type("[name=scope]", "acme/*\r")
	v.Sees(".secret", "mooring1.")
	v.checkLayout("token-issued")
	issued := *v.o
	issued.token = v.Text(".secret")
	v.o.expectContains(issued.call(200, "POST session", ""), `"role":"viewer","scope":["acme/*"]`)
	v.Type("#revoke input", "acme-viewer\r")
	v.Click("dialog .primary")
	v.Sees(".toasts", "Revoked acme-viewer")
	issued.call(401, "GET fleet", "")

	v.Click("nav a[href='#/audit']")
	v.Sees("td", "Removed")
	v.Sees("td", "acme-viewer")
	v.checkLayout("audit")
	v.Type("[name=name]", "acme-viewer\r")
	v.expectRows("acme-viewer acme-viewer")
}
