package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/mooring/mooring/pkg/wire"
)

// Status describes an Agent's login session and its gateway link, which fail
// and recover independently. Messages need only the link.
type Status struct {
	Session
	// Gateway is the address that the link goes to, or empty while there is none.
	Gateway string
	// Err says why there is no link, or why the Agent ended. It matches ErrRefused
	// also for a refusal that could not be authenticated; the Agent then keeps trying.
	Err error
	// MailboxErr says why Config.Handlers get no more kept messages: after a reconnection,
	// the gateway refused to resume the Agent's mailbox. Live messages go on, and mail
	// waits there for a new Agent, or for a Subscribe to the mailbox.
	MailboxErr error
}

// Status returns the Agent's state now.
func (a *Agent) Status() Status {
	var s Status
	if a.uplink != nil {
		s.Session = a.uplink.Status()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	s.MailboxErr = a.mailboxErr
	switch cause := context.Cause(a.ctx); {
	case cause != nil:
		s.Err = cause
	case a.link != nil:
		s.Gateway = a.link.address
	case s.Refusal != nil && !errors.Is(a.linkErr, ErrRefused):
		s.Err = fmt.Errorf("%w: %w", ErrRefused, s.Refusal)
	default:
		s.Err = a.linkErr
	}
	return s
}

// SetOnline ends the session and the link, or starts them again. While the Agent
// is offline, Notify and Request fail with ErrDisconnected, and what is given to
// Send waits in memory.
func (a *Agent) SetOnline(online bool) {
	a.mu.Lock()
	a.offline = !online
	if a.offline && a.link != nil {
		a.link.hangUp(wire.Fail(wire.Code_CODE_BYE, "the application went offline"))
	}
	a.wake()
	a.mu.Unlock()
	if a.uplink != nil {
		a.uplink.SetOnline(online)
	}
}

func (a *Agent) report() {
	if a.config.OnChange != nil {
		a.reporting.Lock()
		defer a.reporting.Unlock()
		a.config.OnChange(a.Status())
	}
}
