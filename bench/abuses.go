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

// An abuse is one way in which a client may be slow, greedy or forgotten.
type abuse struct {
	// prepare does what comes before the measured part, and returns that.
	prepare func(*abuser) func() figures
	// limit is a setting whose default the abuse runs into. It is scaled along with the work.
	limit string
	usual int64
}

var abuses = map[string]abuse{
	"selectors": {prepare: dueTogether},
	"idle":      {prepare: besideIdleSelectors},
	"stomp":     {prepare: singleThreadedWorker},
	"quota":     {prepare: endlessSubscriptions, limit: "queues.quota.subscriptions", usual: queue.DefaultSettings().Quota.Subscriptions},
	"forgotten": {prepare: forgottenSubscription, limit: "queues.max-messages", usual: queue.DefaultSettings().MaxMessages},
	"copies":    {prepare: widePublishes},
	"backlog":   {prepare: deepBacklog},
}

func (a abuse) settings(scale float64) []string {
	if a.limit == "" {
		return nil
	}
	return []string{fmt.Sprintf("--%s=%d", a.limit, scaled(int(a.usual), scale))}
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
func dueTogether(a *abuser) func() figures {
	consumers, messages := a.scaled(500), a.scaled(200_000)
	for n := range consumers {
		a.consume(a.connect(&wire.Claims{Name: named("device", n)}), mooringQueue, agent.SubscribeOptions{Selector: fmt.Sprint("dev = ", n)})
	}
	due := time.Now().Add(time.Duration(messages) * 40 * time.Microsecond)
	a.send(a.connect(&wire.Claims{Name: "sender"}), mooringQueue, messages, func(n int) *agent.Message {
		m := forDevice(n % consumers)
		m.Delay = max(time.Until(due), 0)
		return m
	})
	check(sleep(a.ctx, time.Until(due)))
	return func() figures {
		a.awaitReceived(messages)
		return figures{}
	}
}

// besideIdleSelectors has a consumer with a selector take a backlog: first alone, and then beside 1,000 that get nothing.
func besideIdleSelectors(a *abuser) func() figures {
	messages, client := a.scaled(200_000), a.connect(&wire.Claims{Name: "client"})
	for n := range a.scaled(1000) {
		a.consume(client, "queue:crowded", agent.SubscribeOptions{Selector: fmt.Sprint("dev = ", n+1)})
	}
	for _, to := range []string{"queue:alone", "queue:crowded"} {
		a.send(client, to, messages, func(int) *agent.Message { return forDevice(0) })
	}
	drain := func(to string) time.Duration {
		began := time.Now()
		a.received.Store(0)
		a.consume(client, to, agent.SubscribeOptions{Selector: "dev = 0", Prefetch: 1024})
		a.awaitReceived(messages)
		return time.Since(began)
	}
	alone := drain("queue:alone")
	return func() figures { return figures{"slowdown": drain("queue:crowded").Seconds() / alone.Seconds()} }
}

// singleThreadedWorker takes jobs of 100 KB from ten queues over STOMP, with the default prefetch.
// It reads nothing while it sends each one's result.
func singleThreadedWorker(a *abuser) func() figures {
	const queues, size = 10, 100_000
	jobs, sender := a.scaled(1000), a.connect(&wire.Claims{Name: "sender"})
	for q := range queues {
		a.send(sender, named(mooringQueue, q), jobs, func(int) *agent.Message { return &agent.Message{Body: randomBytes(size)} })
	}
	conn, err := net.Dial("tcp", a.At.STOMP)
	check(err)
	in, result := bufio.NewReader(conn), strings.Repeat("x", size)
	say := func(format string, args ...any) {
		check(conn.SetDeadline(time.Now().Add(patience)))
		_, err := fmt.Fprintf(conn, format+"\x00", args...)
		check(err)
	}
	say("CONNECT\naccept-version:1.2\npasscode:%s\n\n", a.token(&wire.Claims{Name: "worker"}))
	readSTOMP(in, "CONNECTED")
	return func() figures {
		for q := range queues {
			say("SUBSCRIBE\nid:%d\ndestination:/queue/%s\nack:client-individual\n\n", q, strings.TrimPrefix(named(mooringQueue, q), "queue:"))
		}
		for range queues * jobs {
			headers := readSTOMP(in, "MESSAGE")
			say("SEND\ndestination:/topic/results\n\n%s", result)
			say("ACK\nid:%s\n\n", headers["ack"])
		}
		return figures{}
	}
}

// readSTOMP returns the headers of the next frame, which must have the command. Any body has a content-length.
func readSTOMP(in *bufio.Reader, command string) map[string]string {
	readLine := func() string {
		line, err := in.ReadString('\n')
		check(err)
		return strings.TrimSuffix(line, "\n")
	}
	got := ""
	for got == "" { // A line's end may follow any frame.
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
// Others must then still be able to make a queue, and to publish there.
func endlessSubscriptions(a *abuser) func() figures {
	const perLink = 4000
	tries, other := a.scaled(100_000), a.connect(&wire.Claims{Name: "other"})
	return func() figures {
		for first := 0; first < tries; first += perLink {
			greedy := a.connect(&wire.Claims{Name: "greedy", Shared: true, Receive: []string{mooringTopic}})
			var asking errgroup.Group
			asking.SetLimit(256)
			for n := first; n < min(first+perLink, tries); n++ {
				asking.Go(func() error {
					_, err := greedy.Subscribe(a.ctx, mooringTopic, agent.SubscribeOptions{Durable: strconv.Itoa(n)})
					if errors.Is(err, agent.ErrQueueFull) {
						return nil
					}
					return err
				})
			}
			check(asking.Wait())
			greedy.Close()
		}
		a.send(other, mooringQueue, 1, plainMessage)
		a.send(other, mooringTopic, 1, plainMessage)
		return figures{}
	}
}

// forgottenSubscription publishes 20,000 positions a second while one subscription to them is full, and another is read.
func forgottenSubscription(a *abuser) func() figures {
	const burst, every = 100, 5 * time.Millisecond
	client, server := a.connect(&wire.Claims{Name: "client"}), a.connect(&wire.Claims{Name: name.ServerPrefix + "bench", Server: true})
	forgotten, err := client.Subscribe(a.ctx, name.Positions, agent.SubscribeOptions{Durable: "forgotten"})
	check(err)
	check(forgotten.Close(a.ctx))
	a.send(server, name.Positions, a.scaled(int(queue.DefaultSettings().MaxMessages)), plainMessage)
	a.consume(client, name.Positions, agent.SubscribeOptions{Durable: "healthy", Ack: agent.DupsOK, Prefetch: 1024})
	return func() figures {
		sent, ticks := 0, time.NewTicker(every)
		for began := time.Now(); time.Since(began) < a.Length; <-ticks.C {
			a.send(server, name.Positions, burst, plainMessage)
			sent += burst
		}
		a.awaitReceived(sent)
		return figures{}
	}
}

// widePublishes sends one message of 250 KiB after another to 500 durable subscriptions, each of which has a consumer.
func widePublishes(a *abuser) func() figures {
	subscriptions, sender := a.scaled(500), a.connect(&wire.Claims{Name: "sender"})
	for n := range subscriptions {
		a.consume(a.connect(&wire.Claims{Name: named("device", n)}), mooringTopic, agent.SubscribeOptions{Durable: "firmware"})
	}
	return func() figures {
		publishes := 0
		for began := time.Now(); time.Since(began) < a.Length; {
			a.send(sender, mooringTopic, 1, func(int) *agent.Message { return &agent.Message{Body: randomBytes(250 << 10)} })
			publishes++
			a.awaitReceived(publishes * subscriptions)
		}
		return figures{"publishes": float64(publishes)}
	}
}

// deepBacklog fills a queue with two million messages as fast as they are taken.
func deepBacklog(a *abuser) func() figures {
	messages, sender := a.scaled(2_000_000), a.connect(&wire.Claims{Name: "sender"})
	return func() figures {
		a.send(sender, mooringQueue, messages, plainMessage)
		return figures{"messages": float64(messages)}
	}
}
