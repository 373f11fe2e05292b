package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/common/text"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const composeHelp = `DEST is an Agent's NAME, queue:NAME or topic:NAME. Without BODY, the body is
read from standard input, byte for byte. With --lines, each line is a message.`

// A composer builds the messages of notify, request and send from the flags that they share and from their input.
type composer struct {
	headers agent.Message // every message is a copy of this one, with its own body
	lines   bool
	timeout time.Duration
}

func (c *composer) addFlags(cmd *cobra.Command, timeoutHelp string) {
	c.headers.Properties = map[string]any{}
	cmd.Flags().BoolVar(&c.lines, "lines", false, "Send each line of standard input as a separate message.")
	cmd.Flags().StringVar(&c.headers.Type, "type", "", "The message's type, which selects the receiver's handler.")
	cmd.Flags().Var(properties(c.headers.Properties), "prop",
		"A property: `KEY=TEXT`, or KEY:long=5, KEY:double=0.5, KEY:bool=true. May be repeated.")
	cmd.Flags().StringVar(&c.headers.CorrelationID, "correlation-id", "", "An id that relates this message to another.")
	cmd.Flags().StringVar(&c.headers.ReplyTo, "reply-to", "", "The destination to which a reply should be sent.")
	durationFlag(cmd, &c.timeout, "timeout", timeoutHelp)
	cmd.Args = cobra.MatchAll(checkDestinationArgs, func(_ *cobra.Command, args []string) error {
		if c.lines && len(args) > 1 {
			return usageError("--lines reads standard input; leave out BODY")
		}
		return nil
	})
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
		if len(args) > 1 {
			yield(c.build(1, []byte(args[1])), nil)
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

// properties is the value of --prop. Each use of the flag adds one entry.
type properties map[string]any

func (properties) Type() string   { return "property" }
func (properties) String() string { return "" }

func (p properties) Set(s string) error {
	key, given, ok := strings.Cut(s, "=")
	kind := "string"
	if i := strings.LastIndexByte(key, ':'); i >= 0 {
		key, kind = key[:i], key[i+1:]
	}
	key = strings.TrimSpace(key)
	if !ok || key == "" {
		return errors.New("write KEY=TEXT, or KEY:long=5 for a number")
	}
	if _, repeated := p[key]; repeated {
		return fmt.Errorf("%s is given twice; keep one", key)
	}
	var err error
	switch trimmed := strings.TrimSpace(given); strings.ToLower(strings.TrimSpace(kind)) {
	case "string":
		p[key] = given
	case "long":
		p[key], err = strconv.ParseInt(trimmed, 10, 64)
		if err != nil {
			return fmt.Errorf("%q is not a long; give a whole number that fits 64 bits", given)
		}
	case "double":
		x, err := strconv.ParseFloat(trimmed, 64)
		p[key] = x
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return fmt.Errorf("%q is not a double; give a finite number such as 0.5", given)
		}
	case "bool":
		p[key], err = strconv.ParseBool(trimmed)
		if err != nil {
			return fmt.Errorf("%q is not a bool; give true or false", given)
		}
	default:
		return fmt.Errorf("%q is not a property type; use long, double, bool or string", kind)
	}
	return nil
}
