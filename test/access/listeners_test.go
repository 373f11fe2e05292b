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

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/client/loginstate"
	"github.com/mooring/mooring/internal/frontend/tracker/jt808"
	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/openwirerig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const admitted = ""

func TestEveryListenerWithEveryToken(t *testing.T) {
	d := start(t)
	_, err := d.ConnectToken(d.Token(&wire.Claims{Name: "callee"})).Listen(nil)
	rig.Check(t, err)

	stranger, err := token.NewKey().Issue(&wire.Claims{Name: "stranger", Admin: true}, time.Now())
	rig.Check(t, err)
	wrong, err := d.Key.Issue(&wire.Claims{Name: "wrong", Admin: true}, time.Now())
	rig.Check(t, err)
	wrong.Secret[0]++
	tokens := []struct{ kind, text string }{
		{"good", d.Token(&wire.Claims{Name: "good", Admin: true, Shared: true})},
		{"none", ""},
		{"foreign", stranger.Text()},
		{"wrong", wrong.Text()},
		{"expired", d.Token(&wire.Claims{Name: "late", Admin: true, Expires: 1})},
		{"revoked", d.Token(&wire.Claims{Name: "thief", Admin: true})},
		{"no grant", d.Token(&wire.Claims{Name: "limited", Shared: true, Send: []string{"queue:other"}})},
	}
	revoke(d, "thief")
	rig.Eventually(t, "the login server knows", func() bool { return tryLogin(d, tokens[5].text) != nil })

	const foreign, secret, expired, revoked = "another cluster", "secret", "expired", "revoked"
	for _, listener := range []struct {
		name string
		try  func(d *testbed.Deployment, text string) error
		want [7]string // for each of the tokens
	}{
		{"Agent", tryAgent, [...]string{admitted, "malformed", foreign, secret, expired, revoked, "may not send"}},
		{"login", tryLogin, [...]string{admitted, "secret does not go", foreign, secret, expired, revoked, admitted}}, // a session needs no grant
		{"STOMP", trySTOMP, [...]string{admitted, "token", foreign, secret, expired, revoked, "may not send"}},
		{"OpenWire", tryOpenWire, [...]string{admitted, "token", foreign, secret, expired, revoked, "may not send"}},
		{"MQTT 5", tryMQTT(mqttrig.V5), [...]string{admitted, "needs a password", foreign, secret, expired, revoked, "may not send"}},
		{"MQTT 3.1.1", tryMQTT(mqttrig.V311), [...]string{admitted, "0x04", "0x04", "0x04", "0x04", "0x04", "EOF"}}, // It has no texts.
		{"HTTP", tryHTTP, [...]string{admitted, "401", foreign, secret, expired, revoked, "403"}},
		{"peer", tryPeer, [...]string{admitted, "malformed", foreign, secret, expired, revoked, "may not send"}},
	} {
		for i, shown := range tokens {
			if err, want := listener.try(d, shown.text), listener.want[i]; (err == nil) != (want == admitted) || !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s, token %s: got %v, want %q", listener.name, shown.kind, err, want)
			}
		}
	}

	// A device has no token: its id is allowed or not, and no token can take its name.
	rig.Check(t, tryTracker(d, phone))
	d.ExpectErrorText(tryTracker(d, "013900000002"), device.ErrRefused.Error())
	d.ExpectErrorText(tryAgent(d, d.Token(&wire.Claims{Name: "jt808/" + phone, Temporary: true})), "device protocol")
	d.ExpectErrorText(d.Admin.Revoke(d.Ctx, "jt808/"+phone), "allow")
}

