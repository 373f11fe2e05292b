package main

import (
	"context"
	"database/sql"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/frontend/tracker/gt06"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestNothingIsLostOrDoubledWhileTheDatabaseIsAway(t *testing.T) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	defer stop()

	key, s := token.NewKey(), server.DefaultSettings()
	s.Data, s.Key, s.HTTP.Listen, s.Balancer.Port, s.Login.Port, s.Gateway.Port = t.TempDir(), key.Text(), "0", 0, 0, 0
	s.Devices, s.Queues.DiskReserve = []server.Listener{{Protocol: "gt06", Listen: "127.0.0.1:0", Allow: []string{"*"}}}, 1<<20
	cluster := must(server.New(s, server.All, nil))
	running.Go(func() { _ = cluster.Run(ctx) })

	path := filepath.Join(t.TempDir(), "positions.db")
	config := agent.Config{
		Server: cluster.Addresses().Balancer.String(), NoLogin: true, Token: must(key.Issue(&wire.Claims{Name: "archive"}, time.Now())).Text(),
	}
	// archive starts the program. It returns ways to wait for a line of its log, and to end it.
	archive := func() (says func(string), end func()) {
		ctx, cancel := context.WithCancel(ctx)
		lines := make(chan string, 1000)
		running.Go(func() {
			defer close(lines)
			t.Log(run(ctx, config, path, func(format string, _ ...any) { lines <- format }))
		})
		says = func(wanted string) {
			for line := range lines {
				if strings.Contains(line, wanted) {
					return
				}
			}
			t.Fatalf("it never said %q", wanted)
		}
		return says, func() {
			for cancel(); <-lines != ""; { //nolint:revive // until it has ended
			}
		}
	}
	says, end := archive()
	says("ready")

	conn := must(net.Dial("tcp", cluster.Addresses().Devices[0].String()))
	defer conn.Close()
	tracker := must(gt06.NewTerminal("860000000000001"))
	must(conn.Write(tracker.Hello()))
	report := func(n int) {
		for range n {
			frame := tracker.Report(device.Position{Time: time.Now(), Lat: 52, Lon: 4.5, Valid: true})
			must(conn.Write(append(frame, frame...))) // with a retransmission
		}
	}
	db := must(sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)"))
	defer db.Close()
	awaitRows := func(want int) {
		for got := 0; got != want; time.Sleep(20 * time.Millisecond) {
			if err := db.QueryRowContext(ctx, "SELECT count(*) FROM positions WHERE lat = 52 AND valid").Scan(&got); ctx.Err() != nil {
				t.Fatalf("%d rows, want %d: %v", got, want, err)
			}
		}
	}
	report(100)
	awaitRows(100)

	lock := must(db.Conn(ctx))
	defer lock.Close()
	must(lock.ExecContext(ctx, "BEGIN EXCLUSIVE"))
	report(1500)
	says("the database is away")
	end() // with positions in hand, which must come again
	says, end = archive()
	defer end()
	says("the database is away")
	must(lock.ExecContext(ctx, "ROLLBACK"))
	awaitRows(1600)
}
