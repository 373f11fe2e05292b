package loginclient

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// DefaultPort is the balancer's usual port, for UDP and TCP.
const DefaultPort = 7400

// askTimeout bounds a request over TCP, and a DNS lookup.
const askTimeout = 5 * time.Second

// Gateways asks the balancer at HOST[:PORT] for gateways, over TCP.
// Without an error it returns at least one "host:port", the best first.
func Gateways(ctx context.Context, server string) ([]string, error) {
	address, err := socket.WithPort(server, DefaultPort)
	if err != nil {
		return nil, err
	}
	gateways, err := askOverTCP(ctx, socket.OS{}, address)
	if err == nil && len(gateways) == 0 {
		err = fmt.Errorf("the balancer at %s knows no live gateway; check that one runs and reports to it", address)
	}
	return gateways, err
}

func askOverTCP(ctx context.Context, network socket.Network, address string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	gateways, err := requestGateways(ctx, network, address)
	if err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return nil, fmt.Errorf("cannot reach the balancer at %s: %w", address, err)
	}
	return gateways, nil
}

// requestGateways sends one Locate over a new TCP connection, and returns the well-formed
// addresses in the answer.
func requestGateways(ctx context.Context, network socket.Network, address string) ([]string, error) {
	conn, err := network.DialTCP(ctx, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	id := rand.Uint64()
	if err := socket.WriteDatagram(conn, wire.NewDatagram(wire.DatagramLocate, id, nil, wire.MinRequestSize)); err != nil {
		return nil, err
	}
	answer, err := socket.ReadDatagram(conn)
	if err != nil {
		return nil, fmt.Errorf("what listens there does not answer like a balancer: %w", err)
	}
	d, err := wire.ParseDatagram(answer)
	if err != nil {
		return nil, err
	}
	var located wire.Located
	if d.Kind != wire.DatagramLocated || d.ID != id || wire.UnmarshalPadded(d.Body, &located) != nil {
		return nil, errors.New("what listens there does not answer like a balancer")
	}
	return slices.DeleteFunc(located.Gateways, func(g string) bool {
		_, _, err := socket.Split(g)
		return err != nil
	}), nil
}
