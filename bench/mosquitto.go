//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
)

// startMosquitto runs mosquitto without authentication, and without its limits on the messages that are queued and in flight.
func (r *round) startMosquitto(ctx context.Context, s setup) (*mqttBroker, error) {
	address, err := freeAddresses(1)
	if err != nil {
		return nil, err
	}
	// mosquitto must not switch users. That would clear its parent-death signal, and it would outlive a killed benchmark.
	self, err := user.Current()
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf("listener %s 127.0.0.1\nuser %s\nallow_anonymous true\nlog_type error\n"+
		"max_queued_messages 0\nmax_inflight_messages 0\npersistence %t\n", port(address[0]), self.Username, s.qos > 0)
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
	return &mqttBroker{running: processes{p}, address: address[0], qos: s.qos}, awaitListener(ctx, address[0])
}
