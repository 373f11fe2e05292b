package console

import (
	"cmp"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/testkit/browser"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/wire"
)

// checkLayout checks that the page fits a narrow window, and takes its pictures if those are wanted.
func checkLayout(t *testing.T, p *browser.Page, name string) {
	t.Helper()
	p.Look(390, 844, "light")
	p.Until(`document.documentElement.scrollWidth <= 390`)
	if dir := os.Getenv("MOORING_SCREENSHOTS"); dir != "" {
		shoot := func(width, height int64, scheme, suffix string) {
			p.Look(width, height, scheme)
			p.Until(fmt.Sprintf(`document.documentElement.dataset.theme === %q && innerWidth === %d`, scheme, width))
			p.Shoot(filepath.Join(dir, name+suffix+".png"))
		}
		shoot(390, 844, "light", "-narrow")
		shoot(1360, 860, "dark", "-dark")
		shoot(1360, 860, "light", "")
	}
	p.Look(1360, 860, "light")
}

func TestAnOperatorsRound(t *testing.T) {
	const (
		who  = `<img src=x onerror="alert(1)">&amp;'#?/..`
		said = `<b>bold</b><script>alert(2)</script>`
	)
	var tiles atomic.Int64
	tileServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Referer() == "" && png.Encode(w, image.NewAlpha(image.Rect(0, 0, 1, 1))) == nil {
			tiles.Add(1)
		}
	}))
	defer tileServer.Close()
	o := up(t, "--demo", "--console.tiles", tileServer.URL+"/{z}/{x}/{y}.png")
	p := browser.Open(t)
	o.ConnectAs(&wire.Claims{Name: who}, testbed.Echo)
	o.call(200, "POST send", fmt.Sprintf(`{"to": "queue:demo/invoices", "type": %[1]q, "body": "%[1]s\u202eturned", "properties": {%[1]q: %[1]q, "euros": 9007199254740993}}`, said))
	staysText := func() { p.Until(`!document.querySelector("main :is(img, b, script)")`) }

	p.Go(o.local.Console)
	p.Paste("#token", o.Token(&wire.Claims{Name: "door"}))
	p.Press("\r")
	p.Sees(".notice", "not an admin's")
	checkLayout(t, p, "sign-in")
	p.Go(o.link)
	for _, tier := range []string{"Balancer", "Login server", "Gateway"} {
		p.Sees("td", tier)
	}
	p.Until(`location.hash === "#/overview" && parseFloat(document.querySelector(".plot.messages strong").textContent) > 0`)
	checkLayout(t, p, "overview")
	p.Until(`[...document.querySelectorAll("td.address")].every(cell => {
		const text = document.createRange();
		text.selectNodeContents(cell);
		return text.getClientRects().length === 1 && cell.closest("div").scrollWidth <= cell.closest("div").clientWidth;
	})`)

	p.Click("nav a[href='#/fleet']")
	p.Sees("td", "demo/camera-1")
	checkLayout(t, p, "fleet")
	p.Press("/")
	p.Until(`document.activeElement.type === "search"`)
	p.Type(":focus", "ONERROR")
	p.Sees(".pager", "1–1 of 1")
	staysText()
	p.Press(strings.Repeat("\t", 11) + "\r") // past the filters, the order, the pager and two checkboxes
	p.Sees("h1", who)
	p.Paste("[name=body]", said)
	p.Press("\t\r")
	p.Sees("output pre", said)
	p.Click(".heading .danger")
	p.Sees("dialog", who)
	staysText()
	p.Press("\t\r")
	p.Sees(".events", "an operator disconnected it")
	checkLayout(t, p, "terminal-markup")

	p.Click("nav a[href='#/queues']")
	p.Sees("td", "queue:demo/work-orders")
	checkLayout(t, p, "queues")
	p.Click("a[href$='invoices']")
	p.Type("[name=selector]", "euros > > 1000\r")
	p.Sees(".fault", "column 9")
	p.Until(`document.querySelector(".fault mark").previousSibling.data === "euros > " && document.activeElement.selectionStart === 8`)
	checkLayout(t, p, "selector-error")
	p.Press(kb.Delete + "\r")
	p.Until(`document.querySelectorAll("details").length === 1`)
	p.Click("summary")
	p.Sees("details pre", said+`\u{202e}turned`)
	p.Sees("dd", said+" = '"+said+"'")
	p.Sees("dd", "euros = 9007199254740993")
	staysText()
	checkLayout(t, p, "browse-markup")
	p.Click(".heading .danger")
	checkLayout(t, p, "purge")
	p.Press("\r") // the focus starts on Cancel
	p.Until(`!document.querySelector("dialog")`)
	o.expectContains(o.call(200, "GET browse?queue=queue:demo/invoices&selector=euros>1000", ""), "bold")
	p.Click(".heading .danger")
	p.Click("dialog .primary")
	p.Sees(".toasts", "Purged")
	p.Sees(".empty", "No message matches")

	p.Click("nav a[href='#/queues']")
	p.Click("a[href$='dead-letters']")
	p.Until(`document.querySelectorAll("details").length === 5`)
	checkLayout(t, p, "dead-letters")
	p.Click("#replay")
	p.Click("dialog .primary")
	p.Sees(".toasts", "Replayed 5 messages")
	p.Sees(".empty", "Nothing is waiting")

	p.Click("nav a[href='#/map']")
	p.Sees(".heading", "16 vehicles")
	rig.Eventually(t, "tiles are fetched, with no referrer", func() bool { return tiles.Load() > 0 })
	p.Click("button[value='jt808/013800000001']")
	p.Click("[aria-label='Show all vehicles']")
	checkLayout(t, p, "map")
	p.Click(".chosen a")
	p.Click(".command .primary")
	p.Sees("output pre", `"lat"`)
	p.Choose(".timeline select", "position")
	p.Sees(".events", "km/h")
	checkLayout(t, p, "tracker")

	p.Go(o.local.Console + "/#/terminal?name=" + url.QueryEscape("demo/camera-1"))
	p.Sees("h1", "demo/camera-1")
	p.Type("[name=body]", "hello\t\r")
	p.Sees("output pre", "you said")
	checkLayout(t, p, "terminal")
	p.Go(o.local.Console + "/#/terminal?name=nobody")
	p.Sees(".notice", "has never connected")

	p.Click("[aria-label='Sign out']")
	p.Sees("h1", "Sign in")
	p.Go(o.link)
	p.Sees(".notice", "has been used")
	p.Paste("#token", " "+o.token)
	p.Press("\r")
	p.Sees(".account", "ops")
	p.Sees("td", "Gateway")
	o.Up.Stop(os.Kill)
	p.Sees(".notice", "does not answer")
	checkLayout(t, p, "unreachable")
}

