package devices

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device/devicetest"
	"github.com/mooring/mooring/pkg/kv"
	"github.com/mooring/mooring/pkg/server"
)

func TestPositionsHaveTypedPropertiesThatSelectorsSee(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.Devices[1].Zone = "-03:00" })
	kept := follow(d, name.Positions, agent.SubscribeOptions{Durable: "fast", Selector: "speed > 80 AND valid AND JMSType = 'position'"})
	live := follow(d, name.Positions, agent.SubscribeOptions{Selector: "terminal LIKE 'gt06/%' AND speed > 80"})
	tracker, slow := logIn(d, "gt06", imei), somewhere
	slow.Speed = 80
	began := time.Now().UnixMilli()
	tracker.write(append(tracker.terminal.Report(slow), tracker.terminal.Report(somewhere)...))
	for _, m := range []*agent.Message{kept(), live()} {
		received, _ := m.Properties["received"].(int64)
		want := map[string]any{
			"terminal": "gt06/" + imei, "protocol": "gt06", "lat": -35.0, "lon": 4.5, "speed": 90.0, "course": int64(270),
			"valid": true, "alarm": int64(0), "time": somewhere.Time.Add(3 * time.Hour).UnixMilli(), "received": max(received, began),
		}
		var body struct{ Speed float64 }
		d.Check(json.Unmarshal(m.Body, &body))
		if !maps.Equal(m.Properties, want) || body.Speed != 90 || m.Kind != agent.TextBody {
			t.Errorf("got %v and %s, want %v", m.Properties, m.Body, want)
		}
	}
}

func TestPositionIsAnsweredOnlyOnceStoredAndKeepsItsID(t *testing.T) {
	const archive = "durable:office:all"
	d := start(t, func(c *server.Settings) {
		c.Queues.Declare = []queue.Declared{{Name: archive, Topic: name.Positions, MaxMessages: 1}}
	})
	tracker := logIn(d, "jt808", phone)
	first := tracker.terminal.Report(somewhere)
	tracker.write(first)
	tracker.read()
	tracker.write(append(tracker.terminal.Report(somewhere), devicetest.Hex("7e 0002 0000 013900000001 0007 3c 7e")...))
	if f, raw := tracker.read(); !bytes.Equal(f.Body, devicetest.Hex("0007 0002 00")) {
		t.Fatalf("with the subscription full, the answer is %x; want the heartbeat's alone", raw)
	}
	d.AwaitMetric(`mooring_devices_positions_total{outcome="refused",protocol="jt808"}`, 1)

	d.Restart()
	next := followPositions(d)
	before := next()
	d.Check(before.Ack(d.Ctx))
	rig.Eventually(d, "the subscription is empty", func() bool { return len(d.Browse(d.Admin, archive, "")) == 0 })
	again := dial(d, "jt808")
	again.write(append(tracker.greeting, first...)) // with the code from before the restart
	if after := next(); after.ID != before.ID {
		t.Errorf("a retransmission has the id %s, want %s", after.ID, before.ID)
	}
	if n := d.Logs.Count("no durable subscription"); n != 0 {
		t.Errorf("warned %d times, though one is declared", n)
	}
}

func TestWarnsWhileNothingWouldKeepPositions(t *testing.T) {
	d := start(t, nil)
	followPositions(d)
	d.Restart()
	followPositions(d)
	if d.Logs.Count("no durable subscription") != 1 { // by now the queues have answered
		t.Error("want a warning at the first start, and none once there is a subscription")
	}
}

func TestKeyValue(t *testing.T) {
	d := start(t, nil)
	client, err := kv.Dial(d.Ctx, d.Addr["kv"])
	d.Check(err)
	astray := dial(d, "kv") // a second client from the same address
	astray.write([]byte{9})
	astray.awaitClose()
	d.Check(errors.Join(client.Add("door", []byte("shut"), time.Hour), client.Set("door", []byte("open")), client.Add("door", nil, 0),
		client.Set("unknown", []byte("x")), client.Add("gone", nil, 0), client.Delete("gone")))
	if client.Add("seventeen-bytes-x", nil, 0) == nil || client.Set("door", make([]byte, 257)) == nil {
		t.Error("a key or a value that is too long must be refused")
	}
	d.Check(client.Close())

	value, err := kv.Get(d.Ctx, d.Admin, "door")
	d.Check(err)
	if len(value) != kv.ValueSize || string(bytes.TrimRight(value, "\x00")) != "open" {
		t.Errorf("door = %q", value)
	}
	for _, absent := range []string{"unknown", "gone"} {
		if _, err := kv.Get(d.Ctx, d.Admin, absent); !errors.Is(err, agent.ErrNobody) {
			t.Errorf("Get(%s) = %v", absent, err)
		}
	}
	d.AwaitMetric(`mooring_devices_faults_total{kind="malformed",protocol="kv"}`, 1)
}

func TestPositionsAreGroupedByTerminalOnlyForASubscriptionThatAsks(t *testing.T) {
	d := start(t, nil)
	subscribe := func(durable string, ordered bool) *agent.Subscription {
		return d.Subscribe(d.Admin, name.Positions, agent.SubscribeOptions{Durable: durable, Ordered: ordered, Ack: agent.ClientAck, Prefetch: 1})
	}
	plain, ordered := subscribe("plain", false), subscribe("ordered", true)
	tracker := logIn(d, "gt06", imei)
	for speed := range 2 {
		position := somewhere
		position.Speed = float64(speed)
		tracker.write(tracker.terminal.Report(position))
	}
	d.Receive(plain).RejectAfter(time.Hour)
	if next := d.Receive(plain); next.Properties["speed"] != 1.0 {
		t.Errorf("without ordering, a rejection is followed by %+v", next)
	}
	d.Receive(ordered).RejectAfter(50 * time.Millisecond)
	if next := d.Receive(ordered); next.Properties["speed"] != 0.0 || next.Group != "gt06/"+imei {
		t.Errorf("with ordering, a rejection is followed by %+v", next)
	}
	if ungrouped, grouped := d.Queue(d.Admin, "durable:office:plain"), d.Queue(d.Admin, "durable:office:ordered"); ungrouped.Groups != 0 || grouped.Groups != 1 {
		t.Errorf("the subscriptions are %v and %v", ungrouped, grouped)
	}
}
