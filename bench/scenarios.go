//go:build linux

package main

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// A scenario is one way in which a client may be slow, greedy or forgotten.
type scenario struct {
	// prepare does the set-up, and returns the measured part.
	prepare func(*neighbour) func() figures
	// limit is a setting whose default the scenario reaches. It is scaled along with the work.
	limit        string
	defaultLimit int64
}

var scenarios = map[string]scenario{
	"selectors": {prepare: dueTogether},
	"idle":      {prepare: besideIdleSelectors},
	"stomp":     {prepare: singleThreadedWorker},
	"quota": {
		prepare: endlessSubscriptions,
		limit:   "queues.quota.subscriptions", defaultLimit: queue.DefaultSettings().Quota.Subscriptions,
	},
	"forgotten": {
		prepare: forgottenSubscription,
		limit:   "queues.max-messages", defaultLimit: queue.DefaultSettings().MaxMessages,
	},
	"copies":  {prepare: widePublishes},
	"backlog": {prepare: deepBacklog},
}

// settings returns the flags that the gateway needs for the scenario.
func (s scenario) settings(scale float64) []string {
	if s.limit == "" {
		return nil
	}
	return []string{fmt.Sprintf("--%s=%d", s.limit, scaled(int(s.defaultLimit), scale))}
}

func randomBytes(size int) []byte {
	body := make([]byte, size)
	rand.Read(body)
	return body
}

func plainMessage(int) *agent.Message { return &agent.Message{Body: randomBytes(payloadSize)} }

func forDevice(n int) *agent.Message {
	return &agent.Message{Body: randomBytes(payloadSize), Properties: map[string]any{"dev": n}}
}

// dueTogether has 200,000 delayed messages fall due at one moment, for 500 consumers with a selector each.
func dueTogether(nb *neighbour) func() figures {
	consumers := nb.scaled(500)
	messages := nb.scaled(200_000)
	for n := range consumers {
		consumer := nb.connect(&wire.Claims{Name: named("device", n)})
		nb.consume(consumer, mooringQueue, agent.SubscribeOptions{Selector: fmt.Sprint("dev = ", n)})
	}
	due := time.Now().Add(time.Duration(messages) * 40 * time.Microsecond)
	nb.send(nb.connect(&wire.Claims{Name: "sender"}), mooringQueue, messages, func(n int) *agent.Message {
		m := forDevice(n % consumers)
		m.Delay = max(time.Until(due), 0)
		return m
	})
	check(sleep(nb.ctx, time.Until(due)))
	return func() figures {
		nb.awaitReceived(messages)
		return figures{}
	}
}

// besideIdleSelectors has a consumer with a selector drain a backlog: first alone, and then
// beside 1,000 consumers whose selectors match nothing.
func besideIdleSelectors(nb *neighbour) func() figures {
	messages := nb.scaled(200_000)
	client := nb.connect(&wire.Claims{Name: "client"})
	for n := range nb.scaled(1000) {
		nb.consume(client, "queue:crowded", agent.SubscribeOptions{Selector: fmt.Sprint("dev = ", n+1)})
	}
	for _, to := range []string{"queue:alone", "queue:crowded"} {
		nb.send(client, to, messages, func(int) *agent.Message { return forDevice(0) })
	}
	drain := func(to string) time.Duration {
		began := time.Now()
		nb.received.Store(0)
		nb.consume(client, to, agent.SubscribeOptions{Selector: "dev = 0", Prefetch: 1024})
		nb.awaitReceived(messages)
		return time.Since(began)
	}
	// Both run beside the bystander, whose presence slows any bulk consumer down.
	return func() figures {
		alone := drain("queue:alone")
		return figures{"slowdown": drain("queue:crowded").Seconds() / alone.Seconds()}
	}
}

// singleThreadedWorker takes jobs of 100 KB from ten queues over STOMP, with the default prefetch.
// It reads nothing while it sends each one's result.
func singleThreadedWorker(nb *neighbour) func() figures {
	const queues, size = 10, 100_000
	jobs := nb.scaled(1000)
	sender := nb.connect(&wire.Claims{Name: "sender"})
	for q := range queues {
		nb.send(sender, named(mooringQueue, q), jobs, func(int) *agent.Message { return &agent.Message{Body: randomBytes(size)} })
	}
	conn, err := net.Dial("tcp", nb.At.STOMP)
	check(err)
	in := bufio.NewReader(conn)
	result := strings.Repeat("x", size)
	write := func(format string, args ...any) {
		check(conn.SetDeadline(time.Now().Add(waitTimeout)))
		_, err := fmt.Fprintf(conn, format+"\x00", args...)
		check(err)
	}
	write("CONNECT\naccept-version:1.2\npasscode:%s\n\n", nb.token(&wire.Claims{Name: "worker"}))
	readSTOMP(in, "CONNECTED")
	return func() figures {
		for q := range queues {
			destination := "/queue/" + strings.TrimPrefix(named(mooringQueue, q), "queue:")
			write("SUBSCRIBE\nid:%d\ndestination:%s\nack:client-individual\n\n", q, destination)
		}
		for range queues * jobs {
			headers := readSTOMP(in, "MESSAGE")
			write("SEND\ndestination:/topic/results\n\n%s", result)
			write("ACK\nid:%s\n\n", headers["ack"])
		}
		return figures{}
	}
}

