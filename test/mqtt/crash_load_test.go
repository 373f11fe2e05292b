package mqtt

import (
	"context"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/autopaho"
	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session/state"
	paho311 "github.com/eclipse/paho.mqtt.golang"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

const (
	crashFilter = "load/#"
	// crashRetry is how long the clients wait after a refusal, and between connections.
	crashRetry = 50 * time.Millisecond
)

// A crashLoad is publishers and subscribers with persistent sessions, which follow a crashSite through its crashes.
// Each publisher sends 1, 2, 3 and so on to a topic of its own, and each subscriber takes all topics.
type crashLoad struct {
	*crashHistory
	site        *crashSite
	subscribers []*mqttrig.Persistent // the bare ones

	ctx                 context.Context
	clients, publishers sync.WaitGroup
}

func startCrashLoad(s *crashSite) *crashLoad {
	ctx, cancel := context.WithCancel(s.Ctx)
	l := &crashLoad{crashHistory: newCrashHistory(s), site: s, ctx: ctx}
	s.Cleanup(func() {
		l.stopPublishing()
		cancel()
		l.publishers.Wait()
		l.clients.Wait()
	})
	versions := []byte{mqttrig.V311, mqttrig.V5}
	for partition := range crashPartitions {
		name := nameInPartition("subscriber", partition)
		l.subscribeBare(versions[partition%2], name, "only", crashFilter, l.addSubscriber(name, true))
	}
	group := l.addSubscriber("the group", false) // Its members share the messages, so it has no order.
	for _, version := range versions {
		l.subscribeBare(version, "group", fmt.Sprint("member-", version), "$share/workers/"+crashFilter, group)
	}
	paho5, paho3 := l.startPaho5(), l.startPaho311()

	for partition := range crashPartitions {
		l.publishBare(versions[partition/2], nameInPartition("exact", partition), 2)
	}
	for i, version := range versions {
		l.publishBare(version, nameInPartition("plain", i), 1)
	}
	l.publishPaho5(paho5)
	l.publishPaho311(paho3)
	return l
}

// startBare returns a client that has its session.
func (l *crashLoad) startBare(name, clientID string, options mqttrig.PersistentOptions) *mqttrig.Persistent {
	options.Login = mqttrig.Resume(clientID, l.site.Token(testbed.Shared(name)))
	options.Gateways = l.site.addresses()
	options.Patience = rig.Timeout
	options.Failed = func(err error) { l.fail("%s: %v", name, err) }
	c := mqttrig.NewPersistent(options)
	l.clients.Go(func() { c.Run(l.ctx) })
	rig.Next(l.site, c.Ready())
	return c
}

func (l *crashLoad) subscribeBare(version byte, name, clientID, filter string, subscriber *crashSubscriber) {
	l.subscribers = append(l.subscribers, l.startBare(name, clientID, mqttrig.PersistentOptions{
		Version: version, Subscriptions: []packets.SubOptions{{Topic: filter, QoS: 2}},
		Received: func(m *packets.Publish) { l.received(subscriber, m.Topic, m.QoS, m.Payload) },
	}))
}

func (l *crashLoad) subscriberConnections() (sum int) {
	for _, c := range l.subscribers {
		sum += c.Connections()
	}
	return sum
}

// publish calls send with each number in turn, as fast as the history allows.
func (l *crashLoad) publish(flow *crashFlow, send func(payload []byte)) {
	l.publishers.Go(func() {
		for n, ok := l.next(flow); ok; n, ok = l.next(flow) {
			send([]byte(strconv.Itoa(n)))
		}
	})
}

func (l *crashLoad) publishBare(version byte, name string, qos byte) {
	flow := l.addFlow("load/"+name, qos, true)
	c := l.startBare(name, "only", mqttrig.PersistentOptions{
		Version:  version,
		Answered: func(m *packets.Publish, code byte) { l.answered(flow, m.Payload, code == 0) },
	})
	l.publish(flow, func(payload []byte) {
		_ = c.Publish(l.ctx, &packets.Publish{Topic: flow.topic, QoS: qos, Payload: payload}) // It fails only when the test has ended.
	})
}

// startPaho5 returns Paho's client for MQTT 5, once it has subscribed.
func (l *crashLoad) startPaho5() *autopaho.ConnectionManager {
	subscriber := l.addSubscriber("paho.golang", true)
	connected := false
	config := autopaho.ClientConfig{
		ConnectUsername: "test", ConnectPassword: []byte(l.site.Token(testbed.Shared("paho5"))),
		SessionExpiryInterval: math.MaxUint32, ReconnectBackoff: autopaho.NewConstantBackoff(crashRetry), ConnectTimeout: rig.Timeout,
		OnConnectionUp: func(_ *autopaho.ConnectionManager, connack *paho.Connack) {
			if connected && !connack.SessionPresent {
				l.fail("paho.golang: %v", mqttrig.ErrSessionLost)
			}
			connected = true
		},
		ClientConfig: paho.ClientConfig{
			ClientID: "only", Session: state.NewInMemory(), PacketTimeout: rig.Timeout,
			OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
				l.received(subscriber, r.Packet.Topic, r.Packet.QoS, r.Packet.Payload)
				return true, nil
			}},
		},
	}
	for _, address := range l.site.addresses() {
		config.ServerUrls = append(config.ServerUrls, &url.URL{Scheme: "mqtt", Host: address})
	}
	c, err := autopaho.NewConnection(l.ctx, config)
	l.site.Check(err)
	l.clients.Go(func() { <-c.Done() })
	l.site.Check(c.AwaitConnection(l.ctx))
	_, err = c.Subscribe(l.ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: crashFilter, QoS: 2}}})
	l.site.Check(err)
	return c
}

