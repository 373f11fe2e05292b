// Billing turns call records into charges, exactly once each. Acknowledging a record and
// sending its charge are one transaction, so a crash of this program or of the gateway
// neither loses a call nor bills it twice. Run as many copies as you like.
//
//	MOORING_TOKEN=$(mooring token billing --shared) go run ./examples/billing &
//	mooring send queue:calls --prop customer=acme --prop seconds:long=95 ""
//	mooring receive queue:charges --count 1
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"time"

	"github.com/mooring/mooring/pkg/agent"
)

const centsPerMinute = 12

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, cmp.Or(os.Getenv("MOORING_SERVER"), "127.0.0.1"), os.Getenv("MOORING_TOKEN"))
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, server, token string) error {
	a, err := agent.Connect(ctx, agent.Config{Server: server, Token: token, Logger: slog.Default()})
	if err != nil {
		return err
	}
	defer a.Close()

	// Returning an error rejects the record. It is delivered again, and after its last try
	// it moves to queue:dead-letters, where someone can inspect it.
	bill := func(ctx context.Context, call *agent.Message) (*agent.Message, error) {
		charge, err := price(call)
		if err != nil {
			return nil, err
		}
		tx := a.Begin()
		return nil, cmp.Or(tx.Ack(call), tx.Send("queue:charges", charge), tx.Commit(ctx))
	}
	if _, err := a.Subscribe(ctx, "queue:calls", agent.SubscribeOptions{Handler: bill}); err != nil {
		return err
	}

	select {
	case <-a.Done():
		return a.Status().Err
	case <-ctx.Done():
		drainCtx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		return a.Drain(drainCtx)
	}
}

func price(call *agent.Message) (*agent.Message, error) {
	customer, _ := call.Properties["customer"].(string)
	seconds, _ := call.Properties["seconds"].(int64)
	if customer == "" || seconds <= 0 {
		return nil, fmt.Errorf("call %s needs a customer and a positive number of seconds", call.ID)
	}
	cents := (seconds + 59) / 60 * centsPerMinute
	charge := agent.Text(fmt.Sprintf("%s owes %d cents", customer, cents))
	charge.CorrelationID = call.ID
	charge.Properties = map[string]any{"customer": customer, "cents": cents}
	return charge, nil
}
