package console

import (
	"cmp"
	"iter"
	"strings"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxOffset = 100_000
	// maxPageBytes ends a page of messages early, once their bodies and properties reach this size.
	maxPageBytes = 2 << 20
)

// listQueues returns one page of the queues whose names contain the parameter search. It reads
// all of the gateway's pages, to count the matches.
func listQueues(r *apiRequest) (any, error) {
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
		if err := r.callGateway("queues", query, &page); err != nil {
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
func browse(r *apiRequest) (any, error) {
	queue, selector := r.param("queue"), r.param("selector")
	limit, limitErr := r.limit()
	offset, offsetErr := r.number("offset", 0, 0, maxOffset)
	delayed, delayedErr := r.flag("delayed")
	if err := cmp.Or(checkSource("queue", queue), checkSelector(selector), limitErr, offsetErr, delayedErr); err != nil {
		return nil, err
	}
	a, err := r.agent()
	if err != nil {
		return nil, err
	}
	list := a.Browse
	if delayed {
		list = a.BrowseDelayed
	}
	messages, more, err := messagePage(list(r.Context(), queue, selector), offset, limit)
	return object{"messages": messages, "more": more}, err
}

// messagePage skips offset messages, and returns up to limit of those that follow.
func messagePage(all iter.Seq2[*agent.Message, error], offset int64, limit int) (messages []MessageView, more bool, _ error) {
	messages = []MessageView{}
	bytes := 0
	for m, err := range all {
		switch {
		case err != nil:
			return nil, false, err
		case offset > 0:
			offset--
		case len(messages) == limit || bytes >= maxPageBytes:
			return messages, true, nil
		default:
			messages = append(messages, NewMessageView(m))
			bytes += len(m.Body)
			for key, value := range m.Properties {
				text, _ := value.(string)
				bytes += len(key) + len(text)
			}
		}
	}
	return messages, false, nil
}

type purgeRequest struct {
	Queue string `json:"queue"`
}

func (c *Console) purge(r *apiRequest, body *purgeRequest) (any, error) {
	a, err := r.agent()
	if err := cmp.Or(checkSource("queue", body.Queue), err); err != nil {
		return nil, err
	}
	n, err := a.Purge(r.Context(), body.Queue)
	if n > 0 || err == nil {
		c.options.Logger.Info("purged a queue", "queue", body.Queue, "messages", n, "admin", r.caller.Name)
	}
	return object{"count": n}, err
}

type removeRequest struct {
	Queue string `json:"queue"`
	ID    string `json:"id"`
}

func (c *Console) remove(r *apiRequest, body *removeRequest) (any, error) {
	a, err := r.agent()
	if err := cmp.Or(checkName("queue", body.Queue), err); err != nil {
		return nil, err
	}
	if err := a.Remove(r.Context(), body.Queue, body.ID); err != nil {
		return nil, err
	}
	c.options.Logger.Info("removed a message", "queue", body.Queue, "id", body.ID, "admin", r.caller.Name)
	return object{"count": 1}, nil
}

type replayRequest struct {
	Origin   string `json:"origin"`
	Selector string `json:"selector"`
	From     string `json:"from"`
}

func (c *Console) replay(r *apiRequest, body *replayRequest) (any, error) {
	a, err := r.agent()
	if err := cmp.Or(checkSelector(body.Selector), err); err != nil {
		return nil, err
	}
	n, err := a.ReplayFrom(r.Context(), body.From, body.Origin, body.Selector)
	if n > 0 || err == nil {
		c.options.Logger.Info("replayed dead letters", "origin", body.Origin, "messages", n, "admin", r.caller.Name)
	}
	return object{"count": n}, err
}
