package cli

import (
	"context"
	"fmt"
	"io"
	"iter"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/common/text"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const composeHelp = `DEST is an Agent's NAME, queue:NAME or topic:NAME. Without BODY, the body is
read from standard input, byte for byte. With --lines, each line is a message.

With --where in place of DEST, one message goes to each terminal that matches. A
tally gives each failure's cause. The exit status is 0 only if none failed, and
3 if none matched.`

// A composer builds the messages of notify, request and send from the flags that they share and from their input.
type composer struct {
	headers agent.Message // every message is a copy of this one, with its own body
	lines   bool
	timeout time.Duration

	// where, if not empty, selects the terminals that take the place of DEST (many.go).
	where       string
	concurrency int
}

func (c *composer) addFlags(cmd *cobra.Command, timeoutHelp string) {
	c.headers.Properties = map[string]any{}
	cmd.Flags().BoolVar(&c.lines, "lines", false, "Send each line of standard input as a separate message.")
	cmd.Flags().StringVar(&c.headers.Type, "type", "", "The message's type, which selects the receiver's handler.")
	cmd.Flags().Var(properties(c.headers.Properties), "prop",
		"A property: `KEY=TEXT`, or KEY:long=5, KEY:double=0.5, KEY:bool=true; also byte, short, int, float, char and null. May be repeated.")
	cmd.Flags().StringVar(&c.headers.CorrelationID, "correlation-id", "", "An id that relates this message to another.")
	cmd.Flags().StringVar(&c.headers.ReplyTo, "reply-to", "", "The destination to which a reply should be sent.")
	cmd.Flags().StringVar(&c.headers.Group, "group", "",
		"The `KEY` of an ordered group. A queue delivers one group's messages in order, to one consumer at a time.")
	durationFlag(cmd, &c.timeout, "timeout", timeoutHelp)
	whereFlag(cmd, &c.where, "In place of DEST, send to each terminal")
	c.concurrency = defaultConcurrency
	numberFlag(cmd, &c.concurrency, "concurrency", "With --where, how many terminals to work on at once.")
	cmd.Args = c.checkArgs
}

func (c *composer) checkArgs(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("where") {
		return c.checkManyArgs(args)
	}
	switch err := checkDestinationArgs(cmd, args); {
	case err != nil:
		return err
	case c.lines && len(args) > 1:
		return usageError("--lines reads standard input; leave out BODY")
	case cmd.Flags().Changed("concurrency"):
		return usageError("--concurrency is for a command to many; give --where in place of DEST")
	}
	return nil
}

// addRetainFlag is for the commands that can send to a topic.
func (c *composer) addRetainFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.headers.Retain, "retain", false,
		"Store the message as its topic's retained value, for later subscribers. An empty BODY clears that.")
}

// each calls do for every message, and stops at the first error. Each call has --timeout to finish.
func (c *composer) each(ctx context.Context, cmd *cobra.Command, args []string, do func(context.Context, inputMessage) error) error {
	for d, err := range c.messages(ctx, cmd, args) {
		if err != nil {
			return err
		}
		bounded, cancel := withTimeout(ctx, c.timeout)
		err = do(bounded, d)
		cancel()
		if err != nil {
			return c.withLineNumber(d.line, err)
		}
	}
	return nil
}

// withTimeout is context.WithTimeout, except that 0 means no limit.
func withTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, limit)
}

// An inputMessage is a message, with the number of the line of input that it came from.
type inputMessage struct {
	line    int
	message *agent.Message
}

// withLineNumber adds the line number to an error, if --lines was given.
func (c *composer) withLineNumber(line int, err error) error {
	if err == nil || !c.lines {
		return err
	}
	return fmt.Errorf("line %d: %w", line, err)
}

// messages yields the messages to send: the one in args, or those on standard input.
func (c *composer) messages(ctx context.Context, cmd *cobra.Command, args []string) iter.Seq2[inputMessage, error] {
	return func(yield func(inputMessage, error) bool) {
		if len(args) > 1 || len(args) == 1 && c.where != "" {
			yield(c.build(1, []byte(args[len(args)-1])), nil)
			return
		}
		if isTTY(cmd.InOrStdin()) {
			if c.headers.Type != "" && !c.lines { // a type with no body, such as a command to a tracker
				yield(c.build(1, nil), nil)
				return
			}
			newOutput(cmd).notice("reading standard input; end it with Ctrl-D")
		}
		input, release := interruptible(ctx, cmd.InOrStdin())
		defer release()
		if c.lines {
			for line, err := range text.Lines(input, wire.MaxBody) {
				if !yield(c.build(line.Number, []byte(line.Text)), err) {
					return
				}
			}
			return
		}
		body, err := io.ReadAll(io.LimitReader(input, wire.MaxBody+1))
		if len(body) > wire.MaxBody {
			err = fmt.Errorf("standard input is over %d bytes, more than any gateway accepts; split it, or use --lines", wire.MaxBody)
		}
		yield(c.build(1, body), err)
	}
}

func (c *composer) build(line int, body []byte) inputMessage {
	m := c.headers
	m.Body = body
	if utf8.Valid(body) {
		m.Kind = agent.TextBody
	}
	return inputMessage{line: line, message: &m}
}

// interruptible returns a reader of r that fails once ctx ends. A read of
// standard input cannot be cancelled, so its goroutine may last until the process ends.
func interruptible(ctx context.Context, r io.Reader) (_ io.Reader, release func()) {
	out, in := io.Pipe()
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	stop := context.AfterFunc(ctx, func() { in.CloseWithError(context.Cause(ctx)) })
	return out, func() {
		stop()
		out.Close()
	}
}