func (l *crashLoad) publishPaho5(c *autopaho.ConnectionManager) {
	flow := l.addFlow("load/paho5", 2, true)
	l.publish(flow, func(payload []byte) {
		_, err := c.Publish(l.ctx, &paho.Publish{Topic: flow.topic, QoS: flow.qos, Payload: payload})
		l.answered(flow, payload, err == nil)
	})
}

// startPaho311 returns Paho's client for 3.1.1, once it has subscribed. It uses QoS 1, because with QoS 2
// that client hands a repeated delivery to the program again, and repeats a message that it has released.
func (l *crashLoad) startPaho311() paho311.Client {
	subscriber := l.addSubscriber("paho.mqtt.golang", true)
	subscriber.qos = 1
	options := paho311.NewClientOptions().SetProtocolVersion(uint(mqttrig.V311)).SetClientID("only").SetCleanSession(false).
		SetUsername("test").SetPassword(l.site.Token(testbed.Shared("paho311"))).SetStore(paho311.NewOrderedMemoryStore()).
		SetMaxReconnectInterval(crashRetry).SetConnectRetry(true).SetConnectRetryInterval(crashRetry).
		SetDefaultPublishHandler(func(_ paho311.Client, m paho311.Message) { l.received(subscriber, m.Topic(), m.Qos(), m.Payload()) })
	for _, address := range l.site.addresses() {
		options.AddBroker("tcp://" + address)
	}
	c := paho311.NewClient(options)
	l.clients.Go(func() {
		<-l.ctx.Done()
		c.Disconnect(0)
	})
	l.site.Check(l.awaitToken(c.Connect()))
	l.site.Check(l.awaitToken(c.Subscribe(crashFilter, subscriber.qos, nil)))
	return c
}

func (l *crashLoad) publishPaho311(c paho311.Client) {
	flow := l.addFlow("load/paho311", 1, false) // After it has reconnected, this client may send a new message before an old one.
	l.publish(flow, func(payload []byte) {
		l.answered(flow, payload, l.awaitToken(c.Publish(flow.topic, flow.qos, false, payload)) == nil)
	})
}

func (l *crashLoad) awaitToken(token paho311.Token) error {
	select {
	case <-token.Done():
		return token.Error()
	case <-l.ctx.Done():
		return l.ctx.Err()
	}
}
