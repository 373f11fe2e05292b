//go:build linux

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/natlab"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	senders, consumers = 4, 4
	plainQueues        = 8 // so that every gateway owns some
	sendEvery          = 100 * time.Millisecond

	// finished is the load's report that all its sends have receipts.
	finished What = "finished"
)

// persistentFlows returns what each sender sends to, and the places where that must arrive.
func persistentFlows() map[string][]string {
	flows := map[string][]string{
		"consumer-0":  {"consumer-0"},
		"topic:both":  {"durable-1", "durable-2"},
		"queue:split": {"queue:left", "queue:right"}, // by the workers' transactions
	}
	for i := range plainQueues {
		flows[fmt.Sprint("queue:", i)] = []string{fmt.Sprint("queue:", i)}
	}
	return flows
}

// lanes returns how many ways there are from a sender to a place. Beside those of
// persistent messages, each sender notifies and asks each consumer. MQTT clients have their own.
func lanes() (n int) {
	for _, places := range persistentFlows() {
		n += len(places)
	}
	return senders*(n+len(topicsOf(""))+2*consumers) + mqttLanes()
}

// A load is the Agents and the MQTT clients of a run. It is a process of its own, since it lives in the lab.
// It prints each Event, and stops sending when its input ends.
type load struct {
	key   *token.Key
	turns int

	mu  sync.Mutex
	out *json.Encoder
}

func runLoad(keyText string) {
	key, err := token.ParseKey(keyText)
	check(err)
	l := &load{key: key, out: json.NewEncoder(os.Stdout)}
	l.consume()
	l.consumeFleet()
	sending, stop := context.WithCancel(context.Background())
	var work sync.WaitGroup
	for i := range senders {
		a := l.connect(fmt.Sprint("sender-", i), nil)
		for flow, places := range persistentFlows() {
			work.Go(func() { l.send(sending, a, flow, places) })
		}
		for _, topic := range topicsOf(a.Name()) {
			work.Go(func() { l.send(sending, a, topic, []string{orderedPlace}) })
		}
		for c := range consumers {
			work.Go(func() { l.notify(sending, a, fmt.Sprint("consumer-", c)) })
			work.Go(func() { l.ask(sending, a, fmt.Sprint("consumer-", c)) })
		}
	}
	l.startMQTT(sending, &work)
	restless := l.connect("restless", nil)
	work.Go(func() { every(sending, func(n int) { restless.SetOnline(n%10 < 5) }) })
	_, _ = io.Copy(io.Discard, os.Stdin)
	stop()
	work.Wait()
	l.record(Event{What: finished})
	time.Sleep(time.Hour) // the consumers go on until the run ends this process
}

func check(err error) {
	if err != nil {
		log.Fatal("the load cannot go on: ", err)
	}
}

func (l *load) record(e Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.Time = time.Now()
	check(l.out.Encode(e))
}

// connect gives Agents the two balancers in turn, and nothing else to go by.
func (l *load) connect(who string, handlers map[string]agent.Handler) *agent.Agent {
	return l.connectAs(&wire.Claims{Name: who}, handlers)
}

func (l *load) connectAs(claims *wire.Claims, handlers map[string]agent.Handler) *agent.Agent {
	who := claims.Name
	tok, err := l.key.Issue(claims, time.Now())
	check(err)
	l.turns++
	a, err := agent.Connect(context.Background(), agent.Config{
		Server: []string{natlab.ServerIP, natlab.AltIP}[l.turns%2], Token: tok.Text(), Handlers: handlers,
		NoLogin: who == "restless", Logger: slog.With("agent", who),
	})
	check(err)
	go func() {
		<-a.Done()
		check(fmt.Errorf("%s has ended: %w", who, a.Status().Err))
	}()
	return a
}

func (l *load) subscribe(a *agent.Agent, to string, options agent.SubscribeOptions) *agent.Subscription {
	sub, err := a.Subscribe(context.Background(), to, options)
	check(err)
	return sub
}

func (l *load) consume() {
	l.subscribe(l.connect("watcher", nil), name.Presence, agent.SubscribeOptions{Durable: "all", Handler: l.onPresence})
	var agents []*agent.Agent
	for i := range consumers {
		who := fmt.Sprint("consumer-", i)
		agents = append(agents, l.connect(who, map[string]agent.Handler{
			"kept": l.receiver(Received, who, who), "live": l.receiver(Notified, who, who),
			"ask": func(context.Context, *agent.Message) (*agent.Message, error) { return nil, nil },
		}))
	}
	follow := func(i int, to, place, durable string) {
		a := agents[i%consumers]
		l.subscribe(a, to, agent.SubscribeOptions{Durable: durable, Handler: l.receiver(Received, a.Name(), place)})
	}
	for i := range plainQueues + 2 { // two queues have consumers that compete
		queue := fmt.Sprint("queue:", i%plainQueues)
		follow(i+i/plainQueues, queue, queue, "")
	}
	for i, side := range []string{"queue:left", "queue:right"} {
		durable := fmt.Sprint("durable-", i+1)
		follow(i, "topic:both", durable, durable)
		follow(i+2, side, side, "")
		worker := l.connect(fmt.Sprint("worker-", i), nil)
		go l.split(worker, l.subscribe(worker, "queue:split", agent.SubscribeOptions{Ack: agent.ClientAck}))
	}
}

