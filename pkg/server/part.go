package server

import (
	"context"
	"errors"
	"net"
	"sync"
)

// A part is a piece of a Server, such as a tier or a listener. Any of its functions may be nil.
type part struct {
	run   func(context.Context) error // works until the context ends
	close func() error                // is called after run, or in place of it
	ready func() error                // counts for /readyz

	// warm replaces ready in the wait at the start, and does not count for /readyz. It is for a part that has no
	// readiness, or whose readiness depends on processes that are usually started after this one.
	warm func() bool
}

// starting reports whether the start must still wait for the part.
func (p part) starting() bool {
	if p.warm != nil {
		return !p.warm()
	}
	return p.ready != nil && p.ready() != nil
}

func (s *Server) add(p part) {
	if p.close != nil {
		p.close = sync.OnceValue(p.close) // Close may follow Run
	}
	s.parts = append(s.parts, p)
}

// start runs the part until stop is called, and calls ended if it returns sooner.
func (p part) start(ctx context.Context, ended func()) (stop func() error) {
	if p.run == nil {
		return p.release
	}
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() {
		defer ended()
		result <- p.run(ctx)
	}()
	return func() error {
		cancel()
		return errors.Join(<-result, p.release())
	}
}

func (p part) release() error {
	if p.close == nil {
		return nil
	}
	if err := p.close(); !errors.Is(err, net.ErrClosed) { // most parts close their own sockets
		return err
	}
	return nil
}
