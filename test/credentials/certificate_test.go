package credentials

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/server"
)

func TestWhichCertificatesCount(t *testing.T) {
	t.Parallel()
	d := start(t, defaultGrants)
	forServers := func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }
	noUsage := func(c *x509.Certificate) { c.ExtKeyUsage = nil }
	impostor := newAuthority("factory", authority{})
	for _, p := range protocols {
		p.connect(d, login{certificate: newAuthority("line 2", factory).issue(p.name + "-chained")})
		p.connect(d, login{certificate: factory.issue(p.name+"-plain", noUsage)})
		d.Check(p.connect(d, login{user: "guest", password: "guest", certificate: factory.issue(p.name)}).publish("own/" + p.name))

		for _, refused := range []struct {
			certificate *tls.Certificate
			cause       string
		}{
			{authority{}.issue("meter"), "unknown authority"},
			{impostor.issue("meter"), "unknown authority"},
			{impostor.issue("meter", valid(-2*time.Hour, -time.Hour)), "unknown authority"},
			{authority{factory.issue("lamp")}.issue("meter"), "not accepted"},
			{factory.issue("meter", forServers), "incompatible key usage"},
			{factory.issue("late", valid(-2*time.Hour, -time.Hour)), "valid only from"},
			{factory.issue("early", valid(time.Hour, 2*time.Hour)), "valid only from"},
			{factory.issue(""), "common name"},
			{factory.issue("*"), "common name"},
			{factory.issue("meter/~1"), "common name"},
			{factory.issue("queue:jobs"), "common name"},
			{factory.issue("mooring/gateway"), "belongs to a server or a device"},
			{factory.issue("gt06/1"), "belongs to a server or a device"},
		} {
			p.expectRefusal(d, login{certificate: refused.certificate}, refused.cause)
		}
	}
	awaitCause(d, "late", "valid only from")

	long := factory.issue("meter", func(c *x509.Certificate) { c.Subject.Organization = []string{strings.Repeat("x", 16<<10)} })
	if _, err := mqtt.tryConnect(d, login{certificate: long}); err == nil {
		t.Error("a chain over the limit is accepted")
	}
}

func TestCertificateNeedsGrants(t *testing.T) {
	t.Parallel()
	d := start(t)
	meter := terminal{protocol: mqtt, name: "meter", login: login{certificate: factory.issue("meter")}}
	meter.expectRefusal(d, meter.login, "0x87: the certificate is good, and its name has no grants")
	awaitCause(d, "meter", "has no grants")
	d.Check(d.Admin.AllowCertificate(d.Ctx, "meter", ownTopics))
	meter.expectGrants(d)

	// Only a new certificate undoes a revocation. It has the name's grants still.
	d.Check(d.Admin.Revoke(d.Ctx, "meter"))
	d.Check(d.Admin.AllowCertificate(d.Ctx, "meter", ownTopics))
	meter.expectRefusal(d, meter.login, "has been revoked")
	rig.Eventually(t, "a certificate counts as issued after the revocation", func() bool {
		meter.login.certificate = factory.issue("meter", valid(0, time.Hour))
		_, err := meter.tryConnect(d, meter.login)
		return err == nil
	})
	meter.expectGrants(d)
}

func TestWhoIsAskedForACertificate(t *testing.T) {
	t.Parallel()
	d := start(t, func(s *server.Settings) { s.Console.HTTPS = "0" })
	unset := start(t, func(s *server.Settings) { s.Certificate.ClientCA = "" })
	for _, c := range []struct {
		d        *testbed.Deployment
		listener string
		offered  []string // by ALPN
		want     bool
	}{
		{d, "mqtt", nil, true}, {d, "mqtt", []string{"mqtt"}, true}, {d, "stomp", nil, true}, {d, "openwire", nil, true},
		{d, "mqtt", []string{"http/1.1"}, false}, {d, "stomp", []string{"h2", "http/1.1"}, false},
		{d, "console", nil, false}, {unset, "mqtt", nil, false},
	} {
		asked := false
		config := c.d.ClientTLS()
		config.NextProtos = c.offered
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			asked = true
			return new(tls.Certificate), nil
		}
		conn := tls.Client(c.d.Dial(c.listener), config)
		d.Check(conn.HandshakeContext(d.Ctx))
		conn.Close()
		if asked != c.want {
			t.Errorf("%s, offered %q: asked is %v", c.listener, c.offered, asked)
		}
	}
}

func TestOnlyListedPagesUseACertificate(t *testing.T) {
	t.Parallel()
	d := start(t, defaultGrants, func(s *server.Settings) { s.STOMP.Origins = []string{"https://app.example.com"} })
	open := func(listener, origin string, l login) error {
		options := websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}}
		_, err := mqttrig.TryDialWebSocket(t, "wss://"+d.Addr[listener], l.tls(d), options)
		return err
	}
	certified := login{certificate: factory.issue("meter")}
	d.Check(open("mqtt", "https://app.example.com", login{}))
	d.Check(open("mqtt", "https://"+d.Addr["mqtt"], certified)) // as Paho sends it
	d.Check(open("stomp", "https://app.example.com", certified))
	expectText(t, "a page that is not listed", fmt.Sprint(open("mqtt", "https://app.example.com", certified)), "403")
}

func TestWrongSettings(t *testing.T) {
	t.Parallel()
	authorityFile := writePEM(t, "CERTIFICATE", factory.Leaf.Raw)
	all := []string{"*"}
	for _, c := range []struct {
		file          string
		send, receive []string
		want          string
	}{
		{authorityFile + ".missing", nil, nil, "name a file that this user can read"},
		{writePEM(t, "PRIVATE KEY", []byte("key")), nil, nil, "holds no certificate"},
		{"", all, all, "set client-ca too"},
		{authorityFile, all, nil, "go together"},
		{authorityFile, all, []string{"topic:\n"}, "a grant in"},
	} {
		settings := testbed.New(t).Settings
		settings.Certificate.ClientCA, settings.Certificate.ClientSend, settings.Certificate.ClientReceive = c.file, c.send, c.receive
		_, err := server.New(settings, server.All, nil)
		expectText(t, "the settings", fmt.Sprint(err), c.want)
	}
}
