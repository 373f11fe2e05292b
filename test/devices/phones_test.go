package devices

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

// postTo sends a body to a protocol's listener, and returns the response's status and body.
func postTo(d *testbed.Deployment, protocol, body string) (int, string) {
	d.Helper()
	request, err := http.NewRequestWithContext(d.Ctx, http.MethodPost, "http://"+d.Addr[protocol], strings.NewReader(body))
	d.Check(err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	d.Check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	d.Check(err)
	return response.StatusCode, string(text)
}

func TestPhoneGetsItsCommandOnlyWithAStoredPosition(t *testing.T) {
	const report = "id=phone-7&lat=-35&lon=-58.5"
	d := start(t, func(c *server.Settings) {
		c.Devices[0].Protocol = "osmand"
		c.Queues.Declare = []queue.Declared{{Name: "durable:office:all", Topic: name.Positions, MaxMessages: 1}}
	})
	if status, body := postTo(d, "osmand", report); status != http.StatusOK || body != "" {
		t.Fatalf("the first response is %d %q", status, body)
	}
	wait := ask(d, "osmand/phone-7", "command", "beep")
	for range 3 {
		if status, body := postTo(d, "osmand", report); status != http.StatusServiceUnavailable || body == "beep" {
			t.Fatalf("with the subscription full, the response is %d %q", status, body)
		}
	}
	next := followPositions(d)
	d.Check(next().Ack(d.Ctx))
	rig.Eventually(d, "the response has the command", func() bool {
		status, body := postTo(d, "osmand", report)
		if status == http.StatusOK && body == "" {
			d.Check(next().Ack(d.Ctx))
		}
		return body == "beep"
	})
	if reply, err := wait(); err != nil || string(reply.Body) != "sent" {
		t.Errorf("the command ended with %v, %v", reply, err)
	}
}

func TestAlarmThatTraccarForwardsIsAnEvent(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.Devices[0].Protocol = "traccar" })
	next := follow(d, name.Events, agent.SubscribeOptions{Durable: "all"})
	const body = `{"position":{"latitude":-35,"longitude":-58.5,"attributes":{"alarm":"powerCut"}},"device":{"uniqueId":"van-7"}}`
	if status, text := postTo(d, "traccar", body); status != http.StatusOK {
		t.Fatalf("the response is %d %q", status, text)
	}
	if event := next().Properties; event["terminal"] != "traccar/van-7" || event["event"] != "power-cut" {
		t.Errorf("the event is %v", event)
	}
}
