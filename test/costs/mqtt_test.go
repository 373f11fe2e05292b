//go:build !race

package costs

import (
	"bytes"
	"io"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/server"
)

// The clients write and read bytes that are encoded beforehand, so that all the allocations are the gateway's.
func TestMQTTMessagesWithQoS0AllocateForARunAndNotForEach(t *testing.T) {
	const burst = 2000
	d := testbed.Start(t, func(s *server.Settings) {
		s.MQTT.Listen = "0"
		s.MQTT.TLS = false
	})
	for _, version := range []byte{mqttrig.V311, mqttrig.V5} {
		connect := func(id string) *mqttrig.Client {
			return mqttrig.New(t, d.Dial("mqtt"), version).Connect(mqttrig.Login(id, d.Token(testbed.Shared("fleet"))))
		}
		sender, named, wildcard := connect("sender"), connect("named"), connect("wildcard")
		named.Subscribe("news/today", 0)
		wildcard.Subscribe("news/+", 1)
		var one bytes.Buffer
		rig.Check(t, mqttrig.Encode(&one, &packets.Publish{Topic: "news/today", Payload: make([]byte, 128)}, version))
		sent := bytes.Repeat(one.Bytes(), burst)
		received := make([]byte, len(sent))

		n := testing.AllocsPerRun(5, func() {
			rig.Must(sender.Conn.Write(sent))
			for _, c := range []*mqttrig.Client{named, wildcard} {
				rig.Must(io.ReadFull(c.Conn, received))
				if !bytes.Equal(received, sent) {
					t.Fatal("the messages have changed")
				}
			}
		})
		if n > burst/10 { // about 55
			t.Errorf("with the protocol level %d, %d messages to two subscribers made %.0f allocations", version, burst, n)
		}
	}
}
