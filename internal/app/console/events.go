package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

const (
	// maxEventBacklog limits the bytes of events that wait for one reader.
	maxEventBacklog = 4 << 20
	// keepAliveEvery is the time between the comments that keep a proxy from closing a quiet stream.
	keepAliveEvery = 15 * time.Second
)

// eventTopics are the topics that a stream can carry, by the names of their events.
var eventTopics = map[string]string{"presence": name.Presence, "positions": name.Positions, "events": name.Events}

var (
	errBehind = newAPIError(http.StatusTooManyRequests, "behind",
		"the stream was read too slowly, and %d MiB of events were waiting; open it again, and read the fleet to catch up", maxEventBacklog>>20)
	errInterrupted = errors.New("the console lost its connection to the gateway, so events may be missing; " +
		"open the stream again, and read the fleet to catch up")
)

type event struct {
	name string
	data json.RawMessage
}

// An eventBacklog holds the events that wait for a stream's reader. Adding to it never blocks, because
// the gateway would drop the messages of a subscriber that falls behind, and tell nobody.
type eventBacklog struct {
	ready chan struct{} // has a value if there is something to take

	mu         sync.Mutex
	events     []event
	bytes      int
	overflowed bool // no later event is added, so those that wait have no gap
}

func (b *eventBacklog) add(e event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bytes += len(e.data)
	b.overflowed = b.overflowed || b.bytes > maxEventBacklog
	if !b.overflowed {
		b.events = append(b.events, e)
	}
	select {
	case b.ready <- struct{}{}:
	default:
	}
}

// take empties the backlog, and reports whether events after these were lost.
func (b *eventBacklog) take() (events []event, overflowed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	events = b.events
	b.events = nil
	b.bytes = 0
	return events, b.overflowed
}

// streamEvents sends the messages of the fleet's topics as server-sent events. It skips none: where it would, it ends with an error.
func streamEvents(r *apiRequest) (any, error) {
	topics := slices.Compact(slices.Sorted(strings.SplitSeq(cmp.Or(r.param("topics"), "presence"), ",")))
	for _, topic := range topics {
		if eventTopics[topic] == "" {
			return nil, invalid("topics: %.40q is not valid; give presence, positions or events, or several with commas", topic)
		}
	}
	a, err := r.agent()
	if err != nil {
		return nil, err
	}
	connections := a.Stats().Connections
	backlog := &eventBacklog{ready: make(chan struct{}, 1)}
	for _, topic := range topics {
		unsubscribe, err := feedBacklog(r.Context(), a, topic, backlog)
		if err != nil {
			return nil, err
		}
		defer unsubscribe()
	}

	checks := time.Tick(checkEvery)
	keepAlives := time.Tick(keepAliveEvery)
	err = r.response.sendEvent("ready", object{"topics": topics})
	for err == nil {
		select {
		case <-r.Context().Done():
			return nil, r.Context().Err()
		case <-keepAlives:
			_, err = io.WriteString(&r.response, ":\n\n")
			err = cmp.Or(err, r.response.flush())
		case <-checks:
		case <-backlog.ready:
		}
		// The events are taken before the connection is checked, so that none from after a gap is sent.
		events, overflowed := backlog.take()
		if a.Status().Gateway == "" || a.Stats().Connections != connections {
			return nil, errInterrupted
		}
		err = cmp.Or(err, r.response.sendEvents(events))
		if overflowed {
			return nil, errBehind
		}
	}
	return nil, err
}

// feedBacklog subscribes to one of eventTopics, and adds its messages to the backlog.
func feedBacklog(ctx context.Context, a *agent.Agent, topic string, backlog *eventBacklog) (unsubscribe func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	subscription, err := a.Subscribe(ctx, eventTopics[topic], agent.SubscribeOptions{
		Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			if m.To != name.Events {
				backlog.add(event{name: topic, data: m.Body})
			} else if data, ok := ownEvent(m); ok {
				backlog.add(event{name: topic, data: data})
			}
			return nil, nil
		},
	})
	if err != nil {
		return nil, err
	}
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), checkEvery)
		defer cancel()
		_ = subscription.Close(ctx) // it ends on this side even if the gateway does not answer
	}, nil
}

// ownEvent returns the body of a message on name.Events, if that is a JSON object about the message's sender.
// Any client may publish there, and only the sender is stamped by the gateway. The property matters too, since a scope goes by it.
func ownEvent(m *agent.Message) (_ json.RawMessage, ok bool) {
	var fields map[string]json.RawMessage
	var terminal string
	if json.Unmarshal(m.Body, &fields) != nil || json.Unmarshal(fields["terminal"], &terminal) != nil {
		return nil, false
	}
	if terminal != m.From || m.Properties["terminal"] != m.From {
		return nil, false
	}
	data, err := json.Marshal(fields) // Encoding it again leaves out a repeated "terminal", which a reader might prefer.
	return data, err == nil
}

func (r *response) sendEvents(events []event) error {
	for _, e := range events {
		if err := r.writeEvent(e.name, e.data); err != nil {
			return fmt.Errorf("an event of %s: %w", e.name, err)
		}
	}
	return r.flush()
}
