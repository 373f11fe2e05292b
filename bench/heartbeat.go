//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sync/errgroup"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	sources           = 16 // the number of client sockets
	burstSize         = 8  // the datagrams in flight from each socket
	heartbeatInterval = 16 * time.Second
)

// A pinger makes one socket's requests, and checks their answers.
type pinger interface {
	// ask builds the next terminal's request, overwriting buf.
	ask(buf []byte) []byte
	// check fails unless the datagram answers a request that is still open.
	check(answer []byte) error
}

// heartbeat measures a UDP server's CPU time per request, in two phases. The first saturates the server.
// The second is paced like a fleet that sends a heartbeat every 16 s, so the server wakes for every few requests.
func heartbeat(sessions int) measureFunc {
	return func(ctx context.Context, r *round) (figures, error) {
		sessions := r.scaled(sessions)
		found := figures{}
		start := r.startSessions
		if r.side == coturn {
			start = r.startCoturn
		}
		server, all, err := start(ctx, max(sessions/sources, burstSize), found)
		if err != nil {
			return nil, err
		}
		var answers atomic.Int64
		saturated, err := r.load(ctx, server, sources, func(_, measuring context.Context, i int) (err error) {
			for err == nil && measuring.Err() == nil {
				err = all[i].exchange(burstSize, all[i].ask, all[i].check)
				answers.Add(burstSize)
			}
			return err
		}, answers.Load)
		if err != nil {
			return nil, err
		}
		r.trial += "-paced"
		paced, err := r.load(ctx, server, 1, func(_, measuring context.Context, _ int) (err error) {
			began := time.Now()
			for n := 0; err == nil && measuring.Err() == nil; n++ {
				time.Sleep(time.Until(began.Add(heartbeatInterval * time.Duration(n) / time.Duration(sessions))))
				s := all[n%sources]
				err = s.exchange(1, s.ask, s.check)
				answers.Add(1)
			}
			return err
		}, answers.Load)
		if err != nil {
			return nil, err
		}
		found["cpu"] = saturated["cpu"]
		found["per-core"] = 1e6 / saturated["cpu"]
		found["rate"] = saturated["rate"]
		found["paced-cpu"] = paced["cpu"]
		found["paced-rate"] = paced["rate"]
		found["peak"] = server.memory(peakResident)
		return found, nil
	}
}

// A source is one socket, which many terminals share.
type source struct {
	pinger
	conn    *ipv4.PacketConn
	out, in [burstSize]ipv4.Message
}

// dial opens the sources, and calls prepare for all of them concurrently.
func (r *round) dial(ctx context.Context, server string, prepare func(context.Context, *source, int) error) ([]*source, error) {
	all := make([]*source, sources)
	for i := range all {
		conn, err := net.Dial("udp4", server)
		if err != nil {
			return nil, err
		}
		r.atEnd(conn.Close)
		all[i] = &source{conn: ipv4.NewPacketConn(conn.(*net.UDPConn))}
		for j := range burstSize {
			all[i].out[j].Buffers = [][]byte{nil}
			all[i].in[j].Buffers = [][]byte{make([]byte, wire.MaxDatagram)}
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, s := range all {
		group.Go(func() error { return prepare(ctx, s, i) })
	}
	return all, group.Wait()
}

var errLost = errors.New("a datagram or its answer was lost")

// exchange sends n requests, at most burstSize, and reads and checks as many answers.
func (s *source) exchange(n int, ask func(buf []byte) []byte, check func([]byte) error) error {
	for _, m := range s.out[:n] {
		m.Buffers[0] = ask(m.Buffers[0])
	}
	for unsent := s.out[:n]; len(unsent) > 0; {
		sent, err := s.conn.WriteBatch(unsent, 0)
		if err != nil {
			return err
		}
		unsent = unsent[sent:]
	}
	if err := s.conn.SetReadDeadline(time.Now().Add(waitTimeout)); err != nil {
		return err
	}
	for n > 0 {
		got, err := s.conn.ReadBatch(s.in[:n], 0)
		if err != nil {
			return fmt.Errorf("%w: %w", errLost, err)
		}
		for _, m := range s.in[:got] {
			if err := check(m.Buffers[0][:m.N]); err != nil {
				return err
			}
		}
		n -= got
	}
	return nil
}
