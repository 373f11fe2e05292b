package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/view"
	"github.com/mooring/mooring/pkg/agent"
)

// maxReceipts bounds the messages in flight; the Agent bounds their bytes.
const maxReceipts = 4096

func sendCommand() *cobra.Command {
	s := sender{composer: composer{timeout: answerTimeout}}
	s.headers.Priority = new(view.UsualPriority)
	cmd := &cobra.Command{
		Use:   "send DEST [BODY]",
		Short: "Send a message that is kept until it is consumed",
		Long: `Has the gateway keep a message in an Agent's mailbox, in a queue, or in a topic's
durable subscriptions, and prints its id. It exits 0 only when all messages are
kept. With --json it prints the id and the line of each as soon as it is.

` + composeHelp,
		Example: `  mooring send door-7 unlock --ttl 1m --priority 9
  mooring send queue:billing --lines --prop region=eu --json < records.txt`,
	}
	s.addFlags(cmd, "How long to wait for each receipt; 0 for no limit.")
	cmd.Flags().IntVar(s.headers.Priority, "priority", view.UsualPriority, "From 0 to 9: the higher, the sooner it is delivered.")
	durationFlag(cmd, &s.headers.TTL, "ttl", "Drop the message if it is not consumed within this time.")
	durationFlag(cmd, &s.headers.Delay, "delay", "Hold the message back for this long.")
	cmd.Flags().BoolVar(&s.headers.Transient, "transient", false, "Do not sync it to disk: it is gone if the gateway restarts.")
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		switch priority := *s.headers.Priority; {
		case priority < 0 || priority > 9:
			return usageError("--priority is %d; use 0 to 9", priority)
		case s.headers.TTL > 0 && s.headers.TTL <= s.headers.Delay:
			return usageError("the message would expire before its --delay is over; give a longer --ttl")
		}
		return c.visit(ctx, func(a *agent.Agent) error { return s.run(ctx, cmd, c.output, a, args) })
	})
}

type sender struct {
	composer
	kept int
}

type sent struct {
	line    int
	receipt *agent.Receipt
}

// run sends ahead of the receipts, and stops at the first failure.
func (s *sender) run(ctx context.Context, cmd *cobra.Command, out *output, a *agent.Agent, args []string) error {
	sending, stop := context.WithCancel(ctx)
	defer stop()
	inFlight := make(chan sent, maxReceipts)
	var sendErr error
	go func() {
		defer close(inFlight)
		var last *agent.Receipt
		sendErr = s.each(sending, cmd, args, func(ctx context.Context, d draft) (err error) {
			if err := cmp.Or(context.Cause(ctx), refusalOf(ctx, last)); err != nil {
				return err
			}
			if last, err = a.Send(ctx, args[0], d.message); err == nil {
				inFlight <- sent{d.line, last}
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
		return fmt.Errorf("%w (%s kept)", err, plural(s.kept, "message"))
	case out.json:
		return nil
	}
	return out.result(nil, "kept "+plural(s.kept, "message"))
}

// refusalOf does not wait. The gateway fails what follows a refused message only
// while that is in flight; after that, not sending on is the sender's job.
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

// collect reports the fate of every message in flight, also after a failure
// or an interrupt, so that the user knows just what to send again.
func (s *sender) collect(ctx context.Context, out *output, inFlight <-chan sent, stopSending func()) (first error) {
	patient, losePatience := context.WithCancel(context.WithoutCancel(ctx))
	defer losePatience()
	for m := range inFlight {
		bounded, cancel := within(patient, s.timeout)
		err := m.receipt.Wait(bounded)
		cancel()
		if errors.Is(err, agent.ErrTimeout) {
			losePatience()
		}
		if err == nil {
			s.kept++
			if out.json || !s.lines {
				err = out.result(struct {
					ID   string `json:"id"`
					Line int    `json:"line"`
				}{m.receipt.ID(), m.line}, m.receipt.ID())
			}
		}
		if err != nil {
			stopSending()
			first = cmp.Or(first, s.blame(m.line, err))
		}
	}
	return first
}
