package agent

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/tokens"
	"github.com/mooring/mooring/pkg/wire"
)

// maxChangeBytes limits the registrations in one request.
const maxChangeBytes = 256 << 10

// A RegistrationError says which of the registrations that were given to [Agent.Register] is refused.
// It matches [ErrInvalid] or [ErrForbidden].
type RegistrationError struct {
	Index int
	Err   error
}

func (e *RegistrationError) Error() string { return e.Err.Error() }
func (e *RegistrationError) Unwrap() error { return e.Err }

// Register adds names to the registry, and sets their labels. It returns how many of the names are new to it. A label with
// an empty value is removed, and those that are not given stay as they are. A registered name can be sent mail before it has
// ever connected, and is never forgotten. Register needs an operator's token or an admin's.
//
// If one registration is refused, none is applied, and the error is a [RegistrationError]. If ctx ends or
// the disk fills part of the way through, some are applied. The same call can then be made again.
func (a *Agent) Register(ctx context.Context, registrations ...*wire.Registration) (created int, err error) {
	first := make(map[string]int, len(registrations))
	for i, r := range registrations {
		if _, twice := first[r.Name]; twice {
			return 0, &RegistrationError{Index: i, Err: fmt.Errorf("%w: %.140q is given twice; give each name once", ErrInvalid, r.Name)}
		}
		first[r.Name] = i
	}
	apply := func(change *wire.RegistryChange) (int, error) {
		var result wire.RegistryResult
		if err := a.repeat(ctx, func() error { return a.askRegistry(ctx, "register", change, &result) }); err != nil {
			return 0, err
		}
		if result.Cause == "" {
			return int(result.Created), nil
		}
		sentinel := ErrInvalid
		if result.Forbidden {
			sentinel = ErrForbidden
		}
		return 0, &RegistrationError{Index: first[result.Refused], Err: sentinelError{sentinel, errors.New(result.Cause)}}
	}

	parts := a.splitChange(registrations)
	for i := 0; len(parts) > 1 && i < len(parts); i++ { // The gateway checks a single part by itself.
		n, err := apply(&wire.RegistryChange{Registrations: parts[i], Check: true, Earlier: uint64(created)})
		if err != nil {
			return 0, err
		}
		created += n
	}
	created = 0
	for i, part := range parts {
		n, err := apply(&wire.RegistryChange{Registrations: part})
		if err != nil && i > 0 {
			return created, fmt.Errorf("only some of the names are registered, so do it again: %w", err)
		} else if err != nil {
			return 0, err
		}
		created += n
	}
	return created, nil
}

// splitChange cuts registrations into parts that each fit a request.
func (a *Agent) splitChange(registrations []*wire.Registration) (parts [][]*wire.Registration) {
	const overhead = 4 // of a registration in a RegistryChange
	limit := min(maxChangeBytes, a.MaxBody()/2)
	size := limit
	for _, r := range registrations {
		size += proto.Size(r) + overhead
		if size > limit {
			parts = append(parts, nil)
			size = proto.Size(r) + overhead
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], r)
	}
	return parts
}

// Unregister removes a terminal from the fleet. It revokes the name, and deletes its labels, credentials, mailbox, durable
// subscriptions, presence and history. It returns how many messages went with those. The name can then be enrolled again.
// It needs an admin token, and fails with [ErrNobody] for a name that is not known.
func (a *Agent) Unregister(ctx context.Context, terminal string) (messages int, err error) {
	var removal wire.Removal
	err = a.askRegistry(ctx, "unregister", &wire.Removal{Name: terminal}, &removal)
	return int(removal.Messages), err
}

// History yields the records that a query asks for, the latest first. It reads one page after another, so the
// query's Limit only says how large those are. Presence needs the grant to receive topic:presence, positions
// that for topic:positions, and the audit trail a role or an admin token.
func (a *Agent) History(ctx context.Context, query *wire.HistoryQuery) iter.Seq2[*wire.HistoryRecord, error] {
	return func(yield func(*wire.HistoryRecord, error) bool) {
		for next := proto.CloneOf(query); ; {
			var page wire.HistoryPage
			if err := a.askRegistry(ctx, "history", next, &page); err != nil {
				yield(nil, err)
				return
			}
			for _, record := range page.Records {
				if !yield(record, nil) {
					return
				}
			}
			next.Cursor = page.Cursor
			if len(page.Cursor) == 0 {
				return
			}
		}
	}
}

// Issue has the gateway issue a token, so that the caller needs no cluster key. It needs an admin token.
// A terminal's name is registered too, and can no longer be enrolled.
func (a *Agent) Issue(ctx context.Context, name string, options tokens.Options) (string, error) {
	return a.issue(ctx, "issue", name, options)
}

// issue makes a request whose body is a wire.IssueQuery, and returns the credential in its reply.
func (a *Agent) issue(ctx context.Context, operation, name string, options tokens.Options) (string, error) {
	claims, err := options.Claims(name, time.Now())
	if err != nil {
		return "", sentinelError{ErrInvalid, err}
	}
	wanted, err := proto.Marshal(claims)
	if err != nil {
		return "", sentinelError{ErrInvalid, err}
	}
	held := a.token.Load()
	var issued wire.Issued
	if err := a.askRegistry(ctx, operation, &wire.IssueQuery{Wanted: wanted, Claims: held.Public}, &issued); err != nil {
		return "", err
	}
	return held.UnsealText(issued.Sealed)
}

// askRegistry is askGateway for a request that a gateway without a registry would refuse or misread.
func (a *Agent) askRegistry(ctx context.Context, operation string, query, answer proto.Message) error {
	err := a.askGateway(ctx, operation, query, answer)
	// That is known only once there has been a connection, so it is checked afterwards.
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.noRegistry {
		return errEarlierGateway
	}
	return err
}
