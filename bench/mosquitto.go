//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"

	mqtt "github.com/eclipse/paho.mqtt.golang"
)

// A mosquittoBroker carries QoS 0 without authentication, to Eclipse's own Go client.
// It is here for the record, in the trials of live messages and idle links.
type mosquittoBroker struct {
	running processes
	url     string
}

func (r *round) startMosquitto(ctx context.Context) (*mosquittoBroker, error) {
	address, err := freeAddresses(1)
	if err != nil {
		return nil, err
	}
	self, err := user.Current() // as another user it would outlive a benchmark that is killed
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf("listener %s 127.0.0.1\nuser %s\nallow_anonymous true\nmax_queued_messages 0\nlog_type error\n", port(address[0]), self.Username)
	if err := os.WriteFile(filepath.Join(r.dir, "mosquitto.conf"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	if _, err := exec.LookPath("mosquitto"); err != nil {
		return nil, err
	}
	// A child of a Go program gets the usual soft limit on open files, and mosquitto keeps to it.
	p, err := r.start(exec.Command("sh", "-c", `ulimit -n "$(ulimit -Hn)" && exec mosquitto -c mosquitto.conf`))
	if err != nil {
		return nil, err
	}
	return &mosquittoBroker{processes{p}, "tcp://" + address[0]}, awaitListener(ctx, address[0])
}

func (b *mosquittoBroker) servers() processes { return b.running }

func (b *mosquittoBroker) connect(_ context.Context, c clientConfig) (client, error) {
	conn := mqtt.NewClient(mqtt.NewClientOptions().AddBroker(b.url).SetClientID(c.name).SetAutoReconnect(false))
	step := conn.Connect()
	step.Wait()
	if step.Error() == nil && c.receive != nil {
		step = conn.Subscribe(c.name, 0, func(_ mqtt.Client, m mqtt.Message) { c.receive(m.Payload()) })
		step.Wait()
	}
	return mosquittoClient{conn: conn}, step.Error()
}

func (b *mosquittoBroker) kept(context.Context) (int64, error) { return 0, errors.ErrUnsupported }

type mosquittoClient struct {
	client // only notify is measured
	conn   mqtt.Client
}

func (c mosquittoClient) notify(_ context.Context, to string, body []byte) error {
	return c.conn.Publish(to, 0, false, string(body)).Error() // it would hold on to a slice
}

func (c mosquittoClient) close() { c.conn.Disconnect(0) }
