package stomp

import (
	"bufio"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// A pausingStore takes ten seconds for one commit, when it is told to.
type pausingStore struct {
	pipes.NullStore
	pause atomic.Bool
}

func (s *pausingStore) Commit([]queue.Write, bool) error {
	if s.pause.Swap(false) {
		time.Sleep(10 * time.Second)
	}
	return nil
}

func TestAThrottledClientIsNotTakenForSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, store, listener := token.NewKey(), new(pausingStore), pipes.Listen()
		settings := gateway.DefaultSettings()
		settings.Park = false // A poller would stop the fake clock.
		g := rig.Must(gateway.New(gateway.Options{Settings: settings, Queues: queue.DefaultSettings(), Key: key, Listener: pipes.Listen(), Store: store}))
		g.AddListener(Listener(listener, g.Broker, DefaultSettings(), nil, nil))
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		running.Go(func() { _ = g.Run(t.Context()) })

		conn := listener.Dial()
		defer conn.Close()
		frames := bufio.NewReader(conn)
		passcode := rig.Must(key.Issue(&wire.Claims{Name: "client"}, time.Now())).Text()
		rig.Must(io.WriteString(conn, "CONNECT\naccept-version:1.2\nheart-beat:1000,0\npasscode:"+passcode+"\n\n\x00"))
		rig.Must(frames.ReadString(0))
		synctest.Wait()
		store.pause.Store(true)
		running.Go(func() {
			_, err := io.WriteString(conn, strings.Repeat("SEND\ndestination:/queue/q\n\n\x00", 5000)+"SEND\ndestination:/queue/q\nreceipt:last\n\n\x00")
			for ; err == nil; time.Sleep(time.Second) {
				_, err = io.WriteString(conn, "\n")
			}
		})
		if got := rig.Must(frames.ReadString(0)); !strings.HasPrefix(strings.TrimSpace(got), "RECEIPT") {
			t.Errorf("got %q", got)
		}
	})
}
