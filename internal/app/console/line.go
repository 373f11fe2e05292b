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
	ownName = name.Console
	// idleAfter is how long the Agent, and its subscription to positions, outlast their use.
	idleAfter   = 15 * time.Minute
	connectTime = 10 * time.Second
)

var errStopping = errors.New("the server is stopping; try again when it is back")

// A line is the console's Agent, for as long as it is wanted.
type line struct {
	key    *token.Key
	config agent.Config

	turn          chan struct{} // a lock that a caller can give up waiting for
	agent         *agent.Agent
	tracks        *tracks // nil unless the map is in use
	used, watched time.Time
	closed        bool
}

// with calls use with the lock held and the Agent connected.
func (l *line) with(ctx context.Context, use func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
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
			l.hangUp()
		default:
			return use(ctx)
		}
	}
	t, err := l.key.Issue(&wire.Claims{Name: ownName, Admin: true, Temporary: true}, l.used)
	if err != nil {
		return err
	}
	l.config.Token, l.config.NoLogin = t.Text(), true
	if l.agent, err = agent.Connect(ctx, l.config); err != nil {
		return err
	}
	return use(ctx)
}

func (l *line) get(ctx context.Context) (a *agent.Agent, err error) {
	err = l.with(ctx, func(context.Context) error {
		a = l.agent
		return nil
	})
	return a, err
}

// watch returns the vehicles' positions, which it starts to follow if need be.
func (l *line) watch(ctx context.Context) (t *tracks, err error) {
	err = l.with(ctx, func(ctx context.Context) (err error) {
		if l.tracks == nil {
			l.tracks, err = follow(ctx, l.agent)
		}
		t, l.watched = l.tracks, l.used
		return err
	})
	return t, err
}

// ask makes one of the gateway's service requests.
func (l *line) ask(ctx context.Context, verb string, query, answer proto.Message) error {
	body, err := proto.Marshal(query)
	if err != nil {
		return invalid("a parameter is not UTF-8; encode it so")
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

// rest gives up what has not been used lately.
func (l *line) rest(now time.Time) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	default:
		return
	}
	if now.Sub(l.used) > idleAfter {
		l.hangUp()
	} else if l.tracks != nil && now.Sub(l.watched) > idleAfter {
		ctx, cancel := context.WithTimeout(context.Background(), sampleEvery)
		defer cancel()
		_ = l.tracks.subscription.Close(ctx) // it has ended here, whether or not the gateway answers
		l.tracks = nil
	}
}

func (l *line) hangUp() {
	if l.agent != nil {
		l.agent.Close()
	}
	l.agent, l.tracks = nil, nil
}

func (l *line) close() {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	l.closed = true
	l.hangUp()
}
