//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// This is the part of the load that uses patterns, groups and retained values. Each sender has some
// topics of its own, in different partitions, and sends every message to them in a group and as the retained value.
const (
	ownTopics    = 2
	fleetPattern = "topic:fleet/*"
	orderedPlace = "ordered"    // a durable subscription to the pattern, which two consumers share
	dispatcher   = "dispatcher" // the name of their shared token
)

// earlierVariable names the gateway program of an earlier release, which has none of this.
const earlierVariable = "MOORING_EARLIER_GATEWAY"

// topicsOf returns a sender's own topics.
func topicsOf(sender string) (topics []string) {
	for i := 0; i < ownTopics && os.Getenv(earlierVariable) == ""; i++ {
		topics = append(topics, fmt.Sprintf("topic:fleet/%s/%d", sender, i))
	}
	return topics
}

// consumeFleet starts the consumers of the senders' own topics.
func (l *load) consumeFleet() {
	if len(topicsOf("")) == 0 {
		return
	}
	for range 2 {
		a := l.connectAs(&wire.Claims{Name: dispatcher, Shared: true}, nil)
		l.subscribe(a, fleetPattern, agent.SubscribeOptions{Durable: "all", Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			e := arrival(m, Received, a.Name(), orderedPlace)
			e.Grouped = true
			e.Unacknowledged = e.N%100 == 0 && !m.Redelivered
			l.record(e)
			if e.Unacknowledged {
				return nil, agent.RetryAfter(sendEvery, errors.New("every hundredth is rejected once"))
			}
			return nil, nil
		}})
	}

	board := l.connect("board", nil)
	see := func(m *agent.Message, place string) {
		if len(m.Body) > 0 {
			e := arrival(m, Seen, board.Name(), place)
			l.record(Event{What: Seen, Sender: e.Sender, Flow: e.Flow, N: e.N, Places: e.Places, Consumer: e.Consumer})
		}
	}
	l.subscribe(board, fleetPattern, agent.SubscribeOptions{Retained: true, Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		see(m, "board")
		return nil, nil
	}})
	go func() {
		check(board.Follow(context.Background(), topicsOf("sender-0")[0], func(_ context.Context, m *agent.Message) error {
			see(m, "follower")
			return nil
		}))
	}()
}
