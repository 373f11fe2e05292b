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

// A mosquittoBroker is mosquitto with QoS 0 and no authentication, used through Eclipse's own Go client.
// It supports only the trials of notifications and of idle connections.
type mosquittoBroker struct {
	running processes
	url     string
}

func (r *round) startMosquitto(ctx context.Context) (*mosquittoBroker, error) {
	address, err := freeAddresses(1)
	if err != nil {
		return nil, err
	}
	// mosquitto must not switch users. That would clear its parent-death signal, and it would outlive a killed benchmark.
	self, err := user.Current()
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf("listener %s 127.0.0.1\nuser %s\nallow_anonymous true\nmax_queued_messages 0\nlog_type error\n",
		port(address[0]), self.Username)
	if err := os.WriteFile(filepath.Join(r.dir, "mosquitto.conf"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	if _, err := exec.LookPath("mosquitto"); err != nil {
		return nil, err
	}
	// A child of a Go program gets the usual soft limit on open files, and mosquitto does not raise it.
	p, err := r.start(exec.Command("sh", "-c", `ulimit -n "$(ulimit -Hn)" && exec mosquitto -c mosquitto.conf`))
	if err != nil {
		return nil, err
	}
	return &mosquittoBroker{running: processes{p}, url: "tcp://" + address[0]}, awaitListener(ctx, address[0])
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

func (b *mosquittoBroker) stored(context.Context) (int64, error) { return 0, errors.ErrUnsupported }

type mosquittoClient struct {
	client // only notify is measured
	conn   mqtt.Client
}

func (c mosquittoClient) notify(_ context.Context, to string, body []byte) error {
	return c.conn.Publish(to, 0, false, string(body)).Error() // copy the body, because the library would retain the slice
}

func (c mosquittoClient) close() { c.conn.Disconnect(0) }
