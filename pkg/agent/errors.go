package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/mooring/mooring/pkg/wire"
)

// The errors of this package match these with [errors.Is]. Their text adds the cause and the remedy.
var (
	// ErrNobody means that no Agent has that name, or that no consumer serves that queue.
	ErrNobody = errors.New("nobody there")
	// ErrLeft means that the other side disconnected before it replied.
	ErrLeft = errors.New("the other side left")
	// ErrBusy means that a limit on work in progress was reached. Try again later.
	ErrBusy = errors.New("busy")
	// ErrHandler means that the other side's handler returned an error, panicked or does not exist.
	ErrHandler = errors.New("the handler failed")
	// ErrTimeout means that no answer came in time. If the context's deadline passed, the error
	// also matches [context.DeadlineExceeded].
	ErrTimeout = errors.New("timed out")
	// ErrDisconnected means that this Agent is offline, or lost its connection while it waited for a reply.
	ErrDisconnected = errors.New("no connection to a gateway")

	// ErrRefused means that the token is wrong, expired, revoked or from another cluster.
	ErrRefused = errors.New("refused")
	// ErrForbidden means that the token has no grant for the operation.
	ErrForbidden = errors.New("forbidden")
	// ErrReplaced means that another Agent connected under this name, which ended this one.
	ErrReplaced = errors.New("replaced")
	// ErrClosed means that the Agent or the subscription has ended.
	ErrClosed = errors.New("closed")

	// ErrInvalid means that a name, a message or an option is not well formed.
	ErrInvalid = errors.New("invalid")
	// ErrUnsupported means that the gateway is of an earlier release, which lacks what was asked for.
	ErrUnsupported = errors.New("not supported")
	// ErrSelector means that a selector does not compile. The error's text gives the column.
	ErrSelector = errors.New("bad selector")
	// ErrTooLarge means that a message or a transaction is over its size limit.
	ErrTooLarge = errors.New("too large")
	// ErrQueueFull means that the queue, or the gateway as a whole, has reached its limit.
	ErrQueueFull = errors.New("queue full")
	// ErrDiskFull means that the gateway's disk is short of space.
	ErrDiskFull = errors.New("disk full")
	// ErrRolledBack means that a transaction failed because its messages had meanwhile gone to another consumer.
	ErrRolledBack = errors.New("rolled back")
)

var errOffline = fmt.Errorf("%w: the Agent is offline; call SetOnline(true)", ErrDisconnected)

var errEarlierGateway = fmt.Errorf("%w: the gateway is of an earlier release, which would ignore a part of this; upgrade it", ErrUnsupported)

// errUnchecked is the error of a resent call that a gateway was too busy to compare with what it has stored.
var errUnchecked = fmt.Errorf("%w: the outcome is unknown, since the connection was lost", ErrTimeout)

var sentinels = map[wire.Code]error{
	wire.Code_CODE_NOBODY:      ErrNobody,
	wire.Code_CODE_LEFT:        ErrLeft,
	wire.Code_CODE_BUSY:        ErrBusy,
	wire.Code_CODE_HANDLER:     ErrHandler,
	wire.Code_CODE_TIMEOUT:     ErrTimeout,
	wire.Code_CODE_FORBIDDEN:   ErrForbidden,
	wire.Code_CODE_INVALID:     ErrInvalid,
	wire.Code_CODE_TOO_LARGE:   ErrTooLarge,
	wire.Code_CODE_QUEUE_FULL:  ErrQueueFull,
	wire.Code_CODE_DISK_FULL:   ErrDiskFull,
	wire.Code_CODE_ROLLED_BACK: ErrRolledBack,
	wire.Code_CODE_SELECTOR:    ErrSelector,
	wire.Code_CODE_REFUSED:     ErrRefused,
	wire.Code_CODE_REPLACED:    ErrReplaced,
}

// errorOf converts a failure from the wire into an error that matches its sentinel. Nil gives nil.
func errorOf(f *wire.Failure) error {
	if f == nil {
		return nil
	}
	if sentinel, ok := sentinels[f.Code]; ok {
		return fmt.Errorf("%w: %s", sentinel, f.Text)
	}
	return errors.New(f.Text)
}

// A sentinelError has the text of its cause, and matches the sentinel too.
type sentinelError struct{ sentinel, cause error }

func (e sentinelError) Error() string   { return e.cause.Error() }
func (e sentinelError) Unwrap() []error { return []error{e.sentinel, e.cause} }

// interrupted returns the error for a wait that ctx has ended.
func interrupted(ctx context.Context, waitingFor string) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return timeoutError(waitingFor)
	}
	return fmt.Errorf("waiting for %s: %w", waitingFor, ctx.Err())
}

// A timeoutError holds what was being waited for.
type timeoutError string

func (e timeoutError) Error() string { return "timed out waiting for " + string(e) }
func (timeoutError) Unwrap() []error { return []error{ErrTimeout, context.DeadlineExceeded} }
