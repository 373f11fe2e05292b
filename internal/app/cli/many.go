package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/pkg/agent"
)

const (
	defaultConcurrency = 64
	// noTimeout stands for --timeout 0, which agent.EachOptions would take for its default.
	noTimeout = 365 * 24 * time.Hour
	noMatch   = "no terminal matches the selector; text in it is case-sensitive, and `mooring who` shows the labels"
)

// A deliverFunc gives a message to one terminal. The reply is nil unless the message is a request.
type deliverFunc func(ctx context.Context, terminal string, m *agent.Message) (reply *agent.Message, err error)

// checkManyArgs checks a command that has --where.
func (c *composer) checkManyArgs(args []string) error {
	switch {
	case strings.TrimSpace(c.where) == "":
		return errors.New("--where is empty; write TRUE if you mean every terminal")
	case len(args) > 1:
		return errors.New("--where takes the place of DEST, so give only BODY; put quotes around text that holds spaces")
	case c.lines:
		return errors.New("--where sends one message to each terminal; leave out --lines")
	case c.headers.Retain:
		return errors.New("--where selects terminals, and only a topic has a retained value; leave out --retain")
	case c.concurrency > agent.MaxConcurrency:
		return fmt.Errorf("--concurrency is %d; use 1 to %d", c.concurrency, agent.MaxConcurrency)
	}
	return nil
}

// toMany delivers the message to each terminal that --where selects, and prints the replies and then the tally.
// succeeded is the word for a success, such as "stored". It closes the Agent.
func (c *composer) toMany(ctx context.Context, cmd *cobra.Command, cl *client, a *agent.Agent, succeeded string, deliver deliverFunc) error {
	var message agent.Message
	for input, err := range c.messages(ctx, cmd, cl.args) { // There is one, since --lines is refused.
		if err != nil {
			return err
		}
		message = *input.message
	}
	progress := &manyProgress{bar: progressBar{out: cl.output, drawn: time.Now()}}
	options := agent.EachOptions{Concurrency: c.concurrency, Timeout: cmp.Or(c.timeout, noTimeout), Progress: progress.show}
	tally, err := a.ForEach(ctx, c.where, options, func(ctx context.Context, terminal string) error {
		own := message
		reply, err := deliver(ctx, terminal, &own)
		if reply != nil {
			progress.printReply(terminal, reply)
		}
		return err
	})
	progress.bar.clear()
	if err != nil {
		return err
	}
	// Requests and persistent messages have had their answers, but notifications may still be on their way to the gateway.
	var unsent error
	if a.Stats().Notified > 0 {
		unsent = drain(ctx, a, c.timeout)
	}
	if unsent != nil {
		unsent = fmt.Errorf("some of the notifications may not have reached the gateway: %w", unsent)
	}
	return cmp.Or(progress.err, printTally(cl.output, tally, succeeded), unsent, outcomeOf(tally))
}

// A manyProgress keeps the bar of a command to many apart from the replies, which arrive concurrently.
type manyProgress struct {
	mu  sync.Mutex
	bar progressBar
	err error // of the first reply that could not be printed
}

func (p *manyProgress) show(done, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if total > 0 {
		p.bar.draw(done, total, fmt.Sprintf("%d/%d", done, total))
	}
}

func (p *manyProgress) printReply(terminal string, reply *agent.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bar.clear()
	r := newMessageResult(reply)
	p.err = cmp.Or(p.err, p.bar.out.result(r, terminal+": "+r.bodyText()))
}

type tallyResult struct {
	Selected  int             `json:"selected"`
	Succeeded int             `json:"succeeded"`
	Failed    int             `json:"failed"`
	Failures  []failureResult `json:"failures"`
}

type failureResult struct {
	Name  string `json:"name"`
	Cause string `json:"cause"` // as causeOf gives it
	Error string `json:"error"`
}

// printTally prints a line for each failure, and then the sums.
func printTally(out *output, tally agent.Tally, succeeded string) error {
	result := tallyResult{Selected: tally.Selected, Succeeded: tally.Succeeded, Failed: len(tally.Failures), Failures: []failureResult{}}
	var lines []string
	counts := make(map[string]int)
	for _, f := range tally.Failures {
		cause := causeOf(f.Err)
		counts[cause]++
		result.Failures = append(result.Failures, failureResult{Name: f.Name, Cause: cause, Error: f.Err.Error()})
		lines = append(lines, fmt.Sprintf("failed %s: %v", f.Name, f.Err))
	}
	sums := fmt.Sprintf("%d selected, %d %s, %d failed", result.Selected, result.Succeeded, succeeded, result.Failed)
	var causes []string
	for _, cause := range slices.Sorted(maps.Keys(counts)) {
		causes = append(causes, fmt.Sprintf("%s: %d", cause, counts[cause]))
	}
	if len(causes) > 0 {
		sums += " (" + strings.Join(causes, ", ") + ")"
	}
	return out.result(result, append(lines, sums)...)
}

// causeOf returns the few words that failures of one kind have in common.
func causeOf(err error) string {
	if errors.Is(err, context.Canceled) {
		return "interrupted"
	}
	for _, cause := range []error{
		agent.ErrNobody, agent.ErrTimeout, agent.ErrHandler, agent.ErrLeft, agent.ErrBusy, agent.ErrForbidden, agent.ErrRefused,
		agent.ErrDisconnected, agent.ErrQueueFull, agent.ErrDiskFull, agent.ErrTooLarge, agent.ErrInvalid,
	} {
		if errors.Is(err, cause) {
			return cause.Error()
		}
	}
	return "other"
}

// outcomeOf gives a tally its exit status. That is a failure's own only if it is the same for every
// terminal, so that a script does not take a command that reached some for one that reached nobody.
func outcomeOf(tally agent.Tally) error {
	switch {
	case tally.Selected == 0:
		return withStatus(statusNobody, errors.New(noMatch))
	case len(tally.Failures) == 0:
		return nil
	}
	status := statusOf(tally.Failures[0].Err)
	if tally.Succeeded > 0 || slices.ContainsFunc(tally.Failures, func(f agent.Failure) bool { return statusOf(f.Err) != status }) {
		status = statusFailed
	}
	return withStatus(status, fmt.Errorf("%d of %s failed", len(tally.Failures), plural(tally.Selected, "terminal")))
}
