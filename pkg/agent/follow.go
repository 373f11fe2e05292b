package agent

import (
	"context"
	"errors"
	"time"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/wire"
)

// followWaits are the waits before Follow calls its function again after a failure; the last repeats.
var followWaits = []time.Duration{100 * time.Millisecond, time.Second, 2 * time.Second, 5 * time.Second, 15 * time.Second}

// Follow keeps a program in step with one topic's retained value, such as a terminal's desired settings.
// It calls apply with the present value, and again after each change. While the topic has no
// value, the message's Body is empty. Calls do not overlap.
//
// The last call is always for the latest value, through reconnections and a gateway's failures. Values
// that are replaced while apply is running are skipped. If apply fails or panics, it is called again
// after a wait, or as soon as there is a newer value. The end of a value's time to live causes no call.
//
// Follow waits for a connection if there is none. It returns when ctx or the Agent ends, or if the gateway refuses the subscription.
func (a *Agent) Follow(ctx context.Context, topic string, apply func(ctx context.Context, m *Message) error) error {
	f := &follower{agent: a, changed: await.NewSignal()}
	for {
		sub, err := a.subscribe(ctx, topic, SubscribeOptions{Handler: f.take}, wire.Retained_RETAINED_STATE)
		if err == nil {
			err = f.run(ctx, sub, apply)
			a.mu.Lock()
			sub.stopDeliveries()
			sub.cancel()
			a.mu.Unlock()
		}
		// Both refusals end when the cluster's upgrade does.
		temporary := errors.Is(err, ErrBusy) || errors.Is(err, ErrUnsupported) && f.applied != nil
		if !temporary {
			return err
		}
		a.log.Warn("cannot follow a retained value yet", "topic", topic, "cause", err)
		await.Sleep(ctx, followWaits[1])
	}
}

// A follower is the state of one call of Follow.
type follower struct {
	agent   *Agent
	changed await.Signal
	latest  *Message // guarded by Agent.mu
	applied *Message
}

// take is the subscription's handler. Messages from different senders may reach it in any order, so it goes by their versions.
func (f *follower) take(_ context.Context, m *Message) (*Message, error) {
	f.agent.mu.Lock()
	defer f.agent.mu.Unlock()
	// The end of a time to live has no version of its own.
	expired := f.latest != nil && m.Version == f.latest.Version && len(m.Body) == 0
	if m.Version != 0 && (f.latest == nil || m.Version > f.latest.Version || expired) {
		f.latest = m.clone()
		f.changed.Notify()
	}
	return nil, nil
}

// run applies the latest value whenever that differs from the one applied last, until ctx or the subscription ends.
func (f *follower) run(ctx context.Context, sub *Subscription, apply func(context.Context, *Message) error) error {
	a := f.agent
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, agentKey{}, a))
	defer cancel(nil)
	defer context.AfterFunc(a.ctx, func() { cancel(context.Cause(a.ctx)) })()
	var retry <-chan time.Time
	for failures := 0; ; {
		a.mu.Lock()
		latest := f.latest
		a.mu.Unlock()
		stillAbsent := failures == 0 && f.applied != nil && len(f.applied.Body) == 0 && len(latest.Body) == 0
		if latest != nil && latest != f.applied && !stillAbsent {
			_, err := a.runHandler(ctx, func(ctx context.Context, m *Message) (*Message, error) { return nil, apply(ctx, m) }, latest.clone())
			if err == nil {
				f.applied = latest
				failures = 0
			} else {
				retry = time.After(followWaits[min(failures, len(followWaits)-1)])
				failures++
			}
		}
		select {
		case <-f.changed:
		case <-retry:
		case <-sub.Done():
			return sub.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
