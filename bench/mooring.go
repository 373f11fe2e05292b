//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	mooringTopic = "topic:news"
	mooringQueue = "queue:jobs"
)

// A mooring is the broker of Mooring's side. Its servers have their default settings, except as the setup requires.
type mooring struct {
	addresses
	setup
	key      *token.Key
	gateways []string
	running  processes
}

func newMooring(s setup) *mooring { return &mooring{setup: s, key: token.NewKey()} }

// addresses is the JSON line that a server prints once it is ready.
type addresses struct {
	Balancer, Login, Gateway, HTTP, STOMP, OpenWire, MQTT string
	JT808, GT06, H02, Teltonika, Queclink                 string
}

func (s setup) flags() []string {
	flags := []string{fmt.Sprint("--gateway.tls=", s.tls)}
	if s.store {
		flags = append(flags, "--queues.max-messages=10000000")
	}
	return flags
}

// startMooring runs `mooring up`.
func (r *round) startMooring(s setup, settings ...string) (*mooring, error) {
	m := newMooring(s)
	p, at, err := r.startTier(m.key, "mooring", slices.Concat([]string{"up"}, s.flags(), settings)...)
	m.running = processes{p}
	m.addresses = at
	m.gateways = []string{at.Gateway}
	return m, err
}

// startUDPTiers runs a balancer and a login server, for gateways that run as separate processes.
func (r *round) startUDPTiers(m *mooring) (err error) {
	_, m.addresses, err = r.startTier(m.key, "lbserver")
	if err != nil {
		return err
	}
	_, _, err = r.startTier(m.key, "loginserver", "--balancers="+m.Balancer)
	return err
}

// startTier runs one of Mooring's programs on free ports, unless args name others, and waits until it is ready.
func (r *round) startTier(key *token.Key, role string, args ...string) (*process, addresses, error) {
	args = append([]string{"--json", "--balancer.port=0", "--login.port=0", "--gateway.port=0", "--http.listen=0"}, args...)
	for _, setting := range r.set {
		args = append(args, "--"+setting)
	}
	var at addresses
	p, err := r.startRole(role, []string{"MOORING_KEY=" + key.Text()}, args...)
	if err != nil {
		return nil, at, err
	}
	if err := json.NewDecoder(p.out).Decode(&at); err != nil {
		return nil, at, fmt.Errorf("%s did not start: %w", role, err)
	}
	return p, at, nil
}

func (m *mooring) servers() processes { return m.running }

// agent issues a token with the given claims, and connects an Agent directly to the nth gateway.
func (m *mooring) agent(ctx context.Context, n int, claims *wire.Claims, config agent.Config) (*agent.Agent, error) {
	t, err := m.key.Issue(claims, time.Now())
	if err != nil {
		return nil, err
	}
	config.Server = m.Balancer
	config.Gateways = []string{m.gateways[n%len(m.gateways)]}
	config.Token = t.Text()
	config.NoTLS = !m.tls
	return agent.Connect(ctx, config)
}

func (m *mooring) admin(ctx context.Context) (*agent.Agent, error) {
	return m.agent(ctx, 0, &wire.Claims{Name: "admin", Admin: true}, agent.Config{NoLogin: true})
}

func (m *mooring) connect(ctx context.Context, c clientConfig) (client, error) {
	var handler agent.Handler
	if c.echo {
		handler = func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			return &agent.Message{Body: m.Body}, nil
		}
	} else if c.receive != nil {
		handler = func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			c.receive(m.Body)
			return nil, nil
		}
	}
	config := agent.Config{ReuseMessages: c.receive != nil && !m.copies, NoLogin: true}
	if handler != nil && !c.topic {
		config.Handlers = map[string]agent.Handler{"*": handler}
	}
	a, err := m.agent(ctx, c.server, &wire.Claims{Name: c.name}, config)
	if err == nil && c.topic {
		if _, err = a.Subscribe(ctx, mooringTopic, agent.SubscribeOptions{Handler: handler}); err != nil {
			a.Close()
		}
	}
	return mooringClient{a}, err
}

// awaitOnline waits until the gateway counts at least n names as online.
func (m *mooring) awaitOnline(ctx context.Context, n int) error {
	return await(ctx, func() error {
		online, err := m.sum("mooring_gateway_online")
		if err == nil && int(online) < n {
			return fmt.Errorf("the gateway counts %v of %d as online", online, n)
		}
		return err
	})
}

// sum adds up the series of one of the gateway's gauges or counters.
func (m *mooring) sum(family string) (sum float64, _ error) {
	response, err := http.Get("http://" + m.HTTP + "/metrics")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	for _, metric := range families[family].GetMetric() {
		sum += metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
	}
	return sum, err
}

func (m *mooring) stored(ctx context.Context) (n int64, err error) {
	admin, err := m.admin(ctx)
	if err != nil {
		return 0, err
	}
	defer admin.Close()
	for q, err := range admin.Queues(ctx) {
		if err != nil {
			return 0, err
		}
		n += int64(q.Messages)
	}
	return n, nil
}

type mooringClient struct{ *agent.Agent }

func (c mooringClient) notify(ctx context.Context, to string, body []byte) error {
	return c.Notify(ctx, to, &agent.Message{Body: body})
}

func (c mooringClient) publish(ctx context.Context, body []byte) error {
	return c.notify(ctx, mooringTopic, body)
}

func (c mooringClient) request(ctx context.Context, to string, body []byte) ([]byte, error) {
	reply, err := c.Request(ctx, to, &agent.Message{Body: body})
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}

func (c mooringClient) send(ctx context.Context, body []byte) (receipt, error) {
	return c.Send(ctx, mooringQueue, &agent.Message{Body: body})
}

func (c mooringClient) close() { c.Close() }
