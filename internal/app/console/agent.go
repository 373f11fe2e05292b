package console

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// idleTimeout is how long the Agent, and its subscription to positions, stay open after their last use.
	idleTimeout    = 15 * time.Minute
	connectTimeout = 10 * time.Second
)

var errStopping = errors.New("the server is stopping; try again when it is back")

// A lazyAgent holds the console's Agent. It connects on first use, and disconnects when it has been idle.
type lazyAgent struct {
	key    *token.Key
	config agent.Config

	lock      chan struct{} // guards the fields below; a channel, so that a caller can stop waiting for it
	agent     *agent.Agent
	positions *positionCache // nil unless the map is in use
	used      time.Time      // when the Agent was last used
	watched   time.Time      // when positions was last used
	closed    bool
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
	l.used = time.Now()
	if l.agent != nil {
		select {
		case <-l.agent.Done():
			l.disconnect()
		default:
			return use(ctx)
		}
	}
	t, err := l.key.Issue(&wire.Claims{Name: name.Console, Admin: true, Temporary: true}, l.used)
	if err != nil {
		return err
	}
	l.config.Token = t.Text()
	l.config.NoLogin = true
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

// watchPositions returns the cache of the vehicles' positions, and subscribes to them first if necessary.
func (l *lazyAgent) watchPositions(ctx context.Context) (cache *positionCache, err error) {
	err = l.with(ctx, func(ctx context.Context) (err error) {
		if l.positions == nil {
			l.positions, err = subscribePositions(ctx, l.agent)
		}
		cache = l.positions
		l.watched = l.used
		return err
	})
	return cache, err
}

// callGateway sends a request to the gateway's own service, and decodes the reply into answer.
func (l *lazyAgent) callGateway(ctx context.Context, verb string, query, answer proto.Message) error {
	body, err := proto.Marshal(query)
	if err != nil {
		return invalid("a parameter is not UTF-8; encode it as UTF-8")
	}
	a, err := l.get(ctx)
	if err != nil {
		return err
	}
	reply, err := a.Request(ctx, name.Gateway, &agent.Message{Type: verb, Body: body})
	if err != nil {
		return err
	}
	return proto.Unmarshal(reply.Body, answer)
}

// releaseIdle closes the Agent, or just its subscription, if that has been idle. It does nothing while a call holds the lock.
func (l *lazyAgent) releaseIdle(now time.Time) {
	select {
	case l.lock <- struct{}{}:
		defer func() { <-l.lock }()
	default:
		return
	}
	if now.Sub(l.used) > idleTimeout {
		l.disconnect()
	} else if l.positions != nil && now.Sub(l.watched) > idleTimeout {
		ctx, cancel := context.WithTimeout(context.Background(), sampleEvery)
		defer cancel()
		_ = l.positions.subscription.Close(ctx) // it ends on this side even if the gateway does not answer
		l.positions = nil
	}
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
