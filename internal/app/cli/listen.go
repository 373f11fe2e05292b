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

var errStoppedListening = errors.New("it has stopped listening")

func listenCommand() *cobra.Command {
	var l messagePrinter
	cmd := &cobra.Command{
		Use:   "listen",
		Short: "Run as an Agent, and print the messages that it receives",
		Long: `Logs in and prints each notification, request and persistent message that is
sent to this Agent's name, starting with those in its mailbox. A persistent
message is acknowledged once it is printed. A request gets an empty reply, or
its own body with --echo. It also answers pings.`,
		Example: `  mooring listen --as bob --echo
  mooring listen --server example.com --token "$TOKEN" --count 1 --json`,
	}
	cmd.Flags().BoolVar(&l.echo, "echo", false, "Answer each request with its body.")
	countFlag(cmd, &l.count, "Exit after this many messages. The rest stay in the mailbox.")
	return clientCommand(cmd, l.run)
}

// A messagePrinter holds the flags and the state of listen.
type messagePrinter struct {
	echo  bool
	count int

	mu      sync.Mutex
	printed int
}

func (l *messagePrinter) run(ctx context.Context, c *client) error {
	signal.Ignore(syscall.SIGPIPE) // survive a closed pipe, to release the message that could not be printed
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
			return nil, errStoppedListening
		}
		l.printed++
		if l.printed == l.count {
			stop(errStoppedListening)
		}
		return echoReply(m, l.echo), nil
	}
	onChange := func(status agent.Status) {
		if status.MailboxErr != nil {
			stop(status.MailboxErr)
		}
	}
	// A single worker keeps the output in the order of arrival.
	a, err := c.connect(ctx, agent.Config{Handlers: map[string]agent.Handler{"*": handler}, Workers: 1, OnChange: onChange})
	if err != nil {
		return err
	}
	stopPings, err := new(share.Server).Start(a)
	if err != nil {
		return err
	}
	defer stopPings()
	c.notice("ready: listening as %s", a.Name())

	select {
	case <-a.Done():
		return a.Status().Err
	case <-ctx.Done():
	case <-listening.Done():
		if cause := context.Cause(listening); !errors.Is(cause, errStoppedListening) {
			err = cause
		}
	}
	return cmp.Or(err, c.closeConsumer(ctx, a))
}

// echoReply returns a copy of the request m if echo is set. Otherwise it returns nil, which gives a request an empty reply.
func echoReply(m *agent.Message, echo bool) *agent.Message {
	if !echo || !m.IsRequest() {
		return nil
	}
	return &agent.Message{Type: m.Type, Body: m.Body, Kind: m.Kind, Properties: m.Properties, CorrelationID: m.CorrelationID}
}
