package token

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// namePlaceholder stands for the holder's name in a grant.
const namePlaceholder = "{name}"

// ErrOnlyEnrols refuses an enrolment token for anything but enrolment.
var ErrOnlyEnrols = wire.Fail(wire.Code_CODE_FORBIDDEN,
	"an enrolment token can only be traded for a terminal's own; get that with `mooring enrol NAME`")

// ForName returns grants with a name in place of each {name}. A name has no wildcard, so it cannot widen a grant.
func ForName(grants []string, holder string) (filled []string) {
	for _, grant := range grants {
		filled = append(filled, strings.ReplaceAll(grant, namePlaceholder, holder))
	}
	return filled
}

// Enrol returns the token that an enrolment token is traded for. Its lease, if any, runs from now.
func (k *Key) Enrol(enrolment *wire.Claims, terminal string, issued, now time.Time) (*Token, error) {
	claims := &wire.Claims{Name: terminal, Send: ForName(enrolment.Send, terminal), Receive: ForName(enrolment.Receive, terminal)}
	if lease := time.Duration(enrolment.Enrolment.Lease) * time.Millisecond; lease > 0 {
		SetLifetime(claims, now, lease, true)
	}
	return k.Issue(claims, issued)
}

func checkEnrolment(c *wire.Claims) error {
	switch e := c.Enrolment; {
	case e == nil:
		return nil
	case len(e.Names) == 0:
		return errors.New("an enrolment token needs the pattern of the names that it may enrol")
	case c.Admin || c.Server || c.Shared || c.Lease != 0:
		return errors.New("an enrolment token cannot be --admin, --shared or --renew; --enrol-ttl has the enrolled tokens renewed")
	case e.Lease != 0 && e.Lease < MinLease.Milliseconds():
		return fmt.Errorf("an enrolled token must last at least %v; give a longer --enrol-ttl", MinLease)
	}
	for _, pattern := range c.Enrolment.Names {
		if err := name.CheckPattern(pattern); err != nil {
			return fmt.Errorf("enrol: %w", err)
		}
		if name.KindOf(pattern) != name.Agent {
			return fmt.Errorf("enrol: %q is a pattern of queues or topics; give one of terminals, such as 'acme/*'", pattern)
		}
	}
	return nil
}
