package mqtt

import (
	"bytes"
	"io"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// startOnPipes runs a gateway within a synctest bubble, and returns its MQTT listener.
func startOnPipes(t *testing.T, key *token.Key) *pipes.Listener {
	settings := gateway.DefaultSettings()
	settings.TLS = false
	settings.Park = false // A poller would stop the fake clock.
	g := rig.Must(gateway.New(gateway.Options{
		Settings: settings, Queues: queue.DefaultSettings(), Key: key, Listener: pipes.Listen(), Store: pipes.NullStore{},
	}))
	listener := pipes.Listen()
	g.AddListener(Listener(listener, g.Broker, DefaultSettings(), nil, slog.New(slog.DiscardHandler), nil))
	var running sync.WaitGroup
	running.Go(func() { _ = g.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return listener
}

// say connects, sends each part once the gateway has come to rest after the last, and hangs up. It returns what it has heard.
func say(listener *pipes.Listener, parts ...[]byte) *bytes.Buffer {
	conn := listener.Dial()
	var heard bytes.Buffer
	var talking sync.WaitGroup
	talking.Go(func() { _, _ = io.Copy(&heard, conn) })
	_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
	for _, part := range parts {
		_, _ = conn.Write(part) // It may be closed for that.
		time.Sleep(100 * time.Millisecond)
	}
	conn.Close()
	talking.Wait()
	return &heard
}

func encodeAll(version byte, all ...packets.Packet) []byte {
	var encoded bytes.Buffer
	for _, p := range all {
		if err := mqttrig.Encode(&encoded, p, version); err != nil {
			panic(err)
		}
	}
	return encoded.Bytes()
}

// The bits of FuzzSession's first argument choose the CONNECT packet, which the fuzzer cannot write without a token.
const (
	withConnect = 1 << iota
	withVersion5
	withSession
	withWill
	withLimits
)

func connectFor(options uint8, password string) *packets.Connect {
	connect := mqttrig.Login("c", password)
	if options&withSession != 0 {
		connect = mqttrig.Resume("c", password)
	}
	if options&withWill != 0 {
		connect.WillFlag = true
		connect.WillTopic = "t/will"
		connect.WillQOS = 2
	}
	if options&withLimits != 0 {
		connect.Properties.ReceiveMaximum = new(uint16(2))
		connect.Properties.TopicAliasMaximum = new(uint16(1))
		connect.Properties.MaximumPacketSize = new(uint32(64))
	}
	return connect
}

func addSessionSeeds(f *testing.F, options uint8, version byte) {
	add := func(first []packets.Packet, second ...packets.Packet) {
		f.Add(options, encodeAll(version, first...), encodeAll(version, second...))
	}
	subscribe := func(filter string) *packets.Subscribe {
		return &packets.Subscribe{
			PacketID: 9, Subscriptions: []packets.SubOptions{{Topic: filter, QoS: 2}}, Properties: &packets.Properties{SubscriptionIdentifier: new(5)},
		}
	}
	rich := &packets.Properties{
		TopicAlias: new(uint16(1)), MessageExpiry: new(uint32(1)), ResponseTopic: "r", CorrelationData: []byte{0xff}, User: []packets.User{{Key: "k", Value: "v"}},
	}
	add([]packets.Packet{subscribe("t/#"), &packets.Publish{Topic: "t/a", QoS: 2, PacketID: 1, Properties: rich}, &packets.Publish{Topic: "t/b"}},
		&packets.Pubrel{PacketID: 1}, &packets.Pubrec{PacketID: 1}, new(packets.Pingreq), &packets.Pubcomp{PacketID: 1})
	add([]packets.Packet{subscribe("$share/g/+"), &packets.Publish{Topic: "t", QoS: 1, PacketID: 1, Retain: true, Payload: []byte("kept")}},
		&packets.Puback{PacketID: 1}, subscribe("t"), &packets.Unsubscribe{PacketID: 2, Topics: []string{"$share/g/+", "u"}})
	add([]packets.Packet{subscribe(inboxTopic), &packets.Publish{Topic: toPrefix + "client", QoS: 1, PacketID: 1}},
		&packets.Publish{Topic: replyTopic(1), QoS: 2, PacketID: 2},
		&packets.Disconnect{ReasonCode: 4, Properties: &packets.Properties{SessionExpiryInterval: new(uint32(0))}})
}

// A client says anything at all, before or after its CONNECT, and then does so again on a second connection.
// Paho can read all that a client which has connected is sent, and the gateway goes on serving others.
func FuzzSession(f *testing.F) {
	addSessionSeeds(f, withConnect|withWill, mqttrig.V311)
	addSessionSeeds(f, withConnect|withSession, mqttrig.V311)
	addSessionSeeds(f, withConnect|withVersion5|withLimits, mqttrig.V5)
	addSessionSeeds(f, withConnect|withVersion5|withSession|withWill, mqttrig.V5)
	f.Add(uint8(0), encodeAll(mqttrig.V5, connectFor(withWill|withLimits, "mooring1.a.b.c")), []byte{})
	f.Add(uint8(0), []byte("GET /mqtt HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"+
		"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Protocol: mqtt\r\n\r\n"), []byte("\x82\x82\x00\x00\x00\x00\xc0\x00"))
	key := token.NewKey()
	issue := func(who string) string { return rig.Must(key.Issue(&wire.Claims{Name: who}, time.Now())).Text() }
	client, other := issue("client"), issue("other")
	f.Fuzz(func(t *testing.T, options uint8, first, second []byte) {
		synctest.Test(t, func(t *testing.T) {
			listener := startOnPipes(t, key)
			version := mqttrig.V311
			if options&withVersion5 != 0 {
				version = mqttrig.V5
			}
			if options&withConnect == 0 {
				say(listener, first, second)
			} else {
				connect := encodeAll(version, connectFor(options, client))
				expectReadable(t, say(listener, connect, first, second), version)
				expectReadable(t, say(listener, connect, second, first), version)
			}

			heard := say(listener, encodeAll(mqttrig.V311, mqttrig.Login("c", other), &packets.Publish{Topic: "other", QoS: 1, PacketID: 1}))
			if connackAndPuback := "\x20\x02\x00\x00\x40\x02\x00\x01"; heard.String() != connackAndPuback {
				t.Errorf("the next client heard %q", heard)
			}
		})
	})
}

// expectReadable checks that a client has heard a CONNACK that accepts it, and then only whole packets.
func expectReadable(t *testing.T, heard *bytes.Buffer, version byte) {
	t.Helper()
	all := heard.String()
	p, _ := mqttrig.Decode(heard, version)
	if connack, isConnack := p.(*packets.Connack); !isConnack || connack.ReasonCode != 0 {
		t.Fatalf("the client heard %q, want CONNACK first", all)
	}
	for heard.Len() > 0 {
		if _, err := mqttrig.Decode(heard, version); err != nil {
			t.Fatalf("the client heard %q: %v", all, err)
		}
	}
}
