// Package agent is Mooring's client library for Go. An [Agent] makes a program reachable by the
// name in its token, from behind any NAT. It connects to a gateway, reconnects whenever it must,
// and exchanges messages with other Agents, queues and topics.
//
// [Connect] needs the balancer's address and a token from `mooring token NAME`:
//
//	a, err := agent.Connect(ctx, agent.Config{Server: "mooring.example.com", Token: token})
//	if err != nil {
//		return err
//	}
//	defer a.Close()
//	reply, err := a.Request(ctx, "door", agent.Text("open"))
//
// # Destinations
//
// A message is addressed to a string of one of these forms:
//
//	NAME        the Agent with that name; its persistent messages wait in its mailbox
//	queue:NAME  a queue; each message goes to one of its consumers
//	topic:NAME  a topic; each subscriber gets a copy
//
// # Sending
//
//   - [Agent.Notify] sends a notification, which arrives at most once, in order, and is never stored.
//   - [Agent.Request] sends a request and waits for the reply. Neither is stored.
//   - [Agent.Send] sends a persistent message, which stays on the gateway's disk until a consumer
//     acknowledges it. The receiver need not be online.
//
// A persistent message can belong to an ordered group, and can become its topic's retained value; see
// [Message]. A terminal that is often without a network can use [Start] and an [Outbox].
//
// A transaction, from [Agent.Begin], makes several sends and acknowledgements take effect together.
//
// # Receiving
//
// The handlers in [Config] receive the messages that are sent to the Agent's own name.
// [Agent.Subscribe] consumes a queue, a topic or a pattern of topics, with a [Handler] or with
// [Subscription.Receive]. [Agent.Follow] keeps a program in step with a retained value.
//
// For streams and datagrams that go directly to another Agent, see [Agent.Dial] and [Agent.Listen].
//
// # Contexts and errors
//
// A call that would start something does nothing if its context has already ended, and returns an
// error that matches the context's. Calls that finish something always act, and their context bounds
// only the wait: [Message.Ack], [Subscription.Ack], the reply to a request, [Subscription.Close] and
// [Agent.Drain]. Calls that receive still return what has already arrived.
//
// Test errors with [errors.Is] against [ErrNobody], [ErrTimeout] and the package's other variables.
//
// The methods of Agent and Subscription are safe for concurrent use. The page docs/messaging.md
// has the delivery guarantees in full.
package agent
