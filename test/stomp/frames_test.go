package stomp

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestABadConnectIsRefusedWithItsCause(t *testing.T) {
	d := start(t)
	good := d.Token(&wire.Claims{Name: "good"})
	secret := good[strings.LastIndexByte(good, '.')+1:]
	foreign, err := token.NewKey().Issue(&wire.Claims{Name: "foreign"}, time.Now())
	d.Check(err)
	const connect = "CONNECT|accept-version:1.2|"
	for said, cause := range map[string]string{
		connect + "|":                "needs the header passcode",
		connect + "passcode:guest||": "malformed token",
		connect + "passcode:" + strings.TrimSuffix(good, secret) + strings.Repeat("A", len(secret)) + "||": "secret is wrong",
		connect + "passcode:" + foreign.Text() + "||":                                                      "another cluster",
		connect + "passcode:" + d.Token(&wire.Claims{Name: "old", Expires: 1}) + "||":                      "has expired",
		connect + "passcode " + good + "||":                                                                "header 2 is not NAME:VALUE",
		connect + "heart-beat:soon|passcode:" + good + "||":                                                "two numbers of milliseconds",
		connect + "passcode:" + good + "||body":                                                            "has no body",
		connect + "padding:" + strings.Repeat("x", 100_000):                                                "over 8192 bytes",
		"SEND|destination:/queue/q||":                                                                      "must be CONNECT",
	} {
		c := dial(d)
		c.write("%s", said)
		if f := c.expectError(cause); strings.Contains(fmt.Sprintf("%s", f), secret) {
			t.Errorf("the error gives the secret away: %s", f)
		}
	}
	c := dial(d)
	c.write("CONNECT|accept-version:2.0|passcode:%s||", good)
	c.expectError("speaks STOMP 1.0, 1.1 and 1.2", "version:1.0,1.1,1.2")
}

func TestABadFrameIsRefusedAfterTheReceiptsBeforeIt(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.Gateway.MaxBody = 1000 })
	const send, subscribe = "SEND|destination:/queue/ok|", "SUBSCRIBE|id:2|destination:/queue/ok-2|"
	cases := map[string]string{
		"send||":                                     "commands are in capitals",
		"CONNECT||":                                  "has had its CONNECT",
		"SEND||":                                     "destination is missing",
		"SEND|destination:/queu/q||":                 "no known kind",
		"SEND|destination:/agent/queue\\cq||":        "no known kind",
		"SEND|destination:/queue/||":                 "nothing after its prefix",
		"SEND|destination:/queue/secret||":           "--send pattern",
		"SEND|destination:/topic/positions||":        "only Mooring's servers",
		"SEND|destination:/agent/ok-absent||":        "has never connected",
		"SEND|destination:/reply/x||":                "answers no request",
		send + "priority:high||":                     "give a whole number",
		send + "persistent:maybe||":                  "give true or false",
		send + "reply-to:/nowhere||":                 "reply-to",
		send + "transaction:t||":                     "send BEGIN first",
		send + "AMQ_SCHEDULED_CRON:* * * * *||":      "does not repeat",
		send + "mooring.call:shout||":                "send, notify or request",
		send + "mooring.call:request||":              "needs a reply-to",
		send + "a:\\t||":                             "escape",
		send + "|" + strings.Repeat("x", 200_000):    "over 1000 bytes",
		send + "a:" + strings.Repeat("x", 200_000):   "over 65536 bytes",
		"SUBSCRIBE|destination:/queue/ok||":          "needs the header id",
		"SUBSCRIBE|id:1|destination:/queue/ok||":     "exists",
		"SUBSCRIBE|id:2|destination:/queue/secret||": "--receive pattern",
		"SUBSCRIBE|id:2|destination:/agent/echo||":   "only its owner",
		subscribe + "ack:manual||":                   "give auto, client",
		subscribe + "activemq.subscriptionName:d||":  "are for topics",
		subscribe + "browser:true|selector:a = =||":  "column 5",
		"UNSUBSCRIBE|id:2||":                         "no subscription",
		"ACK|id:some-message||":                      "header ack as id",
		"BEGIN||":                                    "needs the header transaction",
		"ABORT|transaction:t||":                      "no transaction",

		"SEND|destination:/topic/ok.>||":                                   "only for SUBSCRIBE",
		"SEND|destination:/queue/ok,secret||":                              "--send pattern",
		"SEND|destination:/queue/ok,ok-2|mooring.call:notify||":            "only a persistent message",
		send + "ActiveMQ.Retain:true||":                                    "only a named topic",
		send + "_AMQ_DUPL_ID:1||":                                          "duplicates",
		send + "_AMQ_LVQ_NAME:k||":                                         "last-value",
		send + "x-max-length:5||":                                          "queues.declare",
		send + "destination-type:MULTICAST||":                              "leave the header out",
		subscribe + "activemq.priority:5||":                                "no priorities",
		subscribe + "x-dead-letter-exchange:dead||":                        "queues.declare",
		subscribe + "x-queue-type:stream||":                                "no streams",
		subscribe + "x-expires:1000||":                                     "are for topics",
		subscribe + "exclusive:true||":                                     "/temp-queue/",
		"SUBSCRIBE|id:2|destination:/queue/ok.>||":                         "wildcards are for topics",
		"SUBSCRIBE|id:2|destination:/topic/ok*||":                          "as a whole level",
		"SUBSCRIBE|id:2|destination:/topic/ok>||":                          "a level by itself",
		"SUBSCRIBE|id:2|destination:/topic/secret.>||":                     "may read no topic",
		"SUBSCRIBE|id:2|destination:/queue/ok-3,secret||":                  "--receive pattern",
		"SUBSCRIBE|id:2|destination:/queue/ok?consumer.exclusive=true||":   "give them as headers",
		"SUBSCRIBE|id:2|destination:/topic/ActiveMQ.Advisory.Connection||": "advisory",
		"SEND|destination:/queue/secret|mooring.call:notify||":             "--send pattern",
		"SUBSCRIBE|id:2|destination:/queue/secret|browser:true||":          "--receive pattern",
		"BEGIN|transaction:" + strings.Repeat("t", 257) + "||":             "over 256 bytes",
	}
	for said, cause := range cases {
		c := connect(d, &wire.Claims{Name: "limited", Shared: true, Send: []string{"queue:ok*", "ok*"}, Receive: []string{"queue:ok*"}})
		c.do("SUBSCRIBE|id:1|destination:/queue/ok-1|ack:client||")
		c.write(send+"receipt:before||kept\x00%s", strings.Replace(said, "|", "|receipt:bad|", 1))
		c.expect("RECEIPT", "receipt-id:before")
		c.expectError(cause, "receipt-id:bad")
	}
	if kept := d.Bodies(d.Admin, "queue:ok", ""); len(kept) != len(cases) {
		t.Errorf("%d messages were kept, want %d", len(kept), len(cases))
	}
}

