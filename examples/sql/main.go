// Sql writes every position into an SQLite database, exactly once. It acknowledges a message
// only after the commit, and uses the message id as the primary key to ignore duplicates. While
// the database is unavailable, positions wait in the durable subscription.
//
//	MOORING_TOKEN=$(mooring token archive) go run . -server 127.0.0.1 -database positions.db
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	_ "modernc.org/sqlite"

	"github.com/mooring/mooring/pkg/agent"
)

const (
	schema = `CREATE TABLE IF NOT EXISTS positions (
		id TEXT PRIMARY KEY, terminal TEXT NOT NULL, time INTEGER, received INTEGER NOT NULL,
		lat REAL NOT NULL, lon REAL NOT NULL, speed REAL NOT NULL, course INTEGER NOT NULL,
		valid INTEGER NOT NULL, alarm INTEGER NOT NULL, body TEXT NOT NULL)`
	insert = `INSERT INTO positions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING`

	// One commit takes the positions that arrive within batchWait of the first, up to batchSize.
	batchSize = 500
	batchWait = 20 * time.Millisecond
)

func main() {
	server := flag.String("server", "127.0.0.1", "the balancer, as HOST[:PORT]")
	path := flag.String("database", "positions.db", "the SQLite file")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, agent.Config{Server: *server, Token: os.Getenv("MOORING_TOKEN"), NoLogin: true}, *path, log.Printf)
	stop()
	if !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

// run archives positions until ctx ends.
func run(ctx context.Context, config agent.Config, path string, logf func(string, ...any)) error {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return err
	}
	defer db.Close()
	a, err := agent.Connect(ctx, config)
	if err != nil {
		return err
	}
	defer a.Close()
	options := agent.SubscribeOptions{Durable: "sql", Ack: agent.ClientAck, Prefetch: 2 * batchSize}
	positions, err := a.Subscribe(ctx, "topic:positions", options)
	if err != nil {
		return err
	}
	logf("ready")
	for {
		batch, err := receive(ctx, positions)
		if err != nil {
			return err
		}
		// Retry here instead of rejecting the batch. Rejections would use up the messages' delivery
		// attempts, and a long outage would turn them into dead letters.
		for wait := 100 * time.Millisecond; ; wait = min(2*wait, 5*time.Second) {
			err := store(ctx, db, batch)
			if err == nil {
				break
			}
			logf("the database is away, and %d positions wait here: %v", len(batch), err)
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(wait):
			}
		}
		if err := positions.Ack(ctx); err != nil {
			return err
		}
	}
}

// receive waits for a position, and returns it in a batch with those that follow closely.
func receive(ctx context.Context, positions *agent.Subscription) ([]*agent.Message, error) {
	m, err := positions.Receive(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, batchWait)
	defer cancel()
	batch := []*agent.Message{m}
	for len(batch) < batchSize {
		m, err := positions.Receive(ctx)
		if err != nil {
			break // any error other than the timeout will recur in the next call
		}
		batch = append(batch, m)
	}
	return batch, nil
}

func store(ctx context.Context, db *sql.DB, batch []*agent.Message) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // after a commit there is nothing to roll back
	if _, err := tx.ExecContext(ctx, schema); err != nil {
		return err
	}
	for _, m := range batch {
		p := m.Properties
		if _, err := tx.ExecContext(ctx, insert, m.ID, p["terminal"], p["time"], p["received"],
			p["lat"], p["lon"], p["speed"], p["course"], p["valid"], p["alarm"], m.Text()); err != nil {
			return err
		}
	}
	return tx.Commit()
}
