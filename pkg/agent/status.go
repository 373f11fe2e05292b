package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/mooring/mooring/pkg/wire"
)

// Status describes an Agent's login session and its connection to a gateway. The two fail and
// recover independently, and messaging needs only the connection.
type Status struct {
	Session
	// Gateway is the address of the connected gateway, or empty while there is none.
	Gateway string
	// Err says why there is no connection, or why the Agent ended. It can match [ErrRefused] while
	// the Agent keeps trying, if the refusal could not be authenticated.
	Err error
	// MailboxErr is set if the gateway refused to resume the Agent's mailbox after a reconnection.
	// Config.Handlers then get no more persistent messages, but still get notifications and
	// requests. The messages wait in the mailbox for a new Agent, or for a Subscribe to it.
	MailboxErr error
}

// Status returns the Agent's current state. [Config].OnChange reports each change.
func (a *Agent) Status() Status {
	var s Status
	if a.login != nil {
		s.Session = a.login.Status()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	s.MailboxErr = a.mailboxErr
	switch cause := context.Cause(a.ctx); {
	case cause != nil:
		s.Err = cause
	case a.conn != nil:
		s.Gateway = a.conn.address
	case s.Refusal != nil && !errors.Is(a.connErr, ErrRefused):
		s.Err = fmt.Errorf("%w: %w", ErrRefused, s.Refusal)
	default:
		s.Err = a.connErr
	}
	return s
}

// SetOnline takes the Agent offline, which ends its login session and its connection, or brings it
// back online. While the Agent is offline, Notify and Request fail with [ErrDisconnected], and
// messages given to Send wait in memory.
func (a *Agent) SetOnline(online bool) {
	a.mu.Lock()
	a.offline = !online
	if a.offline && a.conn != nil {
		a.conn.closeWithReason(wire.Fail(wire.Code_CODE_BYE, "the application went offline"))
	}
	a.wake()
	a.mu.Unlock()
	if a.login != nil {
		a.login.SetOnline(online)
	}
}

// reportStatus calls Config.OnChange. The caller must not hold a.mu.
func (a *Agent) reportStatus() {
	if a.config.OnChange != nil {
		a.onChangeMu.Lock()
		defer a.onChangeMu.Unlock()
		a.config.OnChange(a.Status())
	}
}
