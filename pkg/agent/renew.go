package agent

import (
	"context"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/wire"
)

// The wait after a failed renewal doubles from minRenewalWait to maxRenewalWait.
const (
	minRenewalWait = time.Second
	maxRenewalWait = 10 * time.Minute
)

// startRenewing runs renewLoop for the life of a connection, if the gateway has said that the
// token will need renewal or if an earlier renewal has not been saved. Usually neither is the case.
func (a *Agent) startRenewing(conn *connection) (stop func()) {
	in := conn.welcome.RenewIn // milliseconds, or nil for never
	if a.config.SaveToken != nil && a.savedToken != a.token.Load() {
		in = new(uint64) // at once
	}
	if in == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(a.ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() { a.renewLoop(ctx, time.Duration(*in)*time.Millisecond) })
	return func() {
		cancel()
		renewer.Wait()
	}
}

// renewLoop renews the token after wait, and then as often as the gateway says, until ctx ends.
func (a *Agent) renewLoop(ctx context.Context, wait time.Duration) {
	for retry := minRenewalWait; await.Sleep(ctx, wait); {
		in, err := a.renew(ctx)
		if in != nil {
			wait = time.Duration(*in) * time.Millisecond
		}
		switch {
		case ctx.Err() != nil, err == nil && in == nil:
			return
		case err == nil:
			retry = minRenewalWait
		default:
			a.log.Warn("the token was not renewed and saved", "cause", err)
			if in == nil || retry < wait {
				wait = retry
			}
			retry = min(2*retry, maxRenewalWait)
		}
	}
}

// renew fetches a new token, starts to use it, and calls Config.SaveToken. It returns the
// milliseconds until the next renewal, or nil for never, even if only the saving has failed.
func (a *Agent) renew(ctx context.Context) (in *uint64, err error) {
	held := a.token.Load()
	var renewal wire.Renewal
	if err := a.askGateway(ctx, "renew", &wire.RenewalQuery{Claims: held.Public}, &renewal); err != nil {
		return nil, err
	}
	renewed, err := held.Unseal(renewal.Sealed)
	if err != nil {
		return nil, err
	}
	a.token.Store(renewed)
	if a.login != nil {
		a.login.SetToken(renewed)
	}
	if a.config.SaveToken == nil {
		a.log.Warn("the token was renewed, and the new one will be lost with this process; set Config.SaveToken")
		return renewal.RenewIn, nil
	}
	if err := a.config.SaveToken(renewed.Text()); err != nil {
		return renewal.RenewIn, err
	}
	a.savedToken = renewed
	return renewal.RenewIn, a.askGateway(ctx, "saved", &wire.Saved{KeyId: renewed.Claims.KeyId}, new(wire.Saved))
}
