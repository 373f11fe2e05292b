package view

import "github.com/mooring/mooring/pkg/wire"

// A Queue is a queue, a mailbox or a durable subscription.
type Queue struct {
	Name           string `json:"name"`
	Messages       uint64 `json:"messages"`
	Bytes          uint64 `json:"bytes"`
	Unacknowledged uint64 `json:"unacknowledged"`
	Consumers      uint64 `json:"consumers"`
	Topic          string `json:"topic,omitempty"`
	Selector       string `json:"selector,omitempty"`
}

// NewQueue describes q.
func NewQueue(q *wire.Queue) Queue {
	return Queue{q.Name, q.Messages, q.Bytes, q.Unacknowledged, q.Consumers, q.Topic, q.Selector}
}
