package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	defaultConcurrency = 64
	// MaxConcurrency is the most terminals that [Agent.ForEach] works on at once.
	MaxConcurrency = maxRequests
)

// EachOptions say how [Agent.ForEach] goes through the terminals. The zero value will do.
type EachOptions struct {
	// Concurrency is how many terminals are worked on at once, up to MaxConcurrency. The default is 64.
	Concurrency int
	// Timeout limits the work on one terminal. The default is 30 s.
	Timeout time.Duration
	// Progress, if set, is called before the first terminal and after each. Calls do not overlap.
	Progress func(done, total int)
}

// A Tally is the outcome of a command to many terminals.
type Tally struct {
	// Selected is how many terminals matched the selector. Each has either succeeded or failed.
	Selected, Succeeded int
	// Failures are in the order of their names.
	Failures []Failure
}

// A Failure is one terminal's reason.
type Failure struct {
	Name string
	Err  error
}

// ForEach calls do for each terminal that matches a selector, as for [Agent.Select]. It lists them all first, so
// a command that changes what the selector sees is still given once to each. It leaves out the Agent itself.
//
//	tally, err := a.ForEach(ctx, "site = 'north'", agent.EachOptions{}, func(ctx context.Context, terminal string) error {
//		_, err := a.Request(ctx, terminal, &agent.Message{Type: "reboot"})
//		return err
//	})
//
// It fails only if it cannot list the terminals, or if an option is out of range. If ctx ends later, the remaining ones count as failures.
func (a *Agent) ForEach(
	ctx context.Context, where string, options EachOptions, do func(ctx context.Context, terminal string) error,
) (Tally, error) {
	if strings.TrimSpace(where) == "" {
		return Tally{}, fmt.Errorf("%w: the selector is empty; write TRUE if you mean every terminal", ErrInvalid)
	}
	var names []string
	for terminal, err := range a.Select(ctx, where) {
		if err != nil {
			return Tally{}, err
		}
		if terminal.Name != a.name {
			names = append(names, terminal.Name)
		}
	}
	return ForNames(ctx, names, options, do)
}

// ForNames is [Agent.ForEach] for a list of names. It calls do once for a name that is listed twice.
func ForNames(ctx context.Context, names []string, options EachOptions, do func(ctx context.Context, terminal string) error) (Tally, error) {
	if options.Concurrency < 0 || options.Concurrency > MaxConcurrency || options.Timeout < 0 {
		return Tally{}, fmt.Errorf("%w: give a concurrency from 1 to %d, and a timeout above zero", ErrInvalid, MaxConcurrency)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	tally := Tally{Selected: len(names)}
	var mu sync.Mutex
	report := func() {
		if options.Progress != nil {
			options.Progress(tally.Succeeded+len(tally.Failures), tally.Selected)
		}
	}
	report()
	pending := make(chan string)
	var workers sync.WaitGroup
	for range min(cmp.Or(options.Concurrency, defaultConcurrency), len(names)) {
		workers.Go(func() {
			for terminal := range pending {
				err := doWithin(ctx, cmp.Or(options.Timeout, defaultTimeout), terminal, do)
				mu.Lock()
				if err != nil {
					tally.Failures = append(tally.Failures, Failure{Name: terminal, Err: err})
				} else {
					tally.Succeeded++
				}
				report()
				mu.Unlock()
			}
		})
	}
	for _, terminal := range names {
		pending <- terminal
	}
	close(pending)
	workers.Wait()
	slices.SortFunc(tally.Failures, func(a, b Failure) int { return strings.Compare(a.Name, b.Name) })
	return tally, nil
}

func doWithin(ctx context.Context, timeout time.Duration, terminal string, do func(context.Context, string) error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("not tried: %w", ctx.Err())
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return do(ctx, terminal)
}
