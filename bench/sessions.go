//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

// startSessions runs a login server, which reports to a gateway in another process, and logs in
// perSource terminals from each source. It adds the cost of the logins to found.
func (r *round) startSessions(ctx context.Context, perSource int, found figures) (processes, []*source, error) {
	m, err := r.startMooring(setup{tls: true})
	if err != nil {
		return nil, nil, err
	}
	login, at, err := r.startTier(m.key, "loginserver",
		"--balancers="+m.Balancer, "--login.rate=1000000", "--login.max-heartbeat=1h")
	if err != nil {
		return nil, nil, err
	}
	server := processes{login}
	all, err := r.dial(ctx, at.Login, func(ctx context.Context, s *source, i int) error {
		t := &terminals{open: make(map[uint64]*noise.Channel)}
		s.pinger = t
		for first := 0; first < perSource && ctx.Err() == nil; first += burstSize {
			if err := t.logIn(s, m.key, i*perSource+first, min(burstSize, perSource-first)); err != nil {
				return err
			}
		}
		// A random order keeps the server from finding its sessions in the processor's cache.
		mathrand.Shuffle(len(t.all), func(i, j int) { t.all[i], t.all[j] = t.all[j], t.all[i] })
		return ctx.Err()
	})
	if err != nil {
		return nil, nil, err
	}
	sessions := perSource * sources
	if err := m.awaitOnline(ctx, sessions); err != nil {
		return nil, nil, err
	}
	found["login-cpu"] = micros(server.cpu()) / float64(sessions)
	found["gateway-peak"] = m.running.memory(peakResident)
	return server, all, server.awaitIdle(ctx, r.length)
}

// terminals is the pinger for Mooring, and holds the login sessions of one source. It speaks the
// protocol of docs/protocol-udp.md directly, because an Agent would need a socket for each session.
type terminals struct {
	all  []terminal
	next int
	open map[uint64]*noise.Channel // the sessions that await an answer
	echo wire.Echo
}

type terminal struct {
	id      uint64
	channel *noise.Channel
}

// heartbeatPulse promises the next heartbeat only within an hour, so that the first terminals to log in
// need not send heartbeats while the others are logging in.
var heartbeatPulse = &wire.Pulse{
	Purpose:      wire.Purpose_PURPOSE_HEARTBEAT,
	Try:          1,
	WithinMillis: 3_600_000,
	RttMicros:    20_000,
	Kind:         wire.NatKind_NAT_KIND_PORT_RESTRICTED,
	Mapping:      wire.NatBehavior_NAT_BEHAVIOR_ENDPOINT_INDEPENDENT,
	Filtering:    wire.NatBehavior_NAT_BEHAVIOR_ADDRESS_AND_PORT_DEPENDENT,
}

// logIn adds n sessions, each with a token of its own, and confirms them with a heartbeat.
func (t *terminals) logIn(s *source, key *token.Key, first, n int) error {
	initiators := make(map[uint64]*noise.Initiator)
	var requests [][]byte
	for i := range n {
		tok, err := key.Issue(&wire.Claims{Name: named("terminal", first+i)}, time.Now())
		if err != nil {
			return err
		}
		id := mathrand.Uint64()
		var ephemeral noise.Ephemeral
		rand.Read(ephemeral[:])
		initiators[id], err = noise.Initiate(id, tok, ephemeral, nil)
		if err != nil {
			return err
		}
		login := &wire.Login{Try: 1, Claims: tok.Public, Handshake: initiators[id].First}
		requests = append(requests, wire.NewDatagram(wire.DatagramLogin, id, login, wire.MinRequestSize))
	}
	t.next = len(t.all)
	err := s.exchange(n, func([]byte) (request []byte) {
		request, requests = requests[0], requests[1:]
		return request
	}, func(answer []byte) error {
		d, _ := wire.ParseDatagram(answer)
		if d.Kind != wire.DatagramLoginAnswer || initiators[d.ID] == nil {
			return fmt.Errorf("a login was answered with %x", answer)
		}
		payload, channel, err := initiators[d.ID].Finish(d.Body)
		if err != nil {
			return err
		}
		var result wire.LoginResult
		if wire.UnmarshalPadded(payload, &result) != nil || result.Refusal != 0 {
			return fmt.Errorf("a login was refused: %v", result.Refusal)
		}
		t.all = append(t.all, terminal{id: d.ID, channel: channel})
		return nil
	})
	if err != nil {
		return err
	}
	return s.exchange(n, t.ask, t.check)
}

func (t *terminals) ask(buf []byte) []byte {
	next := t.all[t.next%len(t.all)]
	t.next++
	t.open[next.id] = next.channel
	return next.channel.Seal(buf, heartbeatPulse, wire.EchoSize)
}

func (t *terminals) check(answer []byte) error {
	d, _ := wire.ParseDatagram(answer)
	channel := t.open[d.ID]
	if channel == nil {
		return fmt.Errorf("nobody asked for %x", answer)
	}
	delete(t.open, d.ID)
	_, err := channel.Open(answer, &t.echo)
	if err == nil && t.echo.Kind != wire.EchoKind_ECHO_KIND_CONTROL {
		err = fmt.Errorf("a heartbeat was answered with %v", t.echo.Kind)
	}
	return err
}
