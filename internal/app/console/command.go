package console

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mooring/mooring/pkg/agent"
)

const (
	// maxNames limits a list of names in a call's body, and the failures that a tally lists.
	maxNames      = 10_000
	progressEvery = 200 * time.Millisecond
)

// A commandRequest is the JSON body of the route command.
type commandRequest struct {
	messageFields
	Where       string   `json:"where"`
	Names       []string `json:"names"`
	Delivery    string   `json:"delivery"`
	Concurrency int      `json:"concurrency"`
	Progress    bool     `json:"progress"`
}

// A tally is the outcome of a command to many terminals.
type tally struct {
	Selected  int            `json:"selected"`
	Succeeded int            `json:"succeeded"`
	Failed    int            `json:"failed"`
	Causes    map[string]int `json:"causes"` // how many failed, by the API's error code
	Failures  []failure      `json:"failures"`
	Replies   []reply        `json:"replies"`
	Truncated bool           `json:"truncated"` // Failures or Replies leaves some out
}

type failure struct {
	Name  string `json:"name"`
	Code  string `json:"code"`
	Error string `json:"error"`
}

type reply struct {
	Name    string          `json:"name"`
	Message json.RawMessage `json:"message"` // a MessageView
}

// commandMany gives one message to each terminal of a selector or a list, and returns the tally.
func commandMany(r *apiRequest, body *commandRequest) (any, error) {
	deliver := map[string]deliverFunc{"": request, "request": request, "send": send, "notify": notifyReachable}[body.Delivery]
	if deliver == nil {
		return nil, invalid("delivery: %.40q is not valid; give request, send or notify", body.Delivery)
	}
	m, timeout, messageErr := body.message()
	if err := cmp.Or(r.refuseViewer(), messageErr, body.check()); err != nil {
		return nil, err
	}
	a, err := r.agent()
	if err != nil {
		return nil, err
	}

	options := agent.EachOptions{Concurrency: body.Concurrency, Timeout: timeout}
	if body.Progress {
		options.Progress = r.response.progressReporter()
	}
	replies := new(replyList)
	do := func(ctx context.Context, terminal string) error {
		result, err := deliver(ctx, a, terminal, m)
		if view, isReply := result.(MessageView); isReply {
			replies.add(terminal, view)
		}
		return err
	}
	var counted agent.Tally
	if body.Where == "" {
		counted, err = agent.ForNames(r.Context(), body.Names, options, do)
	} else {
		counted, err = a.ForEach(r.Context(), body.Where, options, do)
	}
	if err := cmp.Or(err, r.Context().Err()); err != nil {
		return nil, err
	}
	result := newTally(counted, replies)
	if body.Progress {
		return nil, r.response.sendEvent("tally", result)
	}
	return result, nil
}

// notifyReachable is notify, but fails for a terminal without a connection. The gateway would drop that notification in silence.
func notifyReachable(ctx context.Context, a *agent.Agent, to string, m *agent.Message) (any, error) {
	terminal, err := a.Who(ctx, to)
	if err != nil {
		return nil, err
	}
	if terminal.Link == "" {
		return nil, fmt.Errorf("%w: %q has no connection; use the delivery send to store the message for it", agent.ErrNobody, to)
	}
	return notify(ctx, a, to, m)
}

// check checks the fields that say which terminals the command is for, and how many at once.
func (c *commandRequest) check() error {
	switch {
	case (c.Where == "") == (len(c.Names) == 0):
		return invalid("give either where, which is a selector, or names")
	case c.Concurrency < 0 || c.Concurrency > agent.MaxConcurrency:
		return invalid("concurrency: %d is out of range; give a number from 1 to %d", c.Concurrency, agent.MaxConcurrency)
	}
	return cmp.Or(checkSelector(c.Where), checkNames(c.Names))
}

// progressReporter returns a function that sends the first and the last step of some work as events, and others now and then.
func (r *response) progressReporter() func(done, total int) {
	var last time.Time
	return func(done, total int) {
		if done == total || time.Since(last) >= progressEvery {
			// After a failure, net/http ends the request's context, and so the work.
			_ = r.sendEvent("progress", object{"done": done, "total": total})
			last = time.Now()
		}
	}
}

// A replyList collects the replies to a command, up to maxPageBytes of them.
type replyList struct {
	mu      sync.Mutex
	replies []reply
	bytes   int // also of those that are left out
}

func (l *replyList) add(terminal string, view MessageView) {
	encoded, _ := json.Marshal(view) // the view of any message encodes
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bytes += len(encoded)
	if l.bytes <= maxPageBytes {
		l.replies = append(l.replies, reply{Name: terminal, Message: encoded})
	}
}

// newTally returns the API's form of a finished command.
func newTally(counted agent.Tally, list *replyList) tally {
	t := tally{
		Selected: counted.Selected, Succeeded: counted.Succeeded, Failed: len(counted.Failures),
		Causes: make(map[string]int), Failures: []failure{}, Replies: append([]reply{}, list.replies...),
		Truncated: len(counted.Failures) > maxNames || list.bytes > maxPageBytes,
	}
	slices.SortFunc(t.Replies, func(a, b reply) int { return strings.Compare(a.Name, b.Name) })
	for _, f := range counted.Failures {
		cause := toAPIError(f.Err)
		t.Causes[cause.Code]++
		if len(t.Failures) < maxNames {
			t.Failures = append(t.Failures, failure{Name: f.Name, Code: cause.Code, Error: cause.Text})
		}
	}
	return t
}
