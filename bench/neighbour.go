//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// A neighbourConfig is what the benchmark sends to the noisy neighbour's process.
type neighbourConfig struct {
	Scenario string
	Key      string
	At       addresses
	Scale    float64
	Length   time.Duration
}

// A neighbour is the noisy client that shares a gateway with the bystander. It has its own process, which exits on any error.
type neighbour struct {
	neighbourConfig
	ctx      context.Context
	key      *token.Key
	received atomic.Int64
}

// runNeighbour is the main function of the neighbour's process. It writes one report when the
// measured part of the scenario begins, and another with its figures when that ends.
func runNeighbour() int {
	nb := &neighbour{ctx: context.Background()}
	check(json.NewDecoder(os.Stdin).Decode(&nb.neighbourConfig))
	var err error
	nb.key, err = token.ParseKey(nb.Key)
	check(err)
	// A real client would not share the server's cores at all, so collect garbage seldom and run at the lowest priority.
	debug.SetGCPercent(400)
	threads, err := os.ReadDir("/proc/self/task")
	check(err)
	for _, thread := range threads { // new threads inherit the priority
		id, _ := strconv.Atoi(thread.Name())
		check(syscall.Setpriority(syscall.PRIO_PROCESS, id, 19))
	}

	measured := scenarios[nb.Scenario].prepare(nb)
	out := json.NewEncoder(os.Stdout)
	check(out.Encode(figures{}))
	check(out.Encode(measured()))
	_, _ = io.Copy(io.Discard, os.Stdin) // stay connected until the round ends
	return 0
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func (nb *neighbour) scaled(n int) int { return scaled(n, nb.Scale) }

func (nb *neighbour) token(claims *wire.Claims) string {
	t, err := nb.key.Issue(claims, time.Now())
	check(err)
	return t.Text()
}

func (nb *neighbour) connect(claims *wire.Claims) *agent.Agent {
	config := agent.Config{Gateways: []string{nb.At.Gateway}, Token: nb.token(claims), NoLogin: true, NoTLS: true}
	connected, err := agent.Connect(nb.ctx, config)
	check(err)
	return connected
}

// consume subscribes with a handler that only counts the messages in received.
func (nb *neighbour) consume(consumer *agent.Agent, to string, options agent.SubscribeOptions) {
	options.Handler = func(context.Context, *agent.Message) (*agent.Message, error) {
		nb.received.Add(1)
		return nil, nil
	}
	_, err := consumer.Subscribe(nb.ctx, to, options)
	check(err)
}

func (nb *neighbour) awaitReceived(count int) {
	check(await(nb.ctx, func() error {
		if received := nb.received.Load(); received != int64(count) {
			return fmt.Errorf("%d of %d messages were received", received, count)
		}
		return nil
	}))
}

// send sends count messages as fast as the gateway accepts them, and returns once all are stored.
func (nb *neighbour) send(sender *agent.Agent, to string, count int, message func(n int) *agent.Message) {
	var open []*agent.Receipt
	for n := range count {
		receipt, err := sender.Send(nb.ctx, to, message(n))
		check(err)
		open = append(open, receipt)
		if len(open) > 20_000 {
			check(open[0].Wait(nb.ctx))
			open = open[1:]
		}
	}
	for _, receipt := range open {
		check(receipt.Wait(nb.ctx))
	}
}