// message carries the Event that its arrival will be.
func message(kind string, e Event) *agent.Message {
	e.Sent = time.Now()
	body, err := json.Marshal(e)
	check(err)
	return &agent.Message{Type: kind, Body: body}
}

func (l *load) receiver(what What, consumer, place string) agent.Handler {
	return func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		l.record(arrival(m, what, consumer, place))
		return nil, nil
	}
}

// arrival returns the Event of a message's arrival at a place.
func arrival(m *agent.Message, what What, consumer, place string) Event {
	var e Event
	check(json.Unmarshal(m.Body, &e))
	e.What, e.Places, e.Consumer = what, []string{place}, consumer
	e.Redelivered, e.Passed = m.Redelivered, m.From != e.Sender
	return e
}

// onPresence takes an event's number as the receipt of the one before, so a gap counts as a loss.
func (l *load) onPresence(_ context.Context, m *agent.Message) (*agent.Message, error) {
	who, n := m.Properties["terminal"].(string), int(m.Properties["sequence"].(int64))
	if base := name.Base(who); base == dispatcher || base == mqttGroup { // An instance name's sequence starts again whenever it has been offline.
		return nil, nil
	}
	e := Event{What: Received, Sender: who, Flow: name.Presence, N: n, Places: []string{name.Presence}, Redelivered: m.Redelivered}
	l.record(e)
	if n > 1 && who == "restless" {
		l.record(Event{What: Kept, Sender: who, Flow: e.Flow, N: n - 1, Places: e.Places})
	}
	return nil, nil
}

// split passes messages on to two queues, in transactions. One that fails comes again.
func (l *load) split(a *agent.Agent, sub *agent.Subscription) {
	prefetchedOnly, cancel := context.WithCancel(context.Background()) // so Receive takes only what is prefetched
	cancel()
	for n := 1; ; n++ {
		m, err := sub.Receive(context.Background())
		check(err)
		tx := a.Begin()
		for ; m != nil; m, _ = sub.Receive(prefetchedOnly) {
			_ = errors.Join(tx.Send("queue:left", m), tx.Ack(m), tx.Send("queue:right", m)) // Commit reports it
		}
		l.record(Event{What: Called, Sender: a.Name(), Flow: "commit", N: n})
		if err := tx.Commit(context.Background()); err != nil {
			slog.Info("a transaction failed", "agent", a.Name(), "cause", err)
		}
		l.record(Event{What: Answered, Sender: a.Name(), Flow: "commit", N: n})
	}
}

func every(ctx context.Context, step func(n int)) {
	ticks := time.NewTicker(sendEvery)
	defer ticks.Stop()
	for n := 1; ctx.Err() == nil; n++ {
		step(n)
		<-ticks.C
	}
}

func (l *load) send(ctx context.Context, a *agent.Agent, flow string, places []string) {
	var receipts sync.WaitGroup
	defer receipts.Wait()
	every(ctx, func(n int) {
		e := Event{What: Called, Sender: a.Name(), Flow: flow, N: n}
		l.record(e)
		m := message("kept", e)
		if places[0] == orderedPlace {
			m.Group, m.Retain, e.Retained = flow, true, true
		}
		receipt, err := a.Send(context.Background(), flow, m)
		check(err)
		receipts.Go(func() {
			e.What, e.Places = Kept, places
			if receipt.Wait(context.Background()) != nil {
				e.What = Refused
			}
			l.record(e)
		})
	})
}

func (l *load) notify(ctx context.Context, a *agent.Agent, to string) {
	every(ctx, func(n int) {
		_ = a.Notify(ctx, to, message("live", Event{Sender: a.Name(), Flow: "notify " + to, N: n}))
	})
}

// ask has requests overlap, as those of an application with users would.
func (l *load) ask(ctx context.Context, a *agent.Agent, to string) {
	every(ctx, func(n int) {
		if n%3 == 0 {
			go func() {
				ctx, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				e := Event{What: Notified, Sender: a.Name(), Flow: "ask " + to, N: n, Places: []string{to}, Sent: time.Now(), Passed: true}
				if reply, err := a.Request(ctx, to, &agent.Message{Type: "ask"}); err == nil {
					e.Consumer = reply.From
					l.record(e)
				}
			}()
		}
	})
}