func TestTwentyThousandTerminals(t *testing.T) {
	rig.Long(t)
	o := up(t)
	p := browser.Open(t)
	p.Go(o.link)
	p.Sees(".empty", "Nobody is online")
	p.Click("nav a[href='#/fleet']")
	p.Sees(".empty", "No terminal has connected")
	checkLayout(t, p, "fleet-empty")

	login := o.ConnectAs(&wire.Claims{Name: "mooring/login", Server: true, Shared: true}, nil)
	for first := 0; first < 20_000; first += 1000 {
		var sessions []*wire.SessionState
		for i := first; i < first+1000; i++ {
			sessions = append(sessions, &wire.SessionState{
				Name: fmt.Sprintf("site-%03d/door-%02d", i/100, i%100), Id: uint64(i), Since: time.Now().UnixMilli(), RttMicros: uint32(9000 + i*7919%80000),
				Public: fmt.Sprintf("203.0.113.%d:%d", i%250, 20000+i), Kind: cmp.Or(nat.Kind(i%11%8), nat.PortRestricted).String(),
			})
		}
		rig.Check(t, o.report(login, sessions))
	}
	p.Sees(".pager", "1–50 of 20,000")
	p.Click(".pager button:last-child")
	p.Sees(".pager", "51–100 of 20,000")
	p.Sees("tbody tr:first-child", "site-000/door-50")
	p.Click(".pager button")
	p.Sees(".pager", "1–50 of")
	checkLayout(t, p, "fleet-20000")

	p.Click("thead input")
	p.Sees(".selection", "50 selected")
	p.Click("[name=all]")
	p.Sees(".toasts", "At most 10,000")
	p.Type("[type=search]", "site-00")
	p.Sees(".pager", "1–50 of 1,000")
	p.Click("thead input")
	p.Click("[name=all]")
	p.Sees(".selection", "1,000 selected")
	checkLayout(t, p, "fleet-selected")
	p.Click("[name=command]")
	p.Click("dialog .primary")
	p.Sees(".tally", "1,000 failed")
	checkLayout(t, p, "tally-1000")
	p.Click("dialog [type=button]")

	p.Type("[type=search]", "199/DOOR-9")
	p.Sees(".pager", "1–10 of 10")
	if names := strings.Fields(p.Text("td.name")); len(names) != 10 || names[9] != "site-199/door-99" {
		t.Errorf("found %q", names)
	}
	t.Log("milliseconds a call:", browser.Eval[[]int](p, `performance.getEntriesByType("resource").filter(e => e.name.includes("api/fleet")).map(e => Math.round(e.duration))`))
}