// readSTOMP returns the headers of the next frame, which must have the given command.
// It relies on the gateway giving every body a content-length.
func readSTOMP(in *bufio.Reader, command string) map[string]string {
	readLine := func() string {
		line, err := in.ReadString('\n')
		check(err)
		return strings.TrimSuffix(line, "\n")
	}
	got := ""
	for got == "" { // blank lines may follow any frame
		got = readLine()
	}
	headers := make(map[string]string)
	for line := readLine(); line != ""; line = readLine() {
		key, value, _ := strings.Cut(line, ":")
		headers[key] = value
	}
	if got != command {
		check(fmt.Errorf("got %s %v, want %s", got, headers, command))
	}
	length, _ := strconv.Atoi(headers["content-length"])
	_, err := io.CopyN(io.Discard, in, int64(length)+1)
	check(err)
	return headers
}

// endlessSubscriptions has a token that may only read one topic ask for 100,000 durable subscriptions to it.
// Another client must then still be able to create a queue, and to publish to the topic.
func endlessSubscriptions(nb *neighbour) func() figures {
	const perConnection = 4000
	tries := nb.scaled(100_000)
	other := nb.connect(&wire.Claims{Name: "other"})
	return func() figures {
		for first := 0; first < tries; first += perConnection {
			greedy := nb.connect(&wire.Claims{Name: "greedy", Shared: true, Receive: []string{mooringTopic}})
			var asking errgroup.Group
			asking.SetLimit(256)
			for n := first; n < min(first+perConnection, tries); n++ {
				asking.Go(func() error {
					_, err := greedy.Subscribe(nb.ctx, mooringTopic, agent.SubscribeOptions{Durable: strconv.Itoa(n)})
					if errors.Is(err, agent.ErrQueueFull) {
						return nil
					}
					return err
				})
			}
			check(asking.Wait())
			greedy.Close()
		}
		nb.send(other, mooringQueue, 1, plainMessage)
		nb.send(other, mooringTopic, 1, plainMessage)
		return figures{}
	}
}

// forgottenSubscription publishes 20,000 positions a second while one subscription to them is full, and another is read.
func forgottenSubscription(nb *neighbour) func() figures {
	const burst, every = 100, 5 * time.Millisecond
	client := nb.connect(&wire.Claims{Name: "client"})
	server := nb.connect(&wire.Claims{Name: name.ServerPrefix + "bench", Server: true})
	forgotten, err := client.Subscribe(nb.ctx, name.Positions, agent.SubscribeOptions{Durable: "forgotten"})
	check(err)
	check(forgotten.Close(nb.ctx))
	nb.send(server, name.Positions, nb.scaled(int(queue.DefaultSettings().MaxMessages)), plainMessage)
	nb.consume(client, name.Positions, agent.SubscribeOptions{Durable: "healthy", Ack: agent.DupsOK, Prefetch: 1024})
	return func() figures {
		sent := 0
		ticks := time.NewTicker(every)
		for began := time.Now(); time.Since(began) < nb.Length; <-ticks.C {
			nb.send(server, name.Positions, burst, plainMessage)
			sent += burst
		}
		nb.awaitReceived(sent)
		return figures{}
	}
}

// widePublishes sends one message of 250 KiB after another to 500 durable subscriptions, each of which has a consumer.
func widePublishes(nb *neighbour) func() figures {
	subscriptions := nb.scaled(500)
	sender := nb.connect(&wire.Claims{Name: "sender"})
	for n := range subscriptions {
		nb.consume(nb.connect(&wire.Claims{Name: named("device", n)}), mooringTopic, agent.SubscribeOptions{Durable: "firmware"})
	}
	return func() figures {
		publishes := 0
		for began := time.Now(); time.Since(began) < nb.Length; {
			nb.send(sender, mooringTopic, 1, func(int) *agent.Message { return &agent.Message{Body: randomBytes(250 << 10)} })
			publishes++
			nb.awaitReceived(publishes * subscriptions)
		}
		return figures{"publishes": float64(publishes)}
	}
}

// deepBacklog fills a queue with two million messages as fast as the gateway accepts them.
func deepBacklog(nb *neighbour) func() figures {
	messages := nb.scaled(2_000_000)
	sender := nb.connect(&wire.Claims{Name: "sender"})
	return func() figures {
		nb.send(sender, mooringQueue, messages, plainMessage)
		return figures{"messages": float64(messages)}
	}
}
