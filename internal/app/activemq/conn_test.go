package activemq

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/agent"
)

// A fakeSource is the other end of a conn. It answers every call, and otherwise sends only what the test gives it.
type fakeSource struct {
	socket net.Conn

	mu         sync.Mutex
	keepAlives int
}

func (f *fakeSource) send(cmd command.Command) {
	_, _ = f.socket.Write(command.Append(nil, cmd)) // Some tests make the conn hang up.
}

func (f *fakeSource) serve(format *command.WireFormat) {
	parser := command.Parser{MaxFrame: 1 << 10}
	buf := make([]byte, 1<<10)
	for {
		n, err := f.socket.Read(buf)
		if err != nil {
			return
		}
		parser.Feed(buf[:n])
		for cmd, _ := parser.Next(); cmd != nil; cmd, _ = parser.Next() {
			switch {
			case cmd.Type() == command.TypeWireFormat:
				f.send(format)
			case cmd.Type() == command.TypeKeepAlive:
				f.mu.Lock()
				f.keepAlives++
				f.mu.Unlock()
			case cmd.Head().ResponseRequired:
				f.send(&command.Response{To: cmd.Head().CommandID})
			}
		}
	}
}

func (f *fakeSource) expectKeepAlives(t *testing.T, want int) {
	t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.keepAlives != want {
		t.Errorf("%d keep-alives, want %d", f.keepAlives, want)
	}
}

func connectToFake(t *testing.T, version int32, inactivity time.Duration) (*conn, *fakeSource, error) {
	near, far := net.Pipe()
	f := &fakeSource{socket: far}
	var serving sync.WaitGroup
	serving.Go(func() { f.serve(&command.WireFormat{Version: version, Inactivity: inactivity}) })
	t.Cleanup(serving.Wait)
	c := newConn(near, 1<<10)
	silence, err := c.negotiate(t.Context())
	if err != nil {
		near.Close()
		return nil, nil, err
	}
	c.start(silence)
	t.Cleanup(c.close)
	return c, f, nil
}

func mustConnect(t *testing.T, inactivity time.Duration) (*conn, *fakeSource) {
	c, f, err := connectToFake(t, command.LatestVersion, inactivity)
	if err != nil {
		t.Fatal(err)
	}
	return c, f
}

func expectLost(t *testing.T, c *conn, cause string) {
	t.Helper()
	synctest.Wait()
	if err := context.Cause(c.lost); err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("the connection has ended with %v, want %q", err, cause)
	}
}

func TestKeepAlivesFollowTheSourcesPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, f := mustConnect(t, 3*time.Second)
		time.Sleep(10 * time.Second)
		f.expectKeepAlives(t, 10)
		f.send(&command.KeepAlive{Header: command.Header{ResponseRequired: true}})
		f.expectKeepAlives(t, 11)
	})
}

func TestASilentSourceIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := mustConnect(t, time.Hour)
		time.Sleep(time.Minute)
		expectLost(t, c, "silent for 1m0s")
	})
}

func TestASourceWithoutKeepAlivesMayBeSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := mustConnect(t, 0)
		time.Sleep(time.Hour)
		if err := c.logIn(t.Context(), Source{}); err != nil {
			t.Error(err)
		}
	})
}

func TestAnOldSourceIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if _, _, err := connectToFake(t, 9, 0); err == nil || !strings.Contains(err.Error(), "OpenWire 9") {
			t.Error(err)
		}
	})
}

func TestWhatEndsTheConnection(t *testing.T) {
	dispatch := &command.Dispatch{Consumer: &command.ConsumerID{Consumer: 1}, Message: &command.Message{Kind: command.TypeMessage}}
	for cause, commands := range map[string][]command.Command{
		"ActiveMQ reports Boom: bang": {&command.ConnectionError{Exception: &command.Exception{Class: "Boom", Text: "bang"}}},
		"closed the importer's":       {&command.ConsumerControl{Close: true}},
		"shutting down":               {new(command.Shutdown)},
		"was not sent":                {new(command.Response), new(command.Response)},
		"more messages than":          {dispatch, dispatch, dispatch},
		"unreadable":                  {&command.Dispatch{Consumer: &command.ConsumerID{Connection: strings.Repeat("x", 2<<10)}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, f := mustConnect(t, 0)
			if _, err := c.consume(t.Context(), "q", 1); err != nil {
				t.Fatal(err)
			}
			for _, cmd := range commands {
				f.send(cmd)
			}
			expectLost(t, c, cause)
		})
	}
}

// ActiveMQ hangs up after it has refused a login.
func TestAnAnswerCountsEvenIfTheSourceThenHangsUp(t *testing.T) {
	refusal := &command.Response{To: 1, Exception: &command.Exception{Class: "java.lang.SecurityException"}}
	for range 50 { // A select chooses at random.
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			c := newConn(near, 1<<10)
			c.start(0)
			defer c.close()
			var serving sync.WaitGroup
			defer serving.Wait()
			serving.Go(func() {
				// The login is read only once the answer and the end of the connection have both been seen.
				synctest.Wait()
				_, _ = far.Write(command.Append(nil, refusal))
				synctest.Wait()
				c.fail(connectionLost(io.EOF))
				_, _ = far.Read(make([]byte, 1<<10))
			})
			if err := c.logIn(t.Context(), Source{}); !errors.Is(err, agent.ErrRefused) {
				t.Fatal(err)
			}
		})
	}
}
