package simulator

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
)

// LampTopics starts the names of the lamps' topics, as MQTT writes them. A lamp's id and "/state" or "/watts" follow.
const LampTopics = "lamps/"

const (
	inboxTopic = "$mooring/inbox"
	// lampKeepAlive is in seconds. A lamp's readings come far more often, so it needs no pings.
	lampKeepAlive = 60
	// reconnectDelay leaves a lamp that has been disconnected away for long enough that its will can be seen.
	reconnectDelay = 3 * time.Second
)

// A Lamp is a simulated device that speaks MQTT. The message "on" or "off" to its name switches it.
// It keeps its state as a retained message, which its will changes to "offline", and it reports the power that it draws.
// With MQTT 5 it also answers requests.
type Lamp struct {
	ID      string // its client id
	Token   string
	Version packet.Version
	Address string        // of the gateway's MQTT listener
	TLS     *tls.Config   // nil for none
	Every   time.Duration // between its readings; above 0 and under a minute

	// OnMessage, if set, is called with the payload of each message to the lamp.
	OnMessage func(payload string)

	online atomic.Bool

	// These belong to Run.
	on     bool
	client *mqttClient
}

// Online reports whether the lamp takes messages and has stored its state. It may be called at any time.
func (l *Lamp) Online() bool { return l.online.Load() }

// Run keeps the lamp connected until ctx ends, or the gateway refuses it.
// The lamp never says goodbye, as if it had lost power, so its will is sent each time.
func (l *Lamp) Run(ctx context.Context) error {
	for {
		err := l.serve(ctx)
		l.online.Store(false)
		if errors.Is(err, errRefused) {
			return fmt.Errorf("lamp %s: %w", l.ID, err)
		}
		if !await.Sleep(ctx, reconnectDelay) {
			return nil
		}
	}
}

// serve runs one connection to its end.
func (l *Lamp) serve(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", l.Address)
	if err != nil {
		return err
	}
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()

	l.client = newMQTTClient(conn, l.TLS, l.Version)
	err = l.client.connect(&packet.Connect{
		ClientID: l.ID, CleanStart: true, KeepAlive: lampKeepAlive, UserName: "lamp", Password: []byte(l.Token), Will: l.stateMessage("offline"),
	})
	if err != nil {
		return err
	}
	if err := l.client.subscribe(inboxTopic); err != nil {
		return err
	}
	err = l.client.publish(l.stateMessage(l.state()))
	readingDue := time.Now().Add(l.Every)
	for err == nil {
		var p packet.Packet
		p, err = l.client.read(readingDue)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			readingDue = time.Now().Add(l.Every)
			err = l.publishReading()
		case p.Type == packet.TypePuback:
			l.online.Store(true)
		case p.Type == packet.TypePublish:
			err = l.handle(p)
		}
	}
	return err
}

// handle obeys a message from the inbox, and then answers it.
func (l *Lamp) handle(p packet.Packet) error {
	var m packet.Publish
	if err := m.Parse(p, l.Version); err != nil {
		return err
	}
	command := string(m.Payload)
	if l.OnMessage != nil {
		l.OnMessage(command)
	}
	var err error
	if command == "on" || command == "off" {
		l.on = command == "on"
		err = l.client.publish(l.stateMessage(command))
	}
	return cmp.Or(err, l.client.answer(&m, fmt.Sprintf("the %s lamp is %s", l.ID, l.state())))
}

func (l *Lamp) state() string {
	if l.on {
		return "on"
	}
	return "off"
}

func (l *Lamp) stateMessage(state string) *packet.Publish {
	return &packet.Publish{Topic: l.topic("state"), Payload: []byte(state), QoS: 1, Retain: true}
}

func (l *Lamp) publishReading() error {
	watts := 0.2 + rand.Float64()/5
	if l.on {
		watts += 8
	}
	return l.client.publish(&packet.Publish{Topic: l.topic("watts"), Payload: fmt.Appendf(nil, "%.1f", watts)})
}

func (l *Lamp) topic(last string) []byte { return []byte(LampTopics + l.ID + "/" + last) }
