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

	"github.com/mooring/mooring/internal/broker/selector"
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
	where, whereErr := body.selector()
	if err := cmp.Or(r.refuseViewer(), messageErr, whereErr); err != nil {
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
	outcomes := &commandOutcomes{tried: make(map[string]bool), replies: []reply{}}
	counted, err := a.ForEach(r.Context(), where, options, func(ctx context.Context, terminal string) error {
		result, err := deliver(ctx, a, terminal, m)
		outcomes.add(terminal, result)
		return err
	})
	if err != nil {
		return nil, err
	}
	result := outcomes.tally(counted, body.Names)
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

// selector returns the selector of the terminals that the command is for.
func (c *commandRequest) selector() (string, error) {
	if (c.Where == "") == (len(c.Names) == 0) {
		return "", invalid("give either where, which is a selector, or names")
	}
	if c.Where != "" {
		return c.Where, checkSelector(c.Where)
	}
	if err := checkNames(c.Names); err != nil {
		return "", err
	}
	literals := make([]string, len(c.Names))
	for i, terminal := range c.Names {
		literals[i] = "'" + strings.ReplaceAll(terminal, "'", "''") + "'"
	}
	where := "name IN (" + strings.Join(literals, ",") + ")"
	if len(where) > selector.MaxLength {
		return "", fmt.Errorf("%w: the names take %d bytes, limit %d; give fewer at a time, or use where",
			agent.ErrTooLarge, len(where), selector.MaxLength)
	}
	return where, nil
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

// commandOutcomes collects what an agent.Tally lacks: the replies, and who was tried.
type commandOutcomes struct {
	mu         sync.Mutex
	tried      map[string]bool
	replies    []reply
	replyBytes int
}

// add records that a terminal was tried, with the result of its deliverFunc.
func (o *commandOutcomes) add(terminal string, result any) {
	var encoded []byte
	if view, isReply := result.(MessageView); isReply {
		encoded, _ = json.Marshal(view) // the view of any message encodes
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tried[terminal] = true
	o.replyBytes += len(encoded)
	if encoded != nil && o.replyBytes <= maxPageBytes {
		o.replies = append(o.replies, reply{Name: terminal, Message: encoded})
	}
}

// tally returns the API's form of counted. Of the names that the caller listed, those that the fleet lacks count as failures.
func (o *commandOutcomes) tally(counted agent.Tally, listed []string) tally {
	failures := counted.Failures
	for _, f := range failures {
		o.tried[f.Name] = true
	}
	for _, terminal := range listed {
		if !o.tried[terminal] {
			err := fmt.Errorf("%w: %q is not in the fleet that this token sees; check the name", agent.ErrNobody, terminal)
			failures = append(failures, agent.Failure{Name: terminal, Err: err})
			o.tried[terminal] = true
		}
	}
	slices.SortFunc(failures, func(a, b agent.Failure) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(o.replies, func(a, b reply) int { return strings.Compare(a.Name, b.Name) })

	t := tally{
		Selected: counted.Succeeded + len(failures), Succeeded: counted.Succeeded, Failed: len(failures),
		Causes: make(map[string]int), Failures: []failure{}, Replies: o.replies,
		Truncated: len(failures) > maxNames || o.replyBytes > maxPageBytes,
	}
	for _, f := range failures {
		cause := toAPIError(f.Err)
		t.Causes[cause.Code]++
		if len(t.Failures) < maxNames {
			t.Failures = append(t.Failures, failure{Name: f.Name, Code: cause.Code, Error: cause.Text})
		}
	}
	return t
}
