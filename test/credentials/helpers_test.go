package credentials

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/openwirerig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/tokens"
	"github.com/mooring/mooring/pkg/wire"
)

func TestMain(m *testing.M) { rig.Main(m) }

// factory is the authority that every deployment here trusts.
var factory = newAuthority("factory", authority{})

// ownTopics are the grants of most credentials here.
var ownTopics = tokens.Options{Send: []string{"topic:own/{name}"}, Receive: []string{"topic:own/{name}"}}

// start returns a deployment with an Admin, whose three listeners speak TLS and take the factory's certificates.
func start(t *testing.T, options ...testbed.Option) *testbed.Deployment {
	d := testbed.New(t, func(s *server.Settings) {
		s.MQTT.Listen, s.STOMP.Listen, s.OpenWire.Listen = "0", "0", "0"
		s.Certificate.ClientCA = writePEM(t, "CERTIFICATE", factory.Leaf.Raw)
	})
	d.Apply(options...)
	d.AdminClaims = &wire.Claims{Name: "ops", Admin: true, Shared: true}
	return d.Start()
}

// defaultGrants lets in the certificates of names that have no grants of their own.
func defaultGrants(s *server.Settings) {
	s.Certificate.ClientSend = ownTopics.Send
	s.Certificate.ClientReceive = ownTopics.Receive
}

// aloneAndClustered runs a test on one gateway, and in a cluster. There, clients connect to another gateway than the Admin's.
func aloneAndClustered(t *testing.T, test func(t *testing.T, home, gateway *testbed.Deployment)) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		t.Parallel()
		d := start(t, defaultGrants)
		test(t, d, d)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		d := start(t, defaultGrants, testbed.Clustered(t, 4))
		test(t, d, d.AddGateway())
	})
}

// A login is what a client gives.
type login struct {
	user, password string
	certificate    *tls.Certificate
}

func issuePassword(d *testbed.Deployment, name string, options tokens.Options) login {
	d.Helper()
	password, err := d.Admin.IssuePassword(d.Ctx, name, options)
	d.Check(err)
	return login{user: name, password: password}
}

// kinds are the ways to give a name a credential with the grants ownTopics.
var kinds = map[string]func(d *testbed.Deployment, name string) login{
	"password": func(d *testbed.Deployment, name string) login { return issuePassword(d, name, ownTopics) },
	"certificate": func(_ *testbed.Deployment, name string) login {
		return login{certificate: factory.issue(name)}
	},
}

func (l login) tls(d *testbed.Deployment) *tls.Config {
	config := d.ClientTLS()
	if l.certificate != nil { // Like OpenSSL, the client gives it whichever authorities the gateway names.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return l.certificate, nil }
	}
	return config
}

// A client has logged in.
type client struct {
	publish  func(topic string) error
	awaitEnd func() (reason string)
}

// A protocol is a bare client for one listener.
type protocol struct {
	name, listener string
	webSocket      websocket.MessageType // 0 for TCP
	logIn          func(d *testbed.Deployment, conn net.Conn, l login) (client, error)
}

var (
	mqtt      = protocol{name: "mqtt", listener: "mqtt", logIn: logInMQTT}
	protocols = []protocol{
		mqtt,
		{name: "mqtt-ws", listener: "mqtt", webSocket: websocket.MessageBinary, logIn: logInMQTT},
		{name: "stomp", listener: "stomp", logIn: logInSTOMP},
		{name: "stomp-ws", listener: "stomp", webSocket: websocket.MessageText, logIn: logInSTOMP},
		{name: "openwire", listener: "openwire", logIn: logInOpenWire},
	}
)

func (p protocol) dial(d *testbed.Deployment, l login) net.Conn {
	if p.webSocket == 0 {
		return tls.Client(d.Dial(p.listener), l.tls(d))
	}
	options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: l.tls(d)}}}
	ws, _, err := websocket.Dial(d.Ctx, "wss://"+d.Addr[p.listener], options) //nolint:bodyclose // Dial closes it.
	d.Check(err)
	d.Cleanup(func() { _ = ws.CloseNow() })
	return websocket.NetConn(d.Ctx, ws, p.webSocket)
}

