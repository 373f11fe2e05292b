package console

import (
	"cmp"
	"strings"

	"github.com/mooring/mooring/internal/app/view"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxOffset = 100_000
	// pageBytes of bodies and properties end a page of messages early.
	pageBytes = 2 << 20
)

func (c *Console) queues(r *call) (any, error) {
	limit, err := r.limit()
	if err != nil {
		return nil, err
	}
	part, after := strings.ToLower(strings.TrimSpace(r.param("search"))), r.param("after")
	queues, matching, more := []view.Queue{}, 0, false
	for query := (&wire.QueueQuery{Queue: r.param("name")}); ; {
		var page wire.QueuePage
		if err := c.line.ask(r.Context(), "queues", query, &page); err != nil {
			return nil, err
		}
		for _, q := range page.Queues {
			if !strings.Contains(strings.ToLower(q.Name), part) {
				continue
			}
			matching++
			if q.Name > after && len(queues) < limit {
				queues = append(queues, view.NewQueue(q))
			} else if q.Name > after {
				more = true
			}
		}
		query.Cursor = page.Cursor
		if len(query.Cursor) == 0 {
			break
		}
	}
	return object{"queues": queues, "matching": matching, "more": more}, nil
}

func (c *Console) browse(r *call) (any, error) {
	queue, selector := r.param("queue"), r.param("selector")
	limit, limitErr := r.limit()
	offset, offsetErr := r.number("offset", 0, 0, maxOffset)
	if err := cmp.Or(checkName("queue", queue), checkSelector(selector), limitErr, offsetErr); err != nil {
		return nil, err
	}
	a, err := c.line.get(r.Context())
	if err != nil {
		return nil, err
	}
	messages, bytes := []view.Message{}, 0
	for m, err := range a.Browse(r.Context(), queue, selector) {
		switch {
		case err != nil:
			return nil, err
		case offset > 0:
			offset--
		case len(messages) == limit || bytes >= pageBytes:
			return object{"messages": messages, "more": true}, nil
		default:
			messages, bytes = append(messages, view.NewMessage(m)), bytes+len(m.Body)
			for key, value := range m.Properties {
				text, _ := value.(string)
				bytes += len(key) + len(text)
			}
		}
	}
	return object{"messages": messages, "more": false}, nil
}

func (c *Console) purge(r *call) (any, error) {
	var order struct {
		Queue string `json:"queue"`
	}
	if err := r.decode(&order, maxOrder); err != nil {
		return nil, err
	}
	a, err := c.line.get(r.Context())
	if err := cmp.Or(checkName("queue", order.Queue), err); err != nil {
		return nil, err
	}
	n, err := a.Purge(r.Context(), order.Queue)
	if n > 0 || err == nil {
		c.log.Info("purged a queue", "queue", order.Queue, "messages", n, "admin", r.admin)
	}
	return object{"count": n}, err
}

func (c *Console) replay(r *call) (any, error) {
	var order struct {
		Origin   string `json:"origin"`
		Selector string `json:"selector"`
	}
	if err := r.decode(&order, maxOrder); err != nil {
		return nil, err
	}
	a, err := c.line.get(r.Context())
	if err := cmp.Or(checkSelector(order.Selector), err); err != nil {
		return nil, err
	}
	n, err := a.Replay(r.Context(), order.Origin, order.Selector)
	if n > 0 || err == nil {
		c.log.Info("replayed dead letters", "origin", order.Origin, "messages", n, "admin", r.admin)
	}
	return object{"count": n}, err
}
