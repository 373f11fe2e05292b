//go:build linux

package faults

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// A backlog of this many jobs is more than the kernel buffers for a client that does not read.
const jobs, jobBody = 20, 100 << 10

// stalledAgent stops reading while persistent messages are delivered to it. When it has been
// closed and comes back, it must get each of them once.
func stalledAgent(e *episode, gateway *process) {
	queue := e.name("queue:jobs")
	worker := e.connect("stalled", gateway)
	worker.subscribe(queue, agent.SubscribeOptions{Prefetch: 1024, Handler: worker.recorder(queue)})
	worker.network.stopReading()
	e.connect("sender", gateway).fill(queue, jobs, jobBody)
	e.awaitClosed(worker.Name())
	worker.network.resume()
}

// frozenAgent neither reads nor writes.
func frozenAgent(e *episode, gateway *process) {
	frozen := e.connect("frozen", gateway)
	frozen.network.freeze()
	e.awaitClosed(frozen.Name())
}

// stalledSTOMPClient subscribes and never reads. When it has been closed, another consumer must get all its messages.
func stalledSTOMPClient(e *episode, gateway *process) {
	queue, who := e.name("queue:jobs"), e.name("stomp-stalled")
	conn := e.connectSTOMP(who, gateway)
	_, err := fmt.Fprintf(conn, "SUBSCRIBE\nid:1\nack:client\ndestination:/queue/%s\n\n\x00", strings.TrimPrefix(queue, "queue:"))
	rig.Check(e, err)
	e.connect("sender", gateway).fill(queue, jobs, jobBody)
	e.awaitClosed(who)
	e.connect("rescuer", gateway).consume(queue)
}

// endlessTransaction adds to a STOMP transaction that it never commits.
func endlessTransaction(e *episode, gateway *process) {
	who := e.name("stomp-endless")
	conn := e.connectSTOMP(who, gateway)
	_, err := fmt.Fprint(conn, "BEGIN\ntransaction:t\n\n\x00")
	rig.Check(e, err)
	body := strings.Repeat("x", largeBody)
	for n := 0; n < 12 && err == nil; n++ { // A write fails if the gateway has closed the connection already.
		_, err = fmt.Fprintf(conn, "SEND\ntransaction:t\ndestination:/topic/void\n\n%s\x00", body)
	}
	e.awaitClosed(who)
}

func (e *episode) connectSTOMP(who string, gateway *process) net.Conn {
	conn, err := dialSmall(e.Context(), e.cluster.server, gateway.address(stompPort))
	rig.Check(e, err)
	e.Cleanup(func() { conn.Close() })
	rig.Check(e, conn.SetDeadline(time.Now().Add(stepTimeout)))
	_, err = fmt.Fprintf(conn, "CONNECT\naccept-version:1.2\npasscode:%s\n\n\x00", e.issue(&wire.Claims{Name: who}))
	rig.Check(e, err)
	answer, err := bufio.NewReader(conn).ReadString(0)
	if !strings.HasPrefix(answer, "CONNECTED") {
		e.Fatalf("a STOMP client was answered with %q, %v", answer, err)
	}
	return conn
}

// nonPersistentFlood sends each kind of non-persistent message to receivers that do not take them.
func nonPersistentFlood(e *episode, gateway *process) {
	stuck := func(ctx context.Context, _ *agent.Message) (*agent.Message, error) {
		<-ctx.Done()
		return nil, nil
	}
	senders := e.connectFlooders(gateway)
	first := senders[0]

	topic := e.name("topic:flood")
	subscriber := e.connect("slow-subscriber", gateway)
	subscriber.subscribe(topic, agent.SubscribeOptions{Handler: stuck})
	e.provoke(topicDropped, droppedAsSlow, gateway, func() { first.notifyLarge(topic) })
	first.flush()
	subscriber.close()

	receiver := e.serve("slow-receiver", gateway, stuck)
	e.provoke(notificationDropped, droppedAsSlow, gateway, notifyInTurn(senders, receiver.Name()))
	receiver.close()

	// Replies need no credit, so a client can invite more of them than it reads.
	answerer := e.serve("answerer", gateway, func(context.Context, *agent.Message) (*agent.Message, error) {
		return &agent.Message{Body: make([]byte, largeBody/4)}, nil
	})
	deaf := e.serve("deaf", gateway, ignore)
	deaf.network.stopReading()
	e.provoke(requestRefused, requestsBusy, gateway, func() { first.ask(deaf.Name(), largeBody/2) })
	for range 24 {
		deaf.ask(answerer.Name(), 0)
	}
	e.awaitClosed(deaf.Name())
	deaf.network.resume()
}

// connectFlooders returns enough senders to fill what may wait for a receiver, which is several times one sender's window.
func (e *episode) connectFlooders(gateway *process) (senders []*client) {
	for i := range 5 {
		senders = append(senders, e.connect(fmt.Sprint("flooder-", i), gateway))
	}
	return senders
}

// notifyInTurn returns a function that has the next of the senders send a large notification.
func notifyInTurn(senders []*client, to string) func() {
	turn := 0
	return func() {
		turn++
		senders[turn%len(senders)].notifyLarge(to)
	}
}

// idleConnections opens connections that never register, until the gateway takes no more.
func idleConnections(e *episode, gateway *process) {
	timedOut := e.watch(refusedAsIdle, gateway)
	e.provoke(linkRefused, refusedAsFull, gateway, func() {
		for range maxLinks / 8 {
			conn, err := e.cluster.server.DialTCP(e.Context(), gateway.address(agentPort))
			rig.Check(e, err)
			e.Cleanup(func() { conn.Close() })
		}
	})
	e.await("the idle connections are closed", timedOut)
	e.cluster.reach(registrationTimedOut)
}
