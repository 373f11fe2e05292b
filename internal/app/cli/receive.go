package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

// maxPrefetch is the most messages that receive asks for in advance when it has a --count.
const maxPrefetch = 128

func receiveCommand() *cobra.Command {
	var r consumer
	cmd := &cobra.Command{
		Use:   "receive DEST [TOPIC...]",
		Short: "Consume a queue, a topic or a mailbox",
		Long: `Prints the messages of queue:NAME, topic:NAME or an Agent's mailbox, and
acknowledges each once it is printed. Messages that are not printed stay queued.

A topic delivers only to those who are receiving at the time. With --durable, the
gateway stores the topic's messages while you are away, until you run
"mooring queues unsubscribe".

In a topic, * matches any text. Several topics can be given together.`,
		Example: `  mooring receive queue:billing --selector "region = 'eu'" --idle 2s --json
  mooring receive topic:presence
  mooring receive topic:alerts --durable audit --as auditor
  mooring receive 'topic:doors/*/state' --retained`,
		Args: checkSourceArgs,
	}
	cmd.Flags().BoolVar(&r.options.Retained, "retained", false, "Start with the topics' retained values.")
	cmd.Flags().BoolVar(&r.options.Exclusive, "exclusive", false,
		"Take all messages of the queue or the durable subscription, or stand by while another exclusive consumer does.")
	cmd.Flags().BoolVar(&r.options.Ordered, "ordered", false, "With --durable: give each terminal's positions to one consumer, in order.")
	durationFlag(cmd, &r.options.Expiry, "expiry", "With --durable: delete the subscription once nobody has used it for this long.")
	r.addFlags(cmd)
	selectorFlag(cmd, &r.options.Selector)
	countFlag(cmd, &r.count, "Exit after this many messages.")
	durationFlag(cmd, &r.idle, "idle", "Exit, with status 0, after this long with no message.")
	cmd.Flags().StringVar(&r.options.Durable, "durable", "",
		"Use the durable subscription of this `name`, which stores messages while you are away.")
	cmd.Flags().BoolVar(&r.echo, "echo", false, "Answer each request to the queue with its body.")
	return clientCommand(cmd, r.run)
}

// selectorFlag adds --selector, and checks its syntax before the command connects.
func selectorFlag(cmd *cobra.Command, text *string) {
	cmd.Flags().StringVar(text, "selector", "", "Take only the messages that match this `condition`, such as \"speed > 80\".")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if _, err := selector.Compile(*text); err != nil {
			return usageError("--selector: %w", err)
		}
		return nil
	}
}

// A consumer holds the flags of receive.
type consumer struct {
	willFlags
	options agent.SubscribeOptions
	count   int
	idle    time.Duration
	echo    bool
}

func (r *consumer) run(ctx context.Context, c *client) error {
	if r.options.Durable != "" && name.KindOf(c.args[0]) != name.Topic {
		return usageError("--durable is for a topic:NAME; leave it out, as queues and mailboxes keep their messages anyway")
	}
	will, err := r.will()
	if err != nil {
		return err
	}
	signal.Ignore(syscall.SIGPIPE) // survive a closed pipe, to release the message that could not be printed
	a, err := c.connect(ctx, agent.Config{Will: will})
	if err != nil {
		return err
	}
	defer a.Close()

	r.options.Topics = c.args[1:]
	r.options.Ack = agent.ClientAck
	r.options.Prefetch = min(r.count, maxPrefetch)
	bounded, cancel := withTimeout(ctx, answerTimeout)
	defer cancel()
	sub, err := a.Subscribe(bounded, c.args[0], r.options)
	if err != nil {
		return err
	}
	c.notice("ready: receiving %s", strings.Join(c.args, ", "))
	err = r.consume(ctx, c, a, sub)
	if connected, _ := c.watcher.state(); err != nil && !connected {
		return err
	}
	return cmp.Or(err, c.closeConsumer(ctx, a))
}

func (r *consumer) consume(ctx context.Context, c *client, a *agent.Agent, sub *agent.Subscription) error {
	// With a cancelled context, Ack sends the acknowledgement without waiting for the gateway to store it.
	// closeConsumer then waits once for all of them.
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
			_ = m.Reply(ctx, echoReply(m, r.echo)) // if this fails, the requester gets an error
		} else {
			_ = m.Ack(noWait)
		}
	}
	return nil
}

// next waits for a message. It returns nil, nil after --idle or an interrupt. Time without
// a connection does not count as idle, because messages may be waiting in the queue.
func (r *consumer) next(ctx context.Context, c *client, a *agent.Agent, sub *agent.Subscription) (*agent.Message, error) {
	for {
		bounded, cancel := withTimeout(ctx, r.idle)
		m, err := sub.Receive(bounded)
		cancel()
		if err != nil && ctx.Err() != nil {
			return nil, nil
		}
		if err != nil && sub.Err() != nil { // the subscription has failed, perhaps with a timeout that is not --idle
			return nil, sub.Err()
		}
		if !errors.Is(err, agent.ErrTimeout) {
			return m, err
		}
		connected, lasted := c.watcher.state()
		switch {
		case connected && lasted >= r.idle:
			return nil, nil
		case !connected && lasted > c.settings.ConnectTimeout && c.settings.ConnectTimeout > 0:
			return nil, fmt.Errorf("no connection for %v, so messages may be waiting: %w", c.settings.ConnectTimeout, a.Status().Err)
		}
	}
}