// tryConnect tries again for as long as the gateway says so, as it may while a partition changes its owner.
func (p protocol) tryConnect(d *testbed.Deployment, l login) (c client, err error) {
	rig.Eventually(d, "the gateway can check the credentials", func() bool {
		c, err = p.tryOnce(d, l)
		return err == nil || !strings.Contains(err.Error(), "cannot check the credentials")
	})
	return c, err
}

func (p protocol) tryOnce(d *testbed.Deployment, l login) (client, error) {
	conn := p.dial(d, l)
	c, err := p.logIn(d, conn, l)
	if err != nil {
		conn.Close()
	}
	return c, err
}

func (p protocol) connect(d *testbed.Deployment, l login) client {
	d.Helper()
	c, err := p.tryConnect(d, l)
	if err != nil {
		d.Fatalf("%s: %v", p.name, err)
	}
	return c
}

// expectRefusal returns the whole refusal, which must have the given part.
func (p protocol) expectRefusal(d *testbed.Deployment, l login, part string) string {
	d.Helper()
	_, err := p.tryConnect(d, l)
	expectText(d, p.name, fmt.Sprint(err), part)
	return fmt.Sprint(err)
}

func expectText(t testing.TB, what, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Errorf("%s: got %q, want %q in it", what, got, part)
	}
}

// awaitCause waits until `mooring who` gives a cause for the name's last refusal.
func awaitCause(d *testbed.Deployment, name, part string) {
	d.Helper()
	rig.Eventually(d, "who says of "+name+": "+part, func() bool {
		terminal, _ := d.Admin.Who(d.Ctx, name)
		return strings.Contains(terminal.GetRefusal(), part)
	})
}

func logInMQTT(d *testbed.Deployment, conn net.Conn, l login) (client, error) {
	c := mqttrig.New(d, conn, mqttrig.V5)
	connect := mqttrig.Login("", l.password)
	connect.Username = l.user
	connect.UsernameFlag = l.user != ""
	connect.PasswordFlag = l.password != ""
	return client{
		publish: func(topic string) error {
			code, err := c.TryPublish(&packets.Publish{Topic: topic, QoS: 1})
			if code == packets.PubackNotAuthorized {
				return errors.New("may not send")
			}
			return err
		},
		awaitEnd: func() string {
			_, err := mqttrig.TryAwait[*packets.Pingresp](c)
			return fmt.Sprint(err)
		},
	}, c.TryConnect(connect)
}

func logInSTOMP(_ *testbed.Deployment, conn net.Conn, l login) (client, error) {
	frames := bufio.NewReader(conn)
	next := func() error {
		frame, err := frames.ReadString(0)
		if strings.HasPrefix(strings.TrimSpace(frame), "ERROR") {
			return errors.New(frame)
		}
		return err
	}
	ask := func(frame string) error {
		_, err := io.WriteString(conn, frame+"\n\n\x00")
		return cmp.Or(err, next())
	}
	return client{
		publish:  func(topic string) error { return ask("SEND\nreceipt:1\ndestination:/topic/" + topic) },
		awaitEnd: func() string { return fmt.Sprint(next()) },
	}, ask("CONNECT\naccept-version:1.2\nlogin:" + l.user + "\npasscode:" + l.password)
}

func logInOpenWire(_ *testbed.Deployment, conn net.Conn, l login) (client, error) {
	c := openwirerig.New(conn, "ID:"+conn.LocalAddr().String())
	if err := c.Greet(); err != nil {
		return client{}, err
	}
	info := c.Login(l.password)
	info.User = l.user
	return client{
		publish:  func(topic string) error { return c.Do(c.Text(openwirerig.Topic(topic), "hello")) },
		awaitEnd: func() string { return fmt.Sprint(c.AwaitClose()) },
	}, c.Do(info)
}
