package access

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/frontend/tracker/jt808"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const admitted = ""

func TestEveryDoorWithEveryToken(t *testing.T) {
	s := newSite(t)
	_, err := s.connect(s.token(&wire.Claims{Name: "callee"})).Listen(nil)
	rig.Check(t, err)

	stranger, err := token.NewKey().Issue(&wire.Claims{Name: "stranger", Admin: true}, time.Now())
	rig.Check(t, err)
	wrong, err := s.key.Issue(&wire.Claims{Name: "wrong", Admin: true}, time.Now())
	rig.Check(t, err)
	wrong.Secret[0]++
	tokens := []struct{ kind, text string }{
		{"good", s.token(&wire.Claims{Name: "good", Admin: true, Shared: true})},
		{"none", ""},
		{"foreign", stranger.Text()},
		{"wrong", wrong.Text()},
		{"expired", s.token(&wire.Claims{Name: "late", Admin: true, Expires: 1})},
		{"revoked", s.token(&wire.Claims{Name: "thief", Admin: true})},
		{"no grant", s.token(&wire.Claims{Name: "limited", Shared: true, Send: []string{"queue:other"}})},
	}
	s.revoke("thief")
	rig.Eventually(t, "the login server knows", func() bool { return s.tryLogin(tokens[5].text) != nil })

	const foreign, secret, expired, revoked = "another cluster", "secret", "expired", "revoked"
	for _, door := range []struct {
		name string
		try  func(text string) error
		want [7]string // for each of the tokens
	}{
		{"link", s.tryLink, [...]string{admitted, "malformed", foreign, secret, expired, revoked, "may not send"}},
		{"login", s.tryLogin, [...]string{admitted, "secret does not go", foreign, secret, expired, revoked, admitted}}, // a session needs no grant
		{"STOMP", s.trySTOMP, [...]string{admitted, "token", foreign, secret, expired, revoked, "may not send"}},
		{"HTTP", s.tryHTTP, [...]string{admitted, "401", foreign, secret, expired, revoked, "403"}},
		{"peer", s.tryPeer, [...]string{admitted, "malformed", foreign, secret, expired, revoked, "may not send"}},
	} {
		for i, shown := range tokens {
			if err, want := door.try(shown.text), door.want[i]; (err == nil) != (want == admitted) || !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s, token %s: got %v, want %q", door.name, shown.kind, err, want)
			}
		}
	}

	// A device has no token: its id is allowed or not, and no token can take its name.
	rig.Check(t, s.tryDevice(phone))
	s.expect(s.tryDevice("013900000002"), device.ErrRefused.Error())
	s.expect(s.tryLink(s.token(&wire.Claims{Name: "jt808/" + phone, Temporary: true})), "device protocol")
	s.expect(s.admin.Revoke(s.ctx, "jt808/"+phone), "allow")
}

// withAgent gives up at the first refusal, also one after which an Agent would keep trying.
func (s *site) withAgent(text string, use func(*agent.Agent) error) error {
	ctx, giveUp := context.WithCancel(s.ctx)
	defer giveUp()
	a, err := agent.Connect(ctx, s.config(text, func(c *agent.Config) {
		c.OnChange = func(status agent.Status) {
			if errors.Is(status.Err, agent.ErrRefused) {
				giveUp()
			}
		}
	}))
	if err != nil {
		return err
	}
	defer a.Close()
	return use(a)
}

func (s *site) tryLink(text string) error {
	return s.withAgent(text, func(a *agent.Agent) error {
		receipt, err := a.Send(s.ctx, "queue:q", agent.Text("hello"))
		if err != nil {
			return err
		}
		return receipt.Wait(s.ctx)
	})
}

func (s *site) tryPeer(text string) error {
	return s.withAgent(text, func(a *agent.Agent) error {
		_, err := a.Dial(s.ctx, "callee")
		return err
	})
}

// logIn starts a session with no link beside it. Its first result is nil once it is logged in, or else why not.
func (s *site) logIn(ctx context.Context, text string) <-chan error {
	tok, err := token.Parse(text)
	if err != nil { // a login with no claims
		tok = &token.Token{Claims: new(wire.Claims), Secret: make([]byte, 32)}
	}
	results, told := make(chan error, 2), false
	u, err := loginclient.New(loginclient.Config{Server: s.bound.Balancer.String(), Token: tok, OnChange: func(status loginstate.Status) {
		if !told && (status.State.LoggedIn() || status.Refusal != nil) {
			results <- status.Refusal
			told = true
		}
	}})
	rig.Check(s, err)
	go func() {
		results <- u.Run(ctx)
		close(results)
	}()
	return results
}

func (s *site) tryLogin(text string) error {
	ctx, stop := context.WithCancel(s.ctx)
	results := s.logIn(ctx, text)
	first := rig.Next(s, results)
	stop()
	_ = rig.Next(s, results) // the other ends because of stop
	return first
}

// A stompClient reads frames as errors: nil for any but ERROR.
type stompClient struct {
	net.Conn
	frames *bufio.Reader
}

func (s *site) dialSTOMP(text string) (*stompClient, error) {
	conn := s.dial(s.bound.STOMP.String())
	c := &stompClient{conn, bufio.NewReader(conn)}
	err := c.ask("CONNECT\naccept-version:1.2\nhost:x\npasscode:" + text + "\n\n")
	if err != nil {
		conn.Close()
	}
	return c, err
}

func (c *stompClient) ask(frame string) error {
	_, err := io.WriteString(c, frame+"\x00")
	return cmp.Or(err, c.next())
}

func (c *stompClient) next() error {
	frame, err := c.frames.ReadString(0)
	if strings.HasPrefix(strings.TrimSpace(frame), "ERROR") {
		return errors.New(frame)
	}
	return err
}

func (s *site) trySTOMP(text string) error {
	c, err := s.dialSTOMP(text)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.ask("SEND\ndestination:/queue/q\nreceipt:1\n\nhello")
}

func (s *site) tryHTTP(text string) error {
	r, err := http.NewRequestWithContext(s.ctx, http.MethodGet, "http://"+s.bound.Console.String()+"/api/queues", nil)
	rig.Check(s, err)
	r.Close = true
	if text != "" {
		r.Header.Set("Authorization", "Bearer "+text)
	}
	response, err := http.DefaultClient.Do(r)
	rig.Check(s, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	return err
}

func (s *site) dial(address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	rig.Check(s, err)
	s.Cleanup(func() { conn.Close() })
	rig.Check(s, conn.SetDeadline(time.Now().Add(rig.Patience)))
	return conn
}

func (s *site) tryDevice(id string) error {
	tracker, err := jt808.NewTerminal(id)
	rig.Check(s, err)
	_, err = s.greet(tracker, tracker.Hello())
	return err
}

// greet sends a tracker's first frame and what follows from it, and returns the one that logged it in.
func (s *site) greet(tracker *jt808.Terminal, frame []byte) ([]byte, error) {
	conn := s.dial(s.bound.Devices[0].String())
	defer conn.Close()
	for answers := bufio.NewReader(conn); ; {
		_, err := conn.Write(frame)
		mark, err1 := answers.ReadBytes(0x7e) // one starts a frame, and one ends it
		rest, err2 := answers.ReadBytes(0x7e)
		if err = cmp.Or(err, err1, err2); err != nil {
			return nil, err
		}
		answer, _, err := jt808.Protocol().Split(append(mark, rest...))
		rig.Check(s, err)
		next, online, err := tracker.Take(answer, device.Position{})
		if online || err != nil {
			return frame, err
		}
		frame = next
	}
}
