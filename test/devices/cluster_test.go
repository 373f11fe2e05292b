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
	first := start(t, func(c *server.Settings) {
		c.Cluster, c.Devices[1].Allow = natsrig.New(t, 1).Settings(4), []string{"1*"}
	})
	rig.Eventually(t, "it warns that nothing keeps positions", func() bool { return first.Logs.Count("no durable subscription") == 1 })
	first.Admin.Close() // The second gateway's Admin is the office from here on.
	second := first.AddGateway()
	office := second
	positions, outcome := followPositions(office), follow(office, outcomes, agent.SubscribeOptions{})

	tracker := logIn(first, "jt808", phone)
	tracker.write(tracker.terminal.Report(somewhere))
	tracker.read()
	if positions().To != name.Positions {
		t.Error("that is no position")
	}
	rig.Eventually(office, "the other gateway knows the tracker", func() bool { // a device's login does not wait for the other gateways
		_, err := ask(office, van, "no such command", "")()
		return !errors.Is(err, agent.ErrNobody)
	})
	wait := ask(office, van, "locate", "")
	tracker.obey()
	if reply, err := wait(); err != nil || reply.From != van {
		t.Errorf("reply %+v, %v", reply, err)
	}

	moved := dial(second, "jt808") // with the code that the first gateway gave it
	moved.terminal = tracker.terminal
	moved.write(tracker.greeting)
	moved.read()
	tracker.awaitClose()
	id := office.Send(office.Admin, van, text("hello"))
	moved.obey()
	wantOutcome(office, outcome(), id, "answered")

	client, err := kv.Dial(first.Ctx, first.Addr["kv"])
	first.Check(err)
	first.Check(client.Add("door", []byte("shut"), 0))
	first.Check(client.Close())
	if value, err := kv.Get(office.Ctx, office.Admin, "door"); err != nil || !bytes.HasPrefix(value, []byte("shut")) {
		t.Errorf("door = %q (%v)", value, err)
	}

	sayHello(first, "gt06", imei).awaitClose()
	sayHello(second, "gt06", imei).awaitClose()
	reply, err := ask(office, trackerfrontend.ServiceName, "refused", "")()
	office.Check(err)
	var refused []trackerfrontend.Refusal
	office.Check(json.Unmarshal(reply.Body, &refused))
	if len(refused) != 1 || refused[0].Count != 2 {
		t.Errorf("refused: %+v", refused)
	}
}
