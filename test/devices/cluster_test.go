package devices

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/mooring/mooring/internal/common/name"
	trackerfrontend "github.com/mooring/mooring/internal/frontend/tracker"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/kv"
	"github.com/mooring/mooring/pkg/server"
)

func TestDevicesUseAnyGatewayOfACluster(t *testing.T) {
	first := newSite(t, func(c *server.Settings) {
		c.Cluster, c.Devices[1].Allow = natsrig.New(t, 1).Settings(4), []string{"1*"}
	})
	rig.Eventually(t, "it warns that nothing keeps positions", func() bool { return first.logged("no durable subscription") == 1 })
	second := &site{T: t, ctx: first.ctx, settings: first.settings}
	second.settings.Data = t.TempDir()
	first.Close() // the Agent of the second is the office from here on
	second.start()
	office := second
	positions, outcome := office.positions(), office.follow(outcomes, agent.SubscribeOptions{})

	tracker := first.online("jt808", phone)
	tracker.write(tracker.terminal.Report(somewhere))
	tracker.read()
	if positions().To != name.Positions {
		t.Error("that is no position")
	}
	office.until("the other gateway's tracker", func() bool { // a device's login does not wait for the other gateways
		_, err := office.ask(van, "no such command", "")()
		return !errors.Is(err, agent.ErrNobody)
	})
	wait := office.ask(van, "locate", "")
	tracker.obey()
	if reply, err := wait(); err != nil || reply.From != van {
		t.Errorf("reply %+v, %v", reply, err)
	}

	moved := second.dial("jt808") // with the code that the first gateway gave it
	moved.terminal = tracker.terminal
	moved.write(tracker.greeting)
	moved.read()
	tracker.awaitClose()
	id := office.send(van, text("hello"))
	moved.obey()
	office.wantOutcome(outcome(), id, "answered")

	client, err := kv.Dial(first.ctx, first.server.Addresses().Devices[2].String())
	first.check(err)
	first.check(client.Add("door", []byte("shut"), 0))
	first.check(client.Close())
	if value, err := kv.Get(office.ctx, office.Agent, "door"); err != nil || !bytes.HasPrefix(value, []byte("shut")) {
		t.Errorf("door = %q (%v)", value, err)
	}

	first.greet("gt06", imei).awaitClose()
	second.greet("gt06", imei).awaitClose()
	reply, err := office.ask(trackerfrontend.ServiceName, "refused", "")()
	office.check(err)
	var refused []trackerfrontend.Refusal
	office.check(json.Unmarshal(reply.Body, &refused))
	if len(refused) != 1 || refused[0].Count != 2 {
		t.Errorf("refused: %+v", refused)
	}
}
