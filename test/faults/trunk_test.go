//go:build linux

package faults

import (
	"context"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

// floodTrunk pauses NATS, and fills the trunk from one gateway to another with each kind of
// non-persistent message, from the lowest of its limits to the highest. The pause is shorter than a
// lease, so the trunk survives and carries the report of the dropped reply to its caller.
func (s *labCluster) floodTrunk(first int) {
	s.logf("NATS is paused under a flood of live messages")
	s.episode("trunk flood", func(e *episode) {
		near, far := s.gateway(first), s.gateway(first+1)
		topic := e.name("topic:far")
		receiver := e.serve("receiver", far, ignore)
		receiver.subscribe(topic, agent.SubscribeOptions{Handler: ignore})
		senders := e.connectFlooders(near)
		answerer := e.connect("answerer", near)
		request := takeRequest(receiver, answerer) // It has to cross while the trunk still works.

		resume := s.pauseNATS()
		defer resume()
		e.provoke(trunkTopicDropped, droppedAsSlow, near, func() { senders[0].notifyLarge(topic) })
		senders[0].flush()
		e.provoke(trunkRequestRefused, requestsBusy, near, func() { senders[0].ask(receiver.Name(), largeBody/2) })
		// The ordinary load's topic messages are being dropped by now, and raise the same count. So one step must fill the trunk.
		e.provoke(trunkNotifyDropped, droppedAsSlow, near, func() {
			for _, sender := range senders {
				sender.notifyLarge(receiver.Name())
				sender.flush()
			}
		})
		rig.Check(e, request.Reply(e.Context(), nil))
		answerer.flush()
	})
}

// takeRequest has one client ask another, and returns the request unanswered.
func takeRequest(caller, callee *client) *agent.Message {
	e := caller.episode
	queue := e.name("queue:questions")
	sub := callee.subscribe(queue, agent.SubscribeOptions{})
	caller.ask(queue, 0)
	ctx, cancel := context.WithTimeout(e.Context(), 10*time.Second)
	defer cancel()
	request, err := sub.Receive(ctx)
	rig.Check(e, err)
	return request
}
