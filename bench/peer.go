//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// peerStream measures one stream between two Agents in this process. To measure the relay, the Agents
// run without a login session. They then have no UDP socket, and so cannot find a direct path.
func peerStream(direct bool) measureFunc {
	return func(ctx context.Context, r *round) (figures, error) {
		m, err := r.startMooring(setup{tls: true})
		if err != nil {
			return nil, err
		}
		peer, near, far, err := r.openStream(ctx, m, direct)
		if err != nil {
			return nil, err
		}
		var sent int64
		var received byteCount
		found, err := r.load(ctx, m.running, 2, func(ctx, measuring context.Context, i int) error {
			defer context.AfterFunc(ctx, peer.Close)()
			if i == 0 {
				_, err := io.Copy(&received, far)
				return err
			}
			for block := make([]byte, 64<<10); measuring.Err() == nil; sent += int64(len(block)) {
				if _, err := near.Write(block); err != nil {
					return err
				}
			}
			return near.(interface{ CloseWrite() error }).CloseWrite()
		}, received.Load)
		if err == nil && (received.Load() != sent || peer.Path().Direct != direct) {
			err = fmt.Errorf("%d of %d bytes arrived, and the path is %v", received.Load(), sent, peer.Path())
		}
		return found, err
	}
}

func (r *round) openStream(ctx context.Context, m *mooring, direct bool) (caller *agent.Peer, near, far net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	var ends [2]*agent.Agent
	for i := range ends {
		ends[i], err = m.agent(ctx, 0, &wire.Claims{Name: named("end", i)}, agent.Config{NoLogin: !direct})
		if err != nil {
			return nil, nil, nil, err
		}
		r.atEnd(func() error {
			ends[i].Close()
			return nil
		})
	}
	listener, err := ends[1].Listen(nil)
	if err != nil {
		return nil, nil, nil, err
	}
	if caller, err = ends[0].Dial(ctx, ends[1].Name()); err != nil {
		return nil, nil, nil, err
	}
	callee, err := listener.Accept(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	if err := await(ctx, func() error {
		if caller.Path().Direct != direct || callee.Path().Direct != direct {
			return errors.New("the peers are not on the path to measure")
		}
		return nil
	}); err != nil {
		return nil, nil, nil, err
	}
	if near, err = caller.OpenStream(ctx); err == nil {
		far, err = callee.AcceptStream(ctx)
	}
	return caller, near, far, err
}

type byteCount struct{ atomic.Int64 }

func (c *byteCount) Write(b []byte) (int, error) {
	c.Add(int64(len(b)))
	return len(b), nil
}
