package console

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/mooring/mooring/internal/testkit/browser"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestTheAPIRetainsGroupsAndRemoves(t *testing.T) {
	o := up(t)
	o.call(200, "POST send", `{"to": "topic:doors/7", "body": "open", "retain": true, "properties": {"p": null}}`)
	o.expectContains(o.call(200, "GET browse?queue=topic:doors/*", ""), `"body":"open"`, `"retained":true`, `{"p":null}`)
	o.expectContains(o.call(200, "POST purge", `{"queue": "topic:*"}`), `"count":1`)
	o.call(400, "POST send", `{"to": "queue:q", "retain": true}`)

	var sent struct{ ID string }
	rig.Check(t, json.Unmarshal([]byte(o.call(200, "POST send", `{"to": "queue:q", "group": "van", "delay": "1h"}`)), &sent))
	o.expectContains(o.call(200, "GET queues?name=queue:q", ""), `"delayed":1`, `"groups":1`)
	o.expectContains(o.call(200, "GET browse?queue=queue:q&delayed=true", ""), sent.ID, `"group":"van"`, `"due":"`)
	o.call(400, "GET browse?queue=queue:q&delayed=soon", "")
	removal := fmt.Sprintf(`{"queue": "queue:q", "id": %q}`, sent.ID)
	o.call(200, "POST remove", removal)
	o.call(404, "POST remove", removal)
}

func TestAnOperatorClearsValuesAndCallsOffAMessage(t *testing.T) {
	o := up(t)
	p := browser.Open(t)
	o.call(200, "POST send", `{"to": "topic:doors/<b>7</b>", "body": "open", "retain": true}`)
	o.call(200, "POST send", `{"to": "topic:gates/1", "body": "shut", "retain": true}`)
	o.call(200, "POST send", `{"to": "queue:commands", "body": "stop the engine", "group": "van-3", "delay": "1h"}`)

	p.Go(o.link)
	p.Click("nav a[href='#/queues']")
	p.Click("#retained")
	p.Sees("summary", "topic:doors/<b>7</b>")
	checkLayout(t, p, "retained")
	p.Type("[name=pattern]", "doors/*\r")
	p.Until(`document.querySelectorAll("details").length === 1`)
	p.Click(".heading .danger")
	p.Click("dialog .primary")
	p.Sees(".toasts", "Cleared 1 value")
	o.expectContains(o.call(200, "GET browse?queue=topic:*", ""), "shut")

	p.Click("nav a[href='#/queues']")
	p.Click("a[href$='commands']")
	p.Sees(".empty", "Nothing is waiting")
	p.Until(`(document.querySelector("select").focus(), true)`)
	p.Press("D") // for "Delayed messages"
	p.Click("summary")
	p.Sees("dd", "van-3")
	checkLayout(t, p, "delayed")
	p.Click("details .danger")
	p.Click("dialog .primary")
	p.Sees(".toasts", "Deleted 1 message")
	o.expectContains(o.call(200, "GET queues?name=queue:commands", ""), `"messages":0`)
}