func TestSubscriptionsAndTransactionsHaveLimits(t *testing.T) {
	d := start(t, withoutTLS)
	for _, limit := range []struct {
		frame         string
		most, padding int
		cause         string
	}{
		{"SUBSCRIBE|id:%d|destination:/topic/t||", 4096, 0, "at most 4096 subscriptions"},
		{"BEGIN|transaction:%d||", 255, 0, "at most 256 open transactions"},
		{"SEND|destination:/queue/q|transaction:t|n:%d||", 10_000, 0, "at most 10000 steps"},
		{"SEND|destination:/queue/q|transaction:t|n:%d||", 31, 1<<20 - 1, "32 MiB"},
	} {
		c := connectToPool(d)
		c.do("BEGIN|transaction:t||")
		d.Check(<-c.writeInBackground(numbered(limit.most, limit.frame, limit.padding)))
		c.do("SEND|destination:/topic/within||")
		c.write(limit.frame+"%s", -1, strings.Repeat("x", limit.padding))
		c.expectError(limit.cause, "mooring.error:too_large")
	}
}

func TestAWholeSessionInOneWriteOrAByteAtATime(t *testing.T) {
	d := start(t)
	for _, size := range []int{1 << 20, 1} {
		c := dial(d)
		session := text("STOMP\r|accept-version:1.2\r|receipt:early\r|passcode:%s\r|\r|\x00\r||SEND|destination:/queue/q|content-length:3||a\x00b\x00|DISCONNECT|receipt:bye||",
			d.Token(&wire.Claims{Name: "hasty"}))
		for ; len(session) > 0; session = session[min(size, len(session)):] {
			_, err := c.conn.Write(session[:min(size, len(session))])
			d.Check(err)
		}
		c.expect("CONNECTED", "session:hasty")
		c.expect("RECEIPT", "receipt-id:bye")
		c.expectClosed()
	}
	if got := d.Bodies(d.Admin, "queue:q", ""); len(got) != 2 || got[1] != "a\x00b" {
		t.Errorf("the queue holds %q", got)
	}
}

