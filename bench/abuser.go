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

// An abuseOrder is what the abuser's process is told.
type abuseOrder struct {
	Abuse, Key string
	At         addresses
	Scale      float64
	Length     time.Duration
}

// An abuser is the client beside the bystander. It has a process of its own, and any error ends that.
type abuser struct {
	abuseOrder
	ctx      context.Context
	key      *token.Key
	received atomic.Int64
}

// playAbuser is the role of that process. It reports once when the abuse begins, and once with its figures.
func playAbuser() int {
	a := &abuser{ctx: context.Background()}
	check(json.NewDecoder(os.Stdin).Decode(&a.abuseOrder))
	var err error
	a.key, err = token.ParseKey(a.Key)
	check(err)
	// A real client would not share the server's cores at all.
	debug.SetGCPercent(400)
	threads, err := os.ReadDir("/proc/self/task")
	check(err)
	for _, thread := range threads { // New threads inherit it.
		id, _ := strconv.Atoi(thread.Name())
		check(syscall.Setpriority(syscall.PRIO_PROCESS, id, 19))
	}

	abuse := abuses[a.Abuse].prepare(a)
	out := json.NewEncoder(os.Stdout)
	check(out.Encode(figures{}))
	check(out.Encode(abuse()))
	_, _ = io.Copy(io.Discard, os.Stdin) // It stays connected until the round ends it.
	return 0
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func (a *abuser) scaled(n int) int { return scaled(n, a.Scale) }

func (a *abuser) token(claims *wire.Claims) string {
	t, err := a.key.Issue(claims, time.Now())
	check(err)
	return t.Text()
}

func (a *abuser) connect(claims *wire.Claims) *agent.Agent {
	connected, err := agent.Connect(a.ctx, agent.Config{Gateways: []string{a.At.Gateway}, Token: a.token(claims), NoLogin: true, NoTLS: true})
	check(err)
	return connected
}

// consume subscribes with a handler that counts.
func (a *abuser) consume(consumer *agent.Agent, to string, options agent.SubscribeOptions) {
	options.Handler = func(context.Context, *agent.Message) (*agent.Message, error) {
		a.received.Add(1)
		return nil, nil
	}
	_, err := consumer.Subscribe(a.ctx, to, options)
	check(err)
}

func (a *abuser) awaitReceived(count int) {
	check(await(a.ctx, func() error {
		if received := a.received.Load(); received != int64(count) {
			return fmt.Errorf("%d of %d messages were received", received, count)
		}
		return nil
	}))
}

// send sends so many messages as fast as they are taken, and returns once all are kept.
func (a *abuser) send(sender *agent.Agent, to string, count int, message func(n int) *agent.Message) {
	var open []*agent.Receipt
	for n := range count {
		receipt, err := sender.Send(a.ctx, to, message(n))
		check(err)
		open = append(open, receipt)
		if len(open) > 20_000 {
			check(open[0].Wait(a.ctx))
			open = open[1:]
		}
	}
	for _, receipt := range open {
		check(receipt.Wait(a.ctx))
	}
}
