// Package share lets one Agent use the folders and local TCP ports of another, over a peer
// connection. [Server] is the side that `mooring serve` runs. [Get], [Put], [Forward] and [Ping]
// are the side of `mooring cp`, `forward` and `ping`. Each stream carries one peerpb.ShareRequest.
package share

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/client/transfer"
	"github.com/mooring/mooring/internal/codec/peerpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	requestTimeout = time.Minute
	dialTimeout    = 5 * time.Second
)

// A Peer is the connection to one caller.
type Peer interface {
	Name() string
	AcceptStream(context.Context) (net.Conn, error)
	Close()
}

// A Server answers pings from anyone, and offers its folders and ports to the callers in Allow.
// The zero Server offers nothing.
type Server struct {
	// Allow holds patterns of names, as in grants.
	Allow   []string
	Folders map[string]Folder
	Ports   []uint16
	// MaxSize, unless zero, is the largest file that it stores.
	MaxSize int64
	// Report, unless nil, is called after each copy, forwarded connection and refusal. Calls may overlap.
	Report func(Event)

	uploads uploads
}

// An Event is a request and its outcome.
type Event struct {
	Caller string
	Action string // get, put or forward
	Target string // a path or a port
	Err    error
}

// Start accepts an Agent's peer connections and serves them, until stop is called.
func (s *Server) Start(a *agent.Agent) (stop func(), err error) {
	listener, err := a.Listen(nil) // anyone may ping; Allow decides on the rest
	if err != nil {
		return nil, fmt.Errorf("taking peer connections: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		defer listener.Close()
		for {
			caller, err := listener.Accept(ctx)
			if err != nil {
				return
			}
			serving.Go(func() { s.Serve(ctx, caller) })
		}
	})
	return func() {
		cancel()
		serving.Wait()
	}, nil
}

// Serve answers a caller until it leaves or ctx ends. Then it closes the connection.
func (s *Server) Serve(ctx context.Context, caller Peer) {
	var streams sync.WaitGroup
	defer streams.Wait()
	defer caller.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		stream, err := caller.AcceptStream(ctx)
		if err != nil {
			return
		}
		streams.Go(func() {
			defer stream.Close()
			s.serveStream(ctx, name.Base(caller.Name()), stream)
		})
	}
}

// serveStream reads a stream's request, checks that the caller is allowed, and carries it out.
func (s *Server) serveStream(ctx context.Context, caller string, stream net.Conn) {
	var req peerpb.ShareRequest
	_ = stream.SetReadDeadline(time.Now().Add(requestTimeout))
	if err := transfer.Read(stream, &req); err != nil {
		transfer.Refuse(stream, fmt.Errorf("the request is unreadable: %w", err))
		return
	}
	_ = stream.SetReadDeadline(time.Time{})

	event := Event{Caller: caller}
	var act func() error
	switch want := req.Want.(type) {
	case *peerpb.ShareRequest_Ping:
		_ = transfer.Write(stream, &peerpb.ShareStep{}) // the caller notices a lost answer
		return
	case *peerpb.ShareRequest_Get:
		event.Action, event.Target = "get", want.Get
		act = func() error { return s.get(stream, want.Get) }
	case *peerpb.ShareRequest_Put:
		event.Action, event.Target = "put", want.Put
		act = func() error { return s.put(stream, &event.Target, req.Name) }
	case *peerpb.ShareRequest_Port:
		event.Action, event.Target = "forward", fmt.Sprint(want.Port)
		act = func() error { return s.forward(ctx, stream, want.Port, req.Check) }
	default:
		transfer.Refuse(stream, wire.Fail(wire.Code_CODE_INVALID, "this request is unknown here; update `mooring serve`"))
		return
	}
	if slices.ContainsFunc(s.Allow, func(pattern string) bool { return name.Match(pattern, caller) }) {
		event.Err = act()
	} else {
		event.Err = forbidden("nothing is offered to %q; run `mooring serve` there with an --allow that covers this name", caller)
	}
	if s.Report != nil && (event.Err != nil || !req.Check) {
		s.Report(event)
	}
	if event.Err != nil {
		transfer.Refuse(stream, event.Err)
	}
}

// forward connects the stream to a local port or, with checkOnly, just says whether that port is offered.
func (s *Server) forward(ctx context.Context, stream net.Conn, port uint32, checkOnly bool) error {
	if !slices.ContainsFunc(s.Ports, func(offered uint16) bool { return uint32(offered) == port }) {
		return forbidden("port %d is not offered; run `mooring serve` there with --port %[1]d", port)
	}
	if checkOnly {
		return transfer.Write(stream, &peerpb.ShareStep{})
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	local, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort("localhost", strconv.Itoa(int(port))))
	if err != nil {
		return fmt.Errorf("port %d is offered, but nothing answers on it: %w", port, err)
	}
	defer local.Close()
	if err := transfer.Write(stream, &peerpb.ShareStep{}); err != nil {
		return err
	}
	splice(ctx, stream, local)
	return nil
}

func forbidden(format string, args ...any) error {
	return wire.Fail(wire.Code_CODE_FORBIDDEN, format, args...)
}
