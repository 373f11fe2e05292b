package cli

import (
	"cmp"
	"context"
	"errors"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/client/share"
	"github.com/mooring/mooring/pkg/agent"
)

var errEnough = errors.New("it has stopped listening")

func listenCommand() *cobra.Command {
	var l listener
	cmd := &cobra.Command{
		Use:   "listen",
		Short: "Be an Agent, and print what it is sent",
		Long: `Logs in and prints each notification, request and kept message sent to this
Agent's name, starting with its mailbox. A kept message is acknowledged once it
is printed. A request gets an empty reply, or with --echo its own body.
It also answers pings.`,
		Example: `  mooring listen --as bob --echo
  mooring listen --server example.com --token "$TOKEN" --count 1 --json`,
	}
	cmd.Flags().BoolVar(&l.echo, "echo", false, "Answer each request with its body.")
	countFlag(cmd, &l.count, "Exit after this many messages. The rest stay in the mailbox.")
	return clientCommand(cmd, l.run)
}

type listener struct {
	echo  bool
	count int

	mu      sync.Mutex
	printed int
}

func (l *listener) run(ctx context.Context, c *client, _ []string) error {
	signal.Ignore(syscall.SIGPIPE) // so that what cannot be printed is handed back
	listening, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	handler := func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if listening.Err() == nil {
			if err := c.message(m); err != nil {
				stop(err)
			}
		}
		if listening.Err() != nil {
			m.Release()
			return nil, errEnough
		}
		l.printed++
		if l.printed == l.count {
			stop(errEnough)
		}
		return replyTo(m, l.echo), nil
	}
	onChange := func(status agent.Status) {
		if status.MailboxErr != nil {
			stop(status.MailboxErr)
		}
	}
	// One worker prints in the order of arrival.
	a, err := c.connect(ctx, agent.Config{Handlers: map[string]agent.Handler{"*": handler}, Workers: 1, OnChange: onChange})
	if err != nil {
		return err
	}
	stopPings, err := new(share.Server).Start(a)
	if err != nil {
		return err
	}
	defer stopPings()
	c.remark("ready: listening as %s", a.Name())

	select {
	case <-a.Done():
		return a.Status().Err
	case <-ctx.Done():
	case <-listening.Done():
		if cause := context.Cause(listening); !errors.Is(cause, errEnough) {
			err = cause
		}
	}
	return cmp.Or(err, c.leave(ctx, a))
}

// replyTo returns the reply that a printed message gets, if any.
func replyTo(m *agent.Message, echo bool) *agent.Message {
	if !echo || !m.IsRequest() {
		return nil
	}
	return &agent.Message{Type: m.Type, Body: m.Body, Kind: m.Kind, Properties: m.Properties, CorrelationID: m.CorrelationID}
}
