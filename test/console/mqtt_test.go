package console

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/browser"
	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

func TestAnMQTTClientWithAnAwkwardIDCanBeManaged(t *testing.T) {
	id := `<b>hall</b> "1"/é ` + strings.Repeat("门", 20)
	instance := name.ClientInstance("fleet", id)
	o := up(t, "--mqtt.listen", "0", "--mqtt.tls=false")
	client := mqttrig.New(t, o.Dial("mqtt"), mqttrig.V5).Connect(mqttrig.Resume(id, o.Token(testbed.Shared("fleet"))))
	for _, filter := range []string{"$mooring/inbox", "home/#", "$share/workers/jobs/+"} {
		client.Subscribe(filter, 1)
	}
	p := browser.Open(t)
	p.Go(o.link)

	p.Click("nav a[href='#/fleet']")
	p.Sees("td", instance)
	checkLayout(t, p, "mqtt-fleet")
	p.Click("td.name a")
	p.Sees("dd", id)
	p.Until(`!document.querySelector("main b")`)
	o.call(200, "POST send", string(rig.Must(json.Marshal(map[string]string{"to": instance, "body": "lights off"}))))
	client.Expect("lights off")
	checkLayout(t, p, "mqtt-terminal")
	p.Click(".heading .danger")
	p.Until(`(dialog => dialog.scrollWidth <= dialog.clientWidth)(document.querySelector("dialog"))`)
	checkLayout(t, p, "mqtt-disconnect")
	p.Click("dialog .primary")
	client.AwaitEnd()

	o.call(200, "POST send", `{"to": "topic:home/door", "body": "open"}`)
	o.call(200, "POST send", `{"to": "topic:jobs/1", "body": "sweep"}`)
	p.Click("nav a[href='#/queues']")
	p.Sees("td", "Session")
	p.Sees("td", "Shared subscription")
	checkLayout(t, p, "mqtt-queues")
	p.Go(o.local.Console + "/#/queue?name=" + url.QueryEscape(name.SessionQueue(instance)))
	p.Sees(".heading", "Session, subscribed to")
	p.Sees("summary", "open")
	checkLayout(t, p, "mqtt-session")
}