func TestAClientAndAPortThatDisagreeOnTLS(t *testing.T) {
	t.Run("the client lacks it", func(t *testing.T) {
		c := dialWithoutTLS(start(t))
		c.write("CONNECT|accept-version:1.2||")
		c.expectError("this port speaks TLS")
	})
	t.Run("the port lacks it", func(t *testing.T) {
		d := start(t, func(c *server.Settings) { c.STOMP.TLS = false })
		if err := tls.Client(dialWithoutTLS(d).conn, d.ClientTLS()).HandshakeContext(d.Ctx); err == nil || d.Ctx.Err() != nil {
			t.Errorf("got %v, want a quick failure", err)
		}
	})
}

func TestASilentConnectionIsClosed(t *testing.T) {
	t.Run("before CONNECT", func(t *testing.T) {
		d := start(t, func(c *server.Settings) { c.Gateway.RegisterTimeout, c.STOMP.TLS = time.Second, false })
		mute, slow := dial(d), dial(d)
		_, err := slow.conn.Write([]byte("CONN"))
		d.Check(err)
		mute.expectClosed()
		_, err = io.ReadAll(slow.conn)
		d.Check(err)
	})
	t.Run("that promised heart-beats", func(t *testing.T) {
		d := start(t, func(c *server.Settings) { c.Gateway.Ping = 100 * time.Millisecond })
		unbound, beating, mute := connectToPool(d), dial(d), dial(d)
		for _, c := range []*client{beating, mute} {
			c.write("CONNECT|accept-version:1.2|heart-beat:1000,1|passcode:%s||", d.Token(&wire.Claims{Name: "pool", Shared: true}))
			c.expect("CONNECTED", "heart-beat:100,1000")
		}
		echoed := make(chan error)
		go func() { // each of the server's beats is answered with one
			_, err := io.Copy(beating.conn, beating.conn)
			echoed <- err
		}()
		mute.expectError("promised a heart-beat every 1s")
		d.Check(beating.conn.SetReadDeadline(time.Now()))
		if err := <-echoed; !os.IsTimeout(err) {
			t.Errorf("the one that beats has ended: %v", err)
		}
		unbound.do("BEGIN|transaction:t||")
	})
}

func TestAClientIsToldWhyTheGatewayClosesIt(t *testing.T) {
	d := start(t)
	first := connect(d, &wire.Claims{Name: "door"})
	second := connect(d, &wire.Claims{Name: "door"})
	first.expectError("--shared", "mooring.error:replaced")

	brief := dial(d)
	brief.write("CONNECT|accept-version:1.2|passcode:%s||", d.Token(&wire.Claims{Name: "brief", Expires: time.Now().Add(time.Second).UnixMilli()}))
	f, err := brief.next()
	d.Check(err)
	if f.Command == "CONNECTED" { // unless the machine took over a second
		f = brief.expect("ERROR")
	}
	brief.expectClosed()
	if !strings.Contains(f.Get("message"), "has expired") {
		t.Errorf("got %s", f)
	}

	go d.Stop()
	second.expectError("shutting down", "mooring.error:shutdown")
}

func TestWhatHasAReceiptSurvivesARestartUnlessItIsNotPersistent(t *testing.T) {
	d := start(t)
	c := connectToPool(d)
	c.do("SUBSCRIBE|id:1|destination:/topic/t|activemq.subscriptionName:d|selector:n > 9||")
	c.do("SEND|destination:/queue/q||by default")
	c.do("SEND|destination:/queue/q|persistent:false||transient")
	c.do("DISCONNECT||")
	c.expectClosed()
	d.Restart()
	for _, n := range []string{"9", "10"} {
		d.Send(d.Admin, "topic:t", &agent.Message{Body: []byte(n), Properties: map[string]any{"n": n}})
	}
	if got := fmt.Sprint(d.Bodies(d.Admin, "queue:q", ""), d.Bodies(d.Admin, "durable:pool:d", "")); got != "[by default] [10]" {
		t.Errorf("the queue and the subscription hold %s", got)
	}
}

func TestTheOperatorsOwnCertificateIsShown(t *testing.T) {
	key := token.NewKey()
	own, err := key.Certify([]string{"mq.example.com"}, time.Now().Add(-time.Hour), time.Now().Add(time.Hour))
	rig.Check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(own.PrivateKey)
	rig.Check(t, err)
	both := filepath.Join(t.TempDir(), "both.pem")
	rig.Check(t, os.WriteFile(both, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
	), 0o600))

	d := start(t, func(c *server.Settings) { c.Certificate.File, c.Certificate.KeyFile = both, both })
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(rig.Must(key.CACertificate()))
	trust.ServerName, trust.MaxVersion = "mq.example.com", tls.VersionTLS12
	c := newClient(d, tls.Client(dialWithoutTLS(d).conn, trust))
	c.write("CONNECT|accept-version:1.1|passcode:%s||", d.Token(&wire.Claims{Name: "old"}))
	c.expect("CONNECTED", "version:1.1")
}
