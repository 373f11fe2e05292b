package console

import (
	"cmp"
	"strings"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxOffset = 100_000
	// maxPageBytes ends a page of messages early, once their bodies and properties reach this size.
	maxPageBytes = 2 << 20
)

// queues returns one page of the queues whose names contain the parameter search. It reads
// all of the gateway's pages, to count the matches.
func (c *Console) queues(r *apiRequest) (any, error) {
	limit, err := r.limit()
	if err != nil {
		return nil, err
	}
	search := strings.ToLower(strings.TrimSpace(r.param("search")))
	after := r.param("after")
	queues := []QueueView{}
	matching := 0
	more := false
	query := &wire.QueueQuery{Queue: r.param("name")}
	for {
		var page wire.QueuePage
		if err := c.agent.callGateway(r.Context(), "queues", query, &page); err != nil {
			return nil, err
		}
		for _, q := range page.Queues {
			if !strings.Contains(strings.ToLower(q.Name), search) {
				continue
			}
			matching++
			if q.Name > after && len(queues) < limit {
				queues = append(queues, NewQueueView(q))
			} else if q.Name > after {
				more = true
			}
		}
		if len(page.Cursor) == 0 {
			return object{"queues": queues, "matching": matching, "more": more}, nil
		}
		query.Cursor = page.Cursor
	}
}

// browse returns one page of a queue's messages without consuming them, or of topics' retained values.
func (c *Console) browse(r *apiRequest) (any, error) {
	queue, selector := r.param("queue"), r.param("selector")
	limit, limitErr := r.limit()
	offset, offsetErr := r.number("offset", 0, 0, maxOffset)
	if err := cmp.Or(checkSource("queue", queue), checkSelector(selector), limitErr, offsetErr); err != nil {
		return nil, err
	}
	a, err := c.agent.get(r.Context())
	if err != nil {
		return nil, err
	}
	browse := a.Browse
	switch r.param("delayed") {
	case "", "false":
	case "true":
		browse = a.BrowseDelayed
	default:
		return nil, invalid("delayed: %.40q is not valid; give true or false", r.param("delayed"))
	}
	messages := []MessageView{}
	bytes := 0
	for m, err := range browse(r.Context(), queue, selector) {
		switch {
		case err != nil:
			return nil, err
		case offset > 0:
			offset--
		case len(messages) == limit || bytes >= maxPageBytes:
			return object{"messages": messages, "more": true}, nil
		default:
			messages = append(messages, NewMessageView(m))
			bytes += len(m.Body)
			for key, value := range m.Properties {
				text, _ := value.(string)
				bytes += len(key) + len(text)
			}
		}
	}
	return object{"messages": messages, "more": false}, nil
}

func (c *Console) purge(r *apiRequest) (any, error) {
	var body struct {
		Queue string `json:"queue"`
	}
	if err := r.decode(&body, maxRequestBody); err != nil {
		return nil, err
	}
	a, err := c.agent.get(r.Context())
	if err := cmp.Or(checkSource("queue", body.Queue), err); err != nil {
		return nil, err
	}
	n, err := a.Purge(r.Context(), body.Queue)
	if n > 0 || err == nil {
		c.options.Logger.Info("purged a queue", "queue", body.Queue, "messages", n, "admin", r.admin)
	}
	return object{"count": n}, err
}

func (c *Console) remove(r *apiRequest) (any, error) {
	var body struct {
		Queue string `json:"queue"`
		ID    string `json:"id"`
	}
	if err := r.decode(&body, maxRequestBody); err != nil {
		return nil, err
	}
	a, err := c.agent.get(r.Context())
	if err := cmp.Or(checkName("queue", body.Queue), err); err != nil {
		return nil, err
	}
	if err := a.Remove(r.Context(), body.Queue, body.ID); err != nil {
		return nil, err
	}
	c.options.Logger.Info("removed a message", "queue", body.Queue, "id", body.ID, "admin", r.admin)
	return object{"count": 1}, nil
}

func (c *Console) replay(r *apiRequest) (any, error) {
	var body struct {
		Origin   string `json:"origin"`
		Selector string `json:"selector"`
		From     string `json:"from"`
	}
	if err := r.decode(&body, maxRequestBody); err != nil {
		return nil, err
	}
	a, err := c.agent.get(r.Context())
	if err := cmp.Or(checkSelector(body.Selector), err); err != nil {
		return nil, err
	}
	n, err := a.ReplayFrom(r.Context(), body.From, body.Origin, body.Selector)
	if n > 0 || err == nil {
		c.options.Logger.Info("replayed dead letters", "origin", body.Origin, "messages", n, "admin", r.admin)
	}
	return object{"count": n}, err
}
