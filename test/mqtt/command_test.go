package mqtt

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/wire"
)

func TestTheCommandReachesAClientAndItsSession(t *testing.T) {
	t.Parallel()
	d := testbed.Start(t, plainMQTT)
	program := filepath.Join(rig.Build(t, "cmd/mooring"), "mooring")
	start := func(args ...string) (expectOutput func(part string)) {
		var output bytes.Buffer
		cmd := exec.CommandContext(t.Context(), program, append(args, "--server", d.Addr["balancer"], "--token", d.Token(&wire.Claims{Name: "operator", Admin: true, Shared: true}))...)
		cmd.Stdout = &output
		cmd.Stderr = &output
		rig.Check(t, cmd.Start())
		return func(part string) {
			t.Helper()
			if err := cmd.Wait(); err != nil || !strings.Contains(output.String(), part) {
				t.Fatalf("mooring %q ends with %v, and prints %q; want %q", args, err, &output, part)
			}
		}
	}
	login := mqttrig.Resume("hall", d.Token(testbed.Shared("sensors")))
	c := connect(t, d, mqttrig.V5, login)
	c.Subscribe(inboxFilter, 1)
	c.Subscribe("home/#", 1)

	start("who")("sensors/~hall")
	start("send", "sensors/~hall", "lights off")("")
	start("send", "topic:home/lamp", "on")("")
	for _, payload := range []string{"lights off", "on"} {
		if m := c.Expect(payload); m.QoS != 1 {
			t.Errorf("it was sent %v", m)
		}
	}
	start("notify", "sensors", "hello")("")
	c.Expect("hello")
	expectReply := start("request", "sensors/~hall", "temperature", "--timeout", rig.Timeout.String())
	c.PublishText(c.Expect("temperature").Properties.ResponseTopic, 0, "21 degrees")
	expectReply("21 degrees")

	c.Disconnect()
	start("send", "topic:home/door", "ajar")("")
	start("queues")("durable:sensors/~hall")
	start("browse", "durable:sensors/~hall")("ajar")
	start("queues", "delete", "durable:sensors/~hall")("")
	c = connect(t, d, mqttrig.V5, login)
	if c.Connack.SessionPresent {
		t.Error("the deleted session is present")
	}
	start("queues", "delete", "durable:sensors/~hall")("")
	if end := c.AwaitEnd(); end == nil || end.ReasonCode != 0x97 {
		t.Errorf("after the session has been deleted, the end is %v, want the code 0x97", end)
	}
	c = connect(t, d, mqttrig.V5, login)
	start("revoke", "sensors")("")
	if end := c.AwaitEnd(); end == nil || end.ReasonCode != 0x87 {
		t.Errorf("the end is %v, want the code 0x87", end)
	}
}
