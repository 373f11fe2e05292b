package agent_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/mooring/mooring/pkg/agent"
)

// A terminal that answers every request, until the process ends.
func Example() {
	a, err := agent.Connect(context.Background(), agent.Config{
		Server: "127.0.0.1", Token: os.Getenv("MOORING_TOKEN"),
		Handlers: map[string]agent.Handler{"*": func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			return agent.Text("hello, " + m.From), nil
		}},
	})
	if err != nil {
		log.Fatal(err)
	}
	<-a.Done()
}

// A door answers requests of the type "open", and Alice sends it one.
func ExampleAgent_Request() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster := startCluster() // runs the servers in this process, with pkg/server
	defer cluster.stop()

	open := func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		return agent.Text("opened for " + m.From), nil
	}
	door, err := agent.Connect(ctx, agent.Config{
		Server:   cluster.address,
		Token:    cluster.token("door"),
		Handlers: map[string]agent.Handler{"open": open},
	})
	check(err)
	defer door.Close()

	alice := cluster.connect(ctx, "alice")
	reply, err := alice.Request(ctx, "door", &agent.Message{Type: "open"})
	check(err)
	fmt.Println(reply.Text())

	// A request is not stored, so it fails at once if nobody has the name.
	_, err = alice.Request(ctx, "window", &agent.Message{Type: "open"})
	fmt.Println(errors.Is(err, agent.ErrNobody))
	// Output:
	// opened for alice
	// true
}

// A van publishes its speed to a topic, and a subscriber selects the readings that are too high.
func ExampleAgent_Notify() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster := startCluster() // runs the servers in this process, with pkg/server
	defer cluster.stop()

	// Notifications are not stored, so subscribe first.
	office := cluster.connect(ctx, "office")
	speeding, err := office.Subscribe(ctx, "topic:speeds", agent.SubscribeOptions{Selector: "speed > 80"})
	check(err)

	van := cluster.connect(ctx, "van-7")
	for _, speed := range []int{50, 95, 70, 110} {
		check(van.Notify(ctx, "topic:speeds", &agent.Message{Properties: map[string]any{"speed": speed}}))
	}

	for range 2 {
		m, err := speeding.Receive(ctx)
		check(err)
		fmt.Println(m.From, m.Properties["speed"])
	}
	// Output:
	// van-7 95
	// van-7 110
}

// A persistent message waits in its queue until a consumer has acknowledged it.
func ExampleAgent_Send() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster := startCluster() // runs the servers in this process, with pkg/server
	defer cluster.stop()

	shop := cluster.connect(ctx, "shop")
	receipt, err := shop.Send(ctx, "queue:orders", agent.Text("two cameras"))
	check(err)
	check(receipt.Wait(ctx)) // the message is now on the gateway's disk
	shop.Close()

	warehouse := cluster.connect(ctx, "warehouse")
	orders, err := warehouse.Subscribe(ctx, "queue:orders", agent.SubscribeOptions{Ack: agent.ClientAck})
	check(err)
	order, err := orders.Receive(ctx)
	check(err)
	fmt.Printf("%s ordered %s\n", order.From, order.Text())
	check(order.Ack(ctx)) // without this, the message would be delivered again
	// Output:
	// shop ordered two cameras
}

// A durable subscription collects a topic's persistent messages while its subscriber is away.
func ExampleAgent_Subscribe() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster := startCluster() // runs the servers in this process, with pkg/server
	defer cluster.stop()

	guard := cluster.connect(ctx, "guard")
	alarms, err := guard.Subscribe(ctx, "topic:alarms", agent.SubscribeOptions{Durable: "night-shift"})
	check(err)
	check(alarms.Close(ctx))

	door := cluster.connect(ctx, "door")
	receipt, err := door.Send(ctx, "topic:alarms", agent.Text("forced open"))
	check(err)
	check(receipt.Wait(ctx))

	received := make(chan string, 1)
	_, err = guard.Subscribe(ctx, "topic:alarms", agent.SubscribeOptions{
		Durable: "night-shift",
		Handler: func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			received <- m.From + ": " + m.Text()
			return nil, nil // acknowledges the message
		},
	})
	check(err)
	fmt.Println(<-received)
	// Output:
	// door: forced open
}

// A transaction consumes an order and sends its invoice in one step, so a crash can neither lose
// the invoice nor send it twice.
func ExampleTx() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster := startCluster() // runs the servers in this process, with pkg/server
	defer cluster.stop()

	billing := cluster.connect(ctx, "billing")
	receipt, err := billing.Send(ctx, "queue:orders", agent.Text("two cameras"))
	check(err)
	check(receipt.Wait(ctx))

	// ClientAck leaves the acknowledgement to the transaction.
	orders, err := billing.Subscribe(ctx, "queue:orders", agent.SubscribeOptions{Ack: agent.ClientAck})
	check(err)
	order, err := orders.Receive(ctx)
	check(err)

	tx := billing.Begin()
	check(tx.Ack(order))
	check(tx.Send("queue:invoices", agent.Text("invoice for "+order.Text())))
	check(tx.Commit(ctx))

	for _, queue := range []string{"queue:orders", "queue:invoices"} {
		for m, err := range billing.Browse(ctx, queue, "") {
			check(err)
			fmt.Println(queue, "holds", m.Text())
		}
	}
	// Output:
	// queue:invoices holds invoice for two cameras
}

func ExampleMap() {
	m, err := agent.Map(map[string]any{"floor": 3, "open": true})
	check(err)

	entries, err := m.Map() // as the receiver would
	check(err)
	fmt.Printf("%T %v, %v\n", entries["floor"], entries["floor"], entries["open"])
	// Output:
	// int64 3, true
}
