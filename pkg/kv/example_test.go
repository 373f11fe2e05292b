package kv_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/kv"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// A Client writes to the table, and an Agent reads from it.
func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	addresses, readerToken, stop := startServers()
	defer stop()

	client, err := kv.Dial(ctx, addresses.Devices[0].String())
	check(err)
	check(client.Add("door-7", []byte("closed"), time.Hour))
	check(client.Set("door-7", []byte("open")))
	check(client.Close()) // waits until the gateway has read both

	reader, err := agent.Connect(ctx, agent.Config{Server: addresses.Balancer.String(), Token: readerToken})
	check(err)
	defer reader.Close()
	value, err := kv.Get(ctx, reader, "door-7")
	check(err)
	fmt.Printf("%s\n", bytes.TrimRight(value, "\x00"))

	_, err = kv.Get(ctx, reader, "door-8")
	fmt.Println(errors.Is(err, agent.ErrNobody))
	// Output:
	// open
	// true
}

// startServers runs the servers in this process, with a kv listener, on free loopback ports.
// Outside this example, `mooring up` runs the servers and `mooring token` makes the token.
func startServers() (addresses server.Addresses, readerToken string, stop func()) {
	key := token.NewKey()
	issued, err := key.Issue(&wire.Claims{Name: "reader", Send: []string{"mooring/kv"}}, time.Now())
	check(err)

	settings := server.DefaultSettings()
	settings.Devices = []server.Listener{{Protocol: "kv", Listen: "127.0.0.1:0", Allow: []string{"127.0.0.1"}}}
	settings.Key = key.Text()
	settings.Data, err = os.MkdirTemp("", "mooring-example")
	check(err)
	settings.Queues.DiskReserve = 1 << 20
	settings.HTTP.Listen = "0"
	settings.Balancer.Port, settings.Login.Port, settings.Gateway.Port = 0, 0, 0
	s, err := server.New(settings, server.All, nil)
	check(err)

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- s.Run(ctx) }()
	return s.Addresses(), issued.Text(), func() {
		cancel()
		check(errors.Join(<-ended, os.RemoveAll(settings.Data)))
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
