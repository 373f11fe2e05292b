package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/pkg/agent"
)

// maxInFlight limits the number of messages that await a receipt. The Agent limits their total size.
const maxInFlight = 4096

func sendCommand() *cobra.Command {
	s := sendRun{composer: composer{timeout: answerTimeout}}
	s.headers.Priority = new(console.DefaultPriority)
	cmd := &cobra.Command{
		Use:   "send DEST [BODY]",
		Short: "Send a persistent message, which is stored until it is consumed",
		Long: `Stores a message in an Agent's mailbox, in a queue, or in a topic's durable
subscriptions, and prints its id. It exits 0 only when the gateway has stored
every message. With --json it prints each message's id and line number as soon
as that message is stored.

` + composeHelp,
		Example: `  mooring send door-7 unlock --ttl 1m --priority 9
  mooring send door-7 'volume=3' --group settings
  mooring send topic:doors/door-7/state open --retain
  mooring send queue:billing --lines --prop region=eu --json < records.txt
  mooring send --where "firmware < 7" --type upgrade 7 --ttl 24h`,
	}
	s.addFlags(cmd, "How long to wait for each receipt; 0 for no limit.")
	s.addRetainFlag(cmd)
	cmd.Flags().IntVar(s.headers.Priority, "priority", console.DefaultPriority, "From 0 to 9. Higher priorities are delivered first.")
	durationFlag(cmd, &s.headers.TTL, "ttl", "Drop the message if it is not consumed within this time.")
	durationFlag(cmd, &s.headers.Delay, "delay", "Do not deliver the message until this time has passed.")
	cmd.Flags().BoolVar(&s.headers.Transient, "transient", false,
		"Do not sync the message to disk. It is lost if the gateway restarts.")
	return clientCommand(cmd, func(ctx context.Context, c *client) error {
		switch priority := *s.headers.Priority; {
		case priority < 0 || priority > 9:
			return usageError("--priority is %d; use 0 to 9", priority)
		case s.headers.TTL > 0 && s.headers.TTL <= s.headers.Delay:
			return usageError("the message would expire before its --delay is over; give a longer --ttl")
		}
		return c.withAgent(ctx, func(a *agent.Agent) error {
			if s.where == "" {
				return s.run(ctx, cmd, c.output, a, c.args)
			}
			return s.toMany(ctx, cmd, c, a, "stored", func(ctx context.Context, terminal string, m *agent.Message) (*agent.Message, error) {
				_, err := a.SendSync(ctx, terminal, m)
				return nil, err
			})
		})
	})
}

// A sendRun holds the flags and the state of send.
type sendRun struct {
	composer
	stored int
}

// A pendingSend is a message that awaits its receipt.
type pendingSend struct {
	line    int
	receipt *agent.Receipt
}

// run sends the messages without waiting for each receipt, and stops sending at the first failure.
func (s *sendRun) run(ctx context.Context, cmd *cobra.Command, out *output, a *agent.Agent, args []string) error {
	sending, stop := context.WithCancel(ctx)
	defer stop()
	inFlight := make(chan pendingSend, maxInFlight)
	var sendErr error
	go func() {
		defer close(inFlight)
		var last *agent.Receipt
		sendErr = s.each(sending, cmd, args, func(ctx context.Context, d inputMessage) (err error) {
			if err := cmp.Or(context.Cause(ctx), refusalOf(ctx, last)); err != nil {
				return err
			}
			last, err = a.Send(ctx, args[0], d.message)
			if err == nil {
				inFlight <- pendingSend{line: d.line, receipt: last}
			}
			return err
		})
	}()
	err := s.collect(ctx, out, inFlight, stop)
	err = cmp.Or(err, sendErr)
	switch {
	case !s.lines:
		return err
	case err != nil:
		return fmt.Errorf("%w (%s kept)", err, plural(s.stored, "message"))
	case out.json:
		return nil
	}
	return out.result(nil, "kept "+plural(s.stored, "message"))
}

// refusalOf returns the receipt's error if the receipt has arrived, and does not wait for it. When the gateway refuses
// a message, it also refuses the later ones that are already in flight. To leave no gap, the sender must then stop.
func refusalOf(ctx context.Context, receipt *agent.Receipt) error {
	if receipt == nil {
		return nil
	}
	select {
	case <-receipt.Done():
		return receipt.Wait(ctx)
	default:
		return nil
	}
}

// collect waits for the receipt of every message in flight, and returns the first error. It goes on after a failure
// or an interrupt, so that the user knows exactly what to send again. After one timeout it waits no longer.
func (s *sendRun) collect(ctx context.Context, out *output, inFlight <-chan pendingSend, stopSending func()) (first error) {
	waiting, stopWaiting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWaiting()
	for m := range inFlight {
		bounded, cancel := withTimeout(waiting, s.timeout)
		err := m.receipt.Wait(bounded)
		cancel()
		if errors.Is(err, agent.ErrTimeout) {
			stopWaiting()
		}
		if err == nil {
			s.stored++
			if out.json || !s.lines {
				err = out.result(struct {
					ID   string `json:"id"`
					Line int    `json:"line"`
				}{ID: m.receipt.ID(), Line: m.line}, m.receipt.ID())
			}
		}
		if err != nil {
			stopSending()
			first = cmp.Or(first, s.withLineNumber(m.line, err))
		}
	}
	return first
}
