package console

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const connectTimeout = 10 * time.Second

var errStopping = errors.New("the server is stopping; try again when it is back")

// A lazyAgent holds one of the console's Agents. It connects on first use, and again if the Agent has ended.
type lazyAgent struct {
	key    *token.Key
	config agent.Config
	claims *wire.Claims

	lock      chan struct{} // guards the fields below; a channel, so that a caller can stop waiting for it
	agent     *agent.Agent
	positions *positionCache // nil unless the Agent serves the map
	closed    bool
}

func newLazyAgent(key *token.Key, config agent.Config, claims *wire.Claims) *lazyAgent {
	config.NoLogin = true
	return &lazyAgent{key: key, config: config, claims: claims, lock: make(chan struct{}, 1)}
}

// with calls use with the lock held and the Agent connected.
func (l *lazyAgent) with(ctx context.Context, use func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	select {
	case l.lock <- struct{}{}:
		defer func() { <-l.lock }()
	case <-ctx.Done():
		return fmt.Errorf("waiting for the gateway: %w", ctx.Err())
	}
	if l.closed {
		return errStopping
	}
	if l.agent != nil {
		select {
		case <-l.agent.Done():
			l.disconnect()
		default:
			return use(ctx)
		}
	}
	t, err := l.key.Issue(l.claims, time.Now())
	if err != nil {
		return err
	}
	l.config.Token = t.Text()
	l.agent, err = agent.Connect(ctx, l.config)
	if err != nil {
		return err
	}
	return use(ctx)
}

// get returns the Agent, and connects it first if necessary.
func (l *lazyAgent) get(ctx context.Context) (a *agent.Agent, err error) {
	err = l.with(ctx, func(context.Context) error {
		a = l.agent
		return nil
	})
	return a, err
}

// watchPositions returns the cache of the positions that the Agent sees, and subscribes to them first if necessary.
func (l *lazyAgent) watchPositions(ctx context.Context) (cache *positionCache, err error) {
	err = l.with(ctx, func(ctx context.Context) (err error) {
		if l.positions == nil {
			l.positions, err = subscribePositions(ctx, l.agent)
		}
		cache = l.positions
		return err
	})
	return cache, err
}

// disconnect closes the Agent, if there is one. The caller holds the lock.
func (l *lazyAgent) disconnect() {
	if l.agent != nil {
		l.agent.Close()
	}
	l.agent = nil
	l.positions = nil
}

func (l *lazyAgent) close() {
	l.lock <- struct{}{}
	defer func() { <-l.lock }()
	l.closed = true
	l.disconnect()
}