// withAgent gives up at the first refusal, also one after which an Agent would keep trying.
func withAgent(d *testbed.Deployment, text string, use func(*agent.Agent) error) error {
	ctx, giveUp := context.WithCancel(d.Ctx)
	defer giveUp()
	a, err := agent.Connect(ctx, d.TokenConfig(text, func(c *agent.Config) {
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

func tryAgent(d *testbed.Deployment, text string) error {
	return withAgent(d, text, func(a *agent.Agent) error { return d.TrySend(a, "queue:q", agent.Text("hello")) })
}

func tryPeer(d *testbed.Deployment, text string) error {
	return withAgent(d, text, func(a *agent.Agent) error {
		_, err := a.Dial(d.Ctx, "callee")
		return err
	})
}

// logIn starts a session with no connection beside it. Its first result is nil once it is logged in, or else why not.
func logIn(ctx context.Context, d *testbed.Deployment, text string) <-chan error {
	tok, err := token.Parse(text)
	if err != nil { // a login with no claims
		tok = &token.Token{Claims: new(wire.Claims), Secret: make([]byte, 32)}
	}
	results, told := make(chan error, 2), false
	u, err := loginclient.New(loginclient.Config{Server: d.Addr["balancer"], Token: tok, OnChange: func(status loginstate.Status) {
		if !told && (status.State.LoggedIn() || status.Refusal != nil) {
			results <- status.Refusal
			told = true
		}
	}})
	rig.Check(d, err)
	go func() {
		results <- u.Run(ctx)
		close(results)
	}()
	return results
}

func tryLogin(d *testbed.Deployment, text string) error {
	ctx, stop := context.WithCancel(d.Ctx)
	results := logIn(ctx, d, text)
	first := rig.Next(d, results)
	stop()
	_ = rig.Next(d, results) // the other ends because of stop
	return first
}

// A stompClient reads frames as errors: nil for any but ERROR.
type stompClient struct {
	net.Conn
	frames *bufio.Reader
}

func dialSTOMP(d *testbed.Deployment, text string) (*stompClient, error) {
	conn := d.Dial("stomp")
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

func trySTOMP(d *testbed.Deployment, text string) error {
	c, err := dialSTOMP(d, text)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.ask("SEND\ndestination:/queue/q\nreceipt:1\n\nhello")
}

func tryOpenWire(d *testbed.Deployment, text string) error {
	c := openwirerig.New(d.Dial("openwire"), "ID:client")
	defer c.Conn.Close()
	if err := c.LogIn(text); err != nil {
		return err
	}
	return c.Do(c.Text(openwirerig.Queue("q"), "hello"))
}

func tryMQTT(version byte) func(*testbed.Deployment, string) error {
	return func(d *testbed.Deployment, text string) error {
		c := mqttrig.New(d, d.Dial("mqtt"), version)
		defer c.Conn.Close()
		if err := c.TryConnect(mqttrig.Login("client", text)); err != nil {
			return err
		}
		c.Send(&packets.Publish{Topic: "news", QoS: 1, PacketID: 1})
		ack, err := mqttrig.TryAwait[*packets.Puback](c)
		if err == nil && ack.ReasonCode != 0 {
			return errors.New(ack.Properties.ReasonString)
		}
		return err
	}
}

func tryHTTP(d *testbed.Deployment, text string) error {
	r, err := http.NewRequestWithContext(d.Ctx, http.MethodGet, "http://"+d.Addr["console"]+"/api/queues", nil)
	rig.Check(d, err)
	r.Close = true
	if text != "" {
		r.Header.Set("Authorization", "Bearer "+text)
	}
	response, err := http.DefaultClient.Do(r)
	rig.Check(d, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	return err
}

func tryTracker(d *testbed.Deployment, id string) error {
	tracker, err := jt808.NewTerminal(id)
	rig.Check(d, err)
	_, err = logInTracker(d, tracker, tracker.Hello())
	return err
}

// logInTracker sends a tracker's first frame and what follows from it, and returns the one that logged it in.
func logInTracker(d *testbed.Deployment, tracker *jt808.Terminal, frame []byte) ([]byte, error) {
	conn := d.Dial("jt808")
	defer conn.Close()
	for answers := bufio.NewReader(conn); ; {
		_, err := conn.Write(frame)
		mark, err1 := answers.ReadBytes(0x7e) // one starts a frame, and one ends it
		rest, err2 := answers.ReadBytes(0x7e)
		if err = cmp.Or(err, err1, err2); err != nil {
			return nil, err
		}
		answer, _, err := jt808.Protocol().Split(append(mark, rest...))
		rig.Check(d, err)
		next, online, err := tracker.Take(answer, device.Position{})
		if online || err != nil {
			return frame, err
		}
		frame = next
	}
}
