package agent

import (
	"context"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/wire"
)

// The waits after a renewal has failed double between these.
const firstRenewalWait, lastRenewalWait = time.Second, 10 * time.Minute

// startRenewing keeps the token fresh for the life of a link. Most links have no need.
func (a *Agent) startRenewing(l *link) (stop func()) {
	in := l.welcome.RenewIn
	if a.config.SaveToken != nil && a.saved != a.token.Load() {
		in = new(uint64)
	}
	if in == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(a.ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() { a.keepRenewed(ctx, time.Duration(*in)*time.Millisecond) })
	return func() {
		cancel()
		renewer.Wait()
	}
}

func (a *Agent) keepRenewed(ctx context.Context, wait time.Duration) {
	for retry := firstRenewalWait; await.Sleep(ctx, wait); {
		in, err := a.renew(ctx)
		if in != nil {
			wait = time.Duration(*in) * time.Millisecond
		}
		switch {
		case ctx.Err() != nil, err == nil && in == nil:
			return
		case err == nil:
			retry = firstRenewalWait
		default:
			a.log.Warn("the token was not renewed and saved", "cause", err)
			if in == nil || retry < wait {
				wait = retry
			}
			retry = min(2*retry, lastRenewalWait)
		}
	}
}

// renew takes a new token into use, and has it saved. It returns in how many
// milliseconds the next is due, if ever, also when only the saving fails.
func (a *Agent) renew(ctx context.Context) (in *uint64, err error) {
	held := a.token.Load()
	var renewal wire.Renewal
	if err := a.ask(ctx, "renew", &wire.RenewalQuery{Claims: held.Public}, &renewal); err != nil {
		return nil, err
	}
	renewed, err := held.Unseal(renewal.Sealed)
	if err != nil {
		return nil, err
	}
	a.token.Store(renewed)
	if a.uplink != nil {
		a.uplink.SetToken(renewed)
	}
	if a.config.SaveToken == nil {
		a.log.Warn("the token was renewed, and the new one will be lost with this process; set Config.SaveToken")
		return renewal.RenewIn, nil
	}
	if err := a.config.SaveToken(renewed.Text()); err != nil {
		return renewal.RenewIn, err
	}
	a.saved = renewed
	return renewal.RenewIn, a.ask(ctx, "saved", &wire.Saved{KeyId: renewed.Claims.KeyId}, new(wire.Saved))
}
