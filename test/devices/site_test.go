package devices

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/tracker/gt06"
	"github.com/mooring/mooring/internal/frontend/tracker/jt808"
	"github.com/mooring/mooring/internal/testkit/serverrig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds every wait. It matters only when a test fails.
const patience = time.Minute

const (
	phone = "013900000001"
	van   = "jt808/" + phone
	imei  = "860000000000001"
)

var (
	key       = token.NewKey()
	protocols = map[string]*device.Protocol{"jt808": jt808.Protocol(), "gt06": gt06.Protocol()}
	somewhere = device.Position{Time: time.Unix(1735787045, 0), Lat: -35, Lon: 4.5, Speed: 90, Course: 270, Valid: true}
)

// A site is a running cluster, with an admin's Agent.
type site struct {
	*testing.T
	*agent.Agent
	ctx      context.Context
	settings server.Settings
	extra    []*device.Protocol
	server   *server.Server
	stop     func()

	mu  sync.Mutex
	log bytes.Buffer
}

// newSite listens for jt808, gt06, kv and the extra protocols, in that order.
func newSite(t *testing.T, change func(*server.Settings), extra ...*device.Protocol) *site {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	s := &site{T: t, ctx: ctx, settings: serverrig.Settings(t, key), extra: extra}
	c := &s.settings
	c.Gateway.RegisterTimeout = patience
	names := []string{"jt808", "gt06", "kv"}
	for _, p := range extra {
		names = append(names, p.Name)
	}
	for _, protocol := range names {
		c.Devices = append(c.Devices, server.Listener{Protocol: protocol, Listen: "127.0.0.1:0", Allow: []string{"*"}})
	}
	if change != nil {
		change(c)
	}
	s.start()
	return s
}

func (s *site) start() {
	s.server, s.stop = serverrig.Start(s, s.settings, slog.New(slog.NewTextHandler(s, nil)), s.extra...)
	s.Agent = s.connect(&wire.Claims{Name: "office", Admin: true})
}

func (s *site) restart() {
	s.Close()
	s.stop()
	s.start()
}

func (s *site) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *site) logged(text string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count(s.log.String(), text)
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) dialAgent(claims *wire.Claims) (*agent.Agent, error) {
	bound := s.server.Addresses()
	return agent.Connect(s.ctx, agent.Config{
		Server: bound.Balancer.String(), Gateways: []string{bound.Gateway.String()}, Token: serverrig.Token(key, claims), NoLogin: true,
	})
}

func (s *site) connect(claims *wire.Claims) *agent.Agent {
	a, err := s.dialAgent(claims)
	s.check(err)
	s.Cleanup(a.Close)
	return a
}

// follow returns a function that waits for the destination's next message.
func (s *site) follow(dest string, options agent.SubscribeOptions) func() *agent.Message {
	sub, err := s.Subscribe(s.ctx, dest, options)
	s.check(err)
	return func() *agent.Message {
		s.Helper()
		m, err := sub.Receive(s.ctx)
		s.check(err)
		return m
	}
}

func (s *site) positions() func() *agent.Message {
	return s.follow(name.Positions, agent.SubscribeOptions{Durable: "all"})
}

func (s *site) send(to string, m *agent.Message) (id string) {
	s.Helper()
	receipt, err := s.Send(s.ctx, to, m)
	s.check(err)
	s.check(receipt.Wait(s.ctx))
	return receipt.ID()
}

// ask starts a request, and returns a function that waits for its end.
func (s *site) ask(to, kind, body string) func() (*agent.Message, error) {
	var reply *agent.Message
	ended := make(chan error, 1)
	go func() {
		var err error
		reply, err = s.Request(s.ctx, to, &agent.Message{Type: kind, Body: []byte(body)})
		ended <- err
	}()
	return func() (*agent.Message, error) {
		err := <-ended
		return reply, err
	}
}

func (s *site) until(what string, holds func() bool) {
	for s.Helper(); !holds(); time.Sleep(10 * time.Millisecond) {
		if s.ctx.Err() != nil {
			s.Fatalf("never saw %s", what)
		}
	}
}

func (s *site) awaitOffline(who string) {
	s.until(who+" go offline", func() bool {
		t, err := s.Who(s.ctx, who)
		return err == nil && !t.Online
	})
}

func (s *site) awaitMetric(line string) {
	s.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	s.until(line, func() bool {
		response, err := client.Get("http://" + s.server.Addresses().HTTP.String() + "/metrics")
		s.check(err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		return err == nil && strings.Contains(string(page), line+"\n")
	})
}

// A tracker is a connection that the test drives frame by frame.
type tracker struct {
	*site
	conn     net.Conn
	protocol *device.Protocol
	terminal interface {
		Hello() []byte
		Report(device.Position) []byte
		Take(device.Frame, device.Position) ([]byte, bool, error)
	}
	greeting []byte // the frame that logged it in
}

func (s *site) dial(protocol string) *tracker {
	i := slices.IndexFunc(s.settings.Devices, func(l server.Listener) bool { return l.Protocol == protocol })
	conn, err := net.Dial("tcp", s.server.Addresses().Devices[i].String())
	s.check(err)
	s.Cleanup(func() { conn.Close() })
	s.check(conn.SetDeadline(time.Now().Add(patience)))
	return &tracker{site: s, conn: conn, protocol: protocols[protocol]}
}

// greet sends a terminal's first frame.
func (s *site) greet(protocol, id string) *tracker {
	t := s.dial(protocol)
	var err error
	if protocol == "jt808" {
		t.terminal, err = jt808.NewTerminal(id)
	} else {
		t.terminal, err = gt06.NewTerminal(id)
	}
	s.check(err)
	t.write(t.terminal.Hello())
	return t
}

func (s *site) online(protocol, id string) *tracker {
	s.Helper()
	t := s.greet(protocol, id)
	for {
		f, _ := t.read()
		answer, online, err := t.terminal.Take(f, somewhere)
		s.check(err)
		if online {
			return t
		}
		t.greeting = answer
		t.write(answer)
	}
}

func (t *tracker) write(b []byte) {
	t.Helper()
	_, err := t.conn.Write(b)
	t.check(err)
}

// read returns the gateway's next frame, and its bytes.
func (t *tracker) read() (device.Frame, []byte) {
	t.Helper()
	for raw := []byte{0}; ; raw = append(raw, 0) {
		_, err := io.ReadFull(t.conn, raw[len(raw)-1:])
		t.check(err)
		f, n, err := t.protocol.Split(raw)
		t.check(err)
		if n > 0 {
			return f, raw
		}
	}
}

// obey answers the next command, and returns its body.
func (t *tracker) obey() string {
	t.Helper()
	f, _ := t.read()
	answer, _, err := t.terminal.Take(f, somewhere)
	t.check(err)
	t.write(answer)
	return string(f.Body)
}

func (t *tracker) awaitClose() {
	t.Helper()
	if rest, err := io.ReadAll(t.conn); len(rest) > 0 || err != nil && err.(net.Error).Timeout() { //nolint:errorlint // a socket's error
		t.Fatalf("read %x, %v; want the connection closed", rest, err)
	}
}
