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
standard input, byte for byte; with --lines, each of its lines is a message.`

// A composer makes messages from the flags and input that notify, request and send share.
type composer struct {
	headers agent.Message
	lines   bool
	timeout time.Duration
}

func (c *composer) addFlags(cmd *cobra.Command, timeoutHelp string) {
	c.headers.Properties = map[string]any{}
	cmd.Flags().BoolVar(&c.lines, "lines", false, "Make each line of standard input a message.")
	cmd.Flags().StringVar(&c.headers.Type, "type", "", "The message's type, which chooses the receiver's handler.")
	cmd.Flags().Var(properties(c.headers.Properties), "prop", "A property: `KEY=TEXT`, or KEY:long=5, KEY:double=0.5, KEY:bool=true. Repeat it for more.")
	cmd.Flags().StringVar(&c.headers.CorrelationID, "correlation-id", "", "Text that ties the message to another.")
	cmd.Flags().StringVar(&c.headers.ReplyTo, "reply-to", "", "The destination to which an answer should be sent.")
	durationFlag(cmd, &c.timeout, "timeout", timeoutHelp)
	cmd.Args = cobra.MatchAll(arguments, destinationArgument, func(_ *cobra.Command, args []string) error {
		if c.lines && len(args) > 1 {
			return usageError("--lines reads standard input; leave out BODY")
		}
		return nil
	})
}

// each calls do with every message, within --timeout each, until one fails.
func (c *composer) each(ctx context.Context, cmd *cobra.Command, args []string, do func(context.Context, draft) error) error {
	for d, err := range c.drafts(ctx, cmd, args) {
		if err != nil {
			return err
		}
		bounded, cancel := within(ctx, c.timeout)
		err = do(bounded, d)
		cancel()
		if err != nil {
			return c.blame(d.line, err)
		}
	}
	return nil
}

// within is context.WithTimeout, except that 0 means no limit.
func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, limit)
}

// A draft is a message and the line of input that it came from.
type draft struct {
	line    int
	message *agent.Message
}

// blame names the line in an error, where there are lines.
func (c *composer) blame(line int, err error) error {
	if err == nil || !c.lines {
		return err
	}
	return fmt.Errorf("line %d: %w", line, err)
}

// drafts yields the messages to send: the one in args, or those on standard input.
func (c *composer) drafts(ctx context.Context, cmd *cobra.Command, args []string) iter.Seq2[draft, error] {
	return func(yield func(draft, error) bool) {
		if len(args) > 1 {
			yield(c.draft(1, []byte(args[1])), nil)
			return
		}
		if isTerminal(cmd.InOrStdin()) && c.headers.Type != "" && !c.lines { // such as a command to a device
			yield(c.draft(1, nil), nil)
			return
		} else if isTerminal(cmd.InOrStdin()) {
			newOutput(cmd).remark("reading standard input; end it with Ctrl-D")
		}
		input, release := interruptible(ctx, cmd.InOrStdin())
		defer release()
		if c.lines {
			for line, err := range text.Lines(input, wire.MaxBody) {
				if !yield(c.draft(line.Number, []byte(line.Text)), err) {
					return
				}
			}
			return
		}
		body, err := io.ReadAll(io.LimitReader(input, wire.MaxBody+1))
		if len(body) > wire.MaxBody {
			err = fmt.Errorf("standard input is over %d bytes, more than any gateway takes; split it, or use --lines", wire.MaxBody)
		}
		yield(c.draft(1, body), err)
	}
}

func (c *composer) draft(line int, body []byte) draft {
	m := c.headers
	m.Body = body
	if utf8.Valid(body) {
		m.Kind = agent.TextBody
	}
	return draft{line, &m}
}

// interruptible returns a reader of r that fails once ctx ends. A read of
// standard input cannot be cancelled, so the copier may last until the process ends.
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

// properties is the value of --prop.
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
		if p[key], err = strconv.ParseInt(trimmed, 10, 64); err != nil {
			return fmt.Errorf("%q is not a long; give a whole number that fits 64 bits", given)
		}
	case "double":
		x, err := strconv.ParseFloat(trimmed, 64)
		p[key] = x
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return fmt.Errorf("%q is not a double; give a finite number such as 0.5", given)
		}
	case "bool":
		if p[key], err = strconv.ParseBool(trimmed); err != nil {
			return fmt.Errorf("%q is not a bool; give true or false", given)
		}
	default:
		return fmt.Errorf("%q is not a property type; use long, double, bool or string", kind)
	}
	return nil
}
