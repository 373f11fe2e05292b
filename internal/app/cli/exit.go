package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/mooring/mooring/pkg/agent"
)

// Exit statuses.
const (
	statusFailed  = 1
	statusUsage   = 2 // bad usage, setting or selector
	statusNobody  = 3
	statusTimeout = 4
	statusRefused = 5
)

// statuses maps errors to exit statuses. The first match counts.
var statuses = []struct {
	cause  error
	status int
}{
	{agent.ErrRefused, statusRefused},
	{agent.ErrForbidden, statusRefused},
	{agent.ErrNobody, statusNobody},
	{agent.ErrSelector, statusUsage},
	{agent.ErrInvalid, statusUsage},
	{context.DeadlineExceeded, statusTimeout},
}

// An exitError is an error with an explicit exit status.
type exitError struct {
	error
	status int
}

func (e exitError) Unwrap() error { return e.error }

// withStatus gives err an exit status. It returns nil if err is nil.
func withStatus(status int, err error) error {
	if err == nil {
		return nil
	}
	return exitError{error: err, status: status}
}

func usageError(format string, args ...any) error {
	return withStatus(statusUsage, fmt.Errorf(format, args...))
}

func statusOf(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status
	}
	for _, s := range statuses {
		if errors.Is(err, s.cause) {
			return s.status
		}
	}
	return statusFailed
}
