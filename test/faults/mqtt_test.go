//go:build linux

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/pkg/wire"
)

// This is the part of the load that speaks MQTT. All its clients have persistent sessions, and resume them on any gateway.
// For each version there is a publisher with QoS 1, one with QoS 2, a subscriber to all topics, and a member of a shared subscription.
const (
	mqttPort     = "1883"
	mqttVariable = "MOORING_FAULTS_MQTT" // gives the load the gateways' addresses, since the balancer does not
	mqttFilter   = "mqtt/#"
	mqttGroup    = "mqtt-group" // the name of the members' shared token, and their place

	// mqttPatience is how long a client waits for a silent gateway. It equals one and a half times its keep-alive.
	mqttPatience = 3 * time.Second
	// dropEvery is the number of messages after which a publisher drops its connection, before it has had the answer.
	dropEvery = 25
)

var (
	mqttVersions = []byte{mqttrig.V311, mqttrig.V5}
	mqttQoSes    = []byte{1, 2}
)

func hasMQTT() bool { return os.Getenv(earlierVariable) == "" }

func mqttSubscriber(version byte) string { return fmt.Sprint("mqtt-subscriber-v", version) }

// mqttPlaces returns where each message must arrive.
func mqttPlaces() []string {
	return []string{mqttSubscriber(mqttrig.V311), mqttSubscriber(mqttrig.V5), mqttGroup}
}

func mqttLanes() int {
	if !hasMQTT() {
		return 0
	}
	return len(mqttVersions) * len(mqttQoSes) * len(mqttPlaces())
}

func (s *labCluster) mqttAddresses() (addresses []string) {
	for _, p := range s.gateways {
		addresses = append(addresses, p.address(mqttPort))
	}
	return addresses
}

// startMQTT starts the clients. The publishers go on until sending ends, and are done with work once they have all their answers.
func (l *load) startMQTT(sending context.Context, work *sync.WaitGroup) {
	if !hasMQTT() {
		return
	}
	for _, version := range mqttVersions {
		l.subscribeMQTT(version, &wire.Claims{Name: mqttSubscriber(version)}, mqttFilter)
		l.subscribeMQTT(version, &wire.Claims{Name: mqttGroup, Shared: true}, "$share/workers/"+mqttFilter)
	}
	for _, version := range mqttVersions {
		for _, qos := range mqttQoSes {
			l.publishMQTT(sending, work, version, qos)
		}
	}
}

// connectMQTT returns a client that has its session. Each starts on another gateway than the one before.
func (l *load) connectMQTT(claims *wire.Claims, options mqttrig.PersistentOptions) *mqttrig.Persistent {
	tok, err := l.key.Issue(claims, time.Now())
	check(err)
	options.Login = mqttrig.Resume(fmt.Sprint("v", options.Version), tok.Text())
	options.Login.KeepAlive = uint16(mqttPatience * 2 / 3 / time.Second)
	options.Login.Properties.SessionExpiryInterval = new(uint32(math.MaxUint32)) // A session must outlast a clock step.
	options.Patience = mqttPatience
	options.Failed = func(err error) { l.record(Event{What: Failed, Sender: claims.Name, Flow: err.Error()}) }

	l.turns++
	gateways := strings.Split(os.Getenv(mqttVariable), ",")
	first := l.turns % len(gateways)
	options.Gateways = slices.Concat(gateways[first:], gateways[:first])
	c := mqttrig.NewPersistent(options)
	go c.Run(context.Background())
	<-c.Ready()
	return c
}

func (l *load) subscribeMQTT(version byte, claims *wire.Claims, filter string) {
	l.connectMQTT(claims, mqttrig.PersistentOptions{
		Version: version, Subscriptions: []packets.SubOptions{{Topic: filter, QoS: 2}},
		Received: func(m *packets.Publish) {
			var e Event
			check(json.Unmarshal(m.Payload, &e))
			if m.QoS != e.QoS {
				l.record(Event{What: Failed, Sender: claims.Name, Flow: fmt.Sprintf("a message with QoS %d came with QoS %d", e.QoS, m.QoS)})
			}
			e.What = Received
			e.Places = []string{claims.Name}
			e.Consumer = fmt.Sprint("v", version)
			e.Redelivered = m.Duplicate
			e.Passed = claims.Shared && e.QoS == 1 // It may have waited for a member that was away.
			l.record(e)
		},
	})
}

func (l *load) publishMQTT(sending context.Context, work *sync.WaitGroup, version, qos byte) {
	who := fmt.Sprintf("mqtt-publisher-v%d-qos%d", version, qos)
	topic := "mqtt/" + who
	var answers sync.WaitGroup
	c := l.connectMQTT(&wire.Claims{Name: who}, mqttrig.PersistentOptions{
		Version: version,
		Answered: func(m *packets.Publish, code byte) {
			defer answers.Done()
			var sent Event
			check(json.Unmarshal(m.Payload, &sent))
			e := Event{What: Kept, Sender: who, Flow: topic, N: sent.N, Places: mqttPlaces()}
			if code >= packets.PubackUnspecifiedError {
				e.What = Refused
			}
			l.record(e)
		},
	})
	work.Go(func() {
		defer answers.Wait()
		every(sending, func(n int) {
			e := Event{What: Called, Sender: who, Flow: topic, N: n, QoS: qos}
			l.record(e)
			answers.Add(1)
			check(c.Publish(context.Background(), &packets.Publish{Topic: topic, QoS: qos, Payload: message("", e).Body}))
			if n%dropEvery == 0 {
				c.Drop()
			}
		})
	})
}
