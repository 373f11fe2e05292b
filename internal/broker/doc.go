// Package broker routes messages between the clients of a gateway, whichever protocol they speak.
// It checks grants, keeps the route table, applies flow control, and passes persistent messages to
// the queues. It opens no socket and parses no client's bytes; the front ends do that.
//
// # The ways in
//
// A [Client] is one connection's state in the broker. Its methods take messages that are still
// encoded, and leave call ids, credit and resends to the caller. The native front end uses it
// directly, because an Agent keeps all that on its own side.
//
// A [Session] wraps a Client and does that bookkeeping on the server's side. Its methods take
// decoded messages, and its callbacks run on the connection's own goroutine. Every other front
// end uses a Session, and a new protocol should too.
//
// A [ResumableSession] is for a client whose subscriptions and deliveries the server must remember, as in MQTT.
// It sends as a Session does, and keeps the rest in the queues, where a connection to any gateway finds it.
//
// [Broker.Report] takes the messages that the server itself makes about a client, such as a
// tracker's positions. Those belong to no Client, and need no grant.
//
// # Where to read on
//
//	routing.go, subscriber.go           how a destination leads to a client
//	notify.go, flow.go                  notifications and their credit
//	publish.go, retained.go             a topic's subscribers, and the retained values that they start with
//	request.go, service.go              requests and replies
//	enqueue.go, subscribe.go            persistent messages, on their way to and from package queue
//	will.go                             what a client leaves to be sent when it fails
//	throttle.go, deliveries.go          what keeps one client from overloading the queues
//	session*.go                         the Session
//	resumable*.go                       the ResumableSession
//	reservations.go                     what sessions hold across the cluster: client ids and temporary destinations
//	report.go, devices.go               positions from devices, and commands to them
//	backend.go, single.go               the queues and the mesh, in a cluster and alone
//	remote*.go                          other gateways
//
// # Concurrency
//
// A client's calls come from its connection's Receiver, one at a time. The broker routes a message
// on the sender's Receiver, and appends it straight to the recipient's write queue. Routing never
// waits for the recipient. What cannot be passed on at once is held against its sender's credit, or
// is dropped and counted, or is refused. A Receiver waits only for its own client's sake: for the
// connection that it displaces, for other gateways to learn of a subscription, and in throttle.go.
//
// The packages below this one are queue (persistent messages), store (the embedded store),
// topic (patterns and grants), selector (message filters) and admin (the requests that operators make).
package broker
