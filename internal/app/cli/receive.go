package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

const usualPrefetch = 128

func receiveCommand() *cobra.Command {
	var r receiver
	cmd := &cobra.Command{
		Use:   "receive DEST",
		Short: "Consume a queue, a topic or a mailbox",
		Long: `Prints the messages of queue:NAME, topic:NAME or an Agent's mailbox, and
acknowledges each once it is printed. What it does not print stays in the queue.

A topic's messages are missed while nobody receives, unless --durable has the
gateway keep them. "mooring queues unsubscribe" ends that.`,
		Example: `  mooring receive queue:billing --selector "region = 'eu'" --idle 2s --json
  mooring receive topic:presence
  mooring receive topic:alerts --durable audit --as auditor`,
		Args: cobra.MatchAll(arguments, destinationArgument),
	}
	selectorFlag(cmd, &r.options.Selector)
	countFlag(cmd, &r.count, "Exit after this many messages.")
	durationFlag(cmd, &r.idle, "idle", "Exit, with status 0, after this long with no message.")
	cmd.Flags().StringVar(&r.options.Durable, "durable", "", "Have the topic's messages kept under this `name`, also while you are away.")
	cmd.Flags().BoolVar(&r.echo, "echo", false, "Answer each request to the queue with its body.")
	return clientCommand(cmd, r.run)
}

// selectorFlag adds --selector, and has it compiled before anything connects.
func selectorFlag(cmd *cobra.Command, text *string) {
	cmd.Flags().StringVar(text, "selector", "", "Take only the messages that match this `condition`, such as \"speed > 80\".")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if _, err := selector.Compile(*text); err != nil {
			return usageError("--selector: %w", err)
		}
		return nil
	}
}

type receiver struct {
	options agent.SubscribeOptions
	count   int
	idle    time.Duration
	echo    bool
}

func (r *receiver) run(ctx context.Context, c *client, args []string) error {
	if r.options.Durable != "" && name.KindOf(args[0]) != name.Topic {
		return usageError("--durable is for a topic:NAME; leave it out, as queues and mailboxes keep their messages anyway")
	}
	signal.Ignore(syscall.SIGPIPE) // so that what cannot be printed is handed back
	a, err := c.connect(ctx, agent.Config{})
	if err != nil {
		return err
	}
	defer a.Close()

	r.options.Ack, r.options.Prefetch = agent.ClientAck, min(r.count, usualPrefetch)
	bounded, cancel := within(ctx, answerTimeout)
	defer cancel()
	sub, err := a.Subscribe(bounded, args[0], r.options)
	if err != nil {
		return err
	}
	c.remark("ready: receiving %s", args[0])
	err = r.consume(ctx, c, a, sub)
	if linked, _ := c.link.state(); err != nil && !linked {
		return err
	}
	return cmp.Or(err, c.leave(ctx, a))
}

func (r *receiver) consume(ctx context.Context, c *client, a *agent.Agent, sub *agent.Subscription) error {
	// An acknowledgement goes out at once. Only leave waits for the disk, for all together.
	noWait, cancel := context.WithCancel(ctx)
	cancel()
	for printed := 0; ctx.Err() == nil && (r.count == 0 || printed < r.count); printed++ {
		m, err := r.next(ctx, c, a, sub)
		if m == nil {
			return err
		}
		if err := c.message(m); err != nil {
			m.Release()
			return err
		}
		if m.IsRequest() {
			_ = m.Reply(ctx, replyTo(m, r.echo)) // the caller is told if that fails
		} else {
			_ = m.Ack(noWait)
		}
	}
	return nil
}

// next returns neither a message nor an error after --idle or an interrupt.
// Time without a link is not idle time: it says nothing of the queue.
func (r *receiver) next(ctx context.Context, c *client, a *agent.Agent, sub *agent.Subscription) (*agent.Message, error) {
	for {
		bounded, cancel := within(ctx, r.idle)
		m, err := sub.Receive(bounded)
		cancel()
		if err != nil && ctx.Err() != nil {
			return nil, nil
		}
		if err != nil && sub.Err() != nil { // its cause may be a time-out too, which is not idleness
			return nil, sub.Err()
		}
		if !errors.Is(err, agent.ErrTimeout) {
			return m, err
		}
		switch linked, lasted := c.link.state(); {
		case linked && lasted >= r.idle:
			return nil, nil
		case !linked && lasted > c.settings.ConnectTimeout && c.settings.ConnectTimeout > 0:
			return nil, fmt.Errorf("no connection for %v, so messages may be waiting: %w", c.settings.ConnectTimeout, a.Status().Err)
		}
	}
}
