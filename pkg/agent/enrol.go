package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// The wait before a request of an enrolment is repeated doubles from minEnrolmentWait to maxEnrolmentWait.
	minEnrolmentWait = 100 * time.Millisecond
	maxEnrolmentWait = 2 * time.Second
)

// An Enrolment says which name a new terminal asks for.
type Enrolment struct {
	// Name must match a pattern of the enrolment token, and have no owner yet.
	Name string
	// Secret is optional: at least 16 bytes that only this terminal knows, and that it still has after a restart.
	// With it, a terminal that crashes before it has saved its token keeps the name for however long it is away.
	// Without it, the name is held for five seconds, and is then free again for any terminal to ask for.
	Secret []byte
}

// Enrol trades config.Token, which is an enrolment token, for a token of the name in config.Enrolment. It passes that to
// config.SaveToken, and returns it. It keeps trying until ctx ends, and a lost answer does no harm.
//
// The name belongs to the terminal once SaveToken has returned nil and the gateway has been told, or else once the
// token has connected. Until then the terminal can enrol again. Enrol fails with [ErrForbidden] if the name has an owner or
// is outside the token's patterns, or if the token has reached its limit.
func Enrol(ctx context.Context, config Config) (string, error) {
	_, err := token.Parse(config.Token)
	switch {
	case err != nil:
		return "", fmt.Errorf("%w: %w", ErrRefused, err)
	case !isEnrolmentToken(config.Token):
		return "", fmt.Errorf("%w: this is no enrolment token; issue one with `mooring token NAME --enrol PATTERN`", ErrForbidden)
	case config.Enrolment == nil:
		return "", errorOf(token.ErrOnlyEnrols)
	case config.SaveToken == nil:
		return "", fmt.Errorf("%w: a name is enrolled only once, so its token must be saved; set Config.SaveToken", ErrInvalid)
	}
	a, err := connect(ctx, Config{
		Server: config.Server, Token: config.Token, Logger: config.Logger, Schedule: config.Schedule,
		NoTLS: config.NoTLS, Gateways: config.Gateways, Dial: config.Dial, NoLogin: true,
	})
	if err != nil {
		return "", err
	}
	defer a.Close()

	held := a.token.Load()
	query := &wire.EnrolmentQuery{Name: config.Enrolment.Name, Secret: config.Enrolment.Secret, Lasting: true, Claims: held.Public}
	if len(query.Secret) == 0 {
		query.Secret = []byte(rand.Text())
		query.Lasting = false
	}
	var issued wire.Issued
	if err := a.repeat(ctx, func() error { return a.askRegistry(ctx, "enrol", query, &issued) }); err != nil {
		return "", err
	}
	own, err := held.Unseal(issued.Sealed)
	if err != nil {
		return "", err
	}
	if err := config.SaveToken(own.Text()); err != nil {
		return "", fmt.Errorf("the new token was not saved, so enrol again: %w", err)
	}
	err = a.repeat(ctx, func() error { return a.askRegistry(ctx, "enrolled", query, new(wire.EnrolmentQuery)) })
	if errors.Is(err, ErrForbidden) { // Another terminal has taken the name, and the saved token is revoked.
		return "", err
	}
	if err != nil {
		a.log.Warn("the enrolment is complete only once the new token has connected", "cause", err)
	}
	return own.Text(), nil
}

func isEnrolmentToken(text string) bool {
	t, err := token.Parse(text)
	return err == nil && t.Claims.Enrolment != nil
}

// repeat makes a request that is safe to repeat, until it has an outcome or ctx ends.
func (a *Agent) repeat(ctx context.Context, ask func() error) error {
	for wait := minEnrolmentWait; ; wait = min(2*wait, maxEnrolmentWait) {
		err := ask()
		mayPass := errors.Is(err, ErrBusy) || errors.Is(err, ErrDisconnected) || errors.Is(err, ErrTimeout)
		if !mayPass || errors.Is(err, errOffline) {
			return err
		}
		if !await.Sleep(ctx, wait) {
			return fmt.Errorf("%w; the last try said: %s", interrupted(ctx, "the gateway"), err.Error())
		}
	}
}
