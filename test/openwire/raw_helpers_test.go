package openwire

import (
	"errors"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/testkit/openwirerig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/server"
)

// The files raw_*_test.go send single commands, to reach the moments that a Java client meets only by chance. They need no Java.

var (
	jobs   = openwirerig.Queue("jobs")
	alarms = openwirerig.Topic("alarms")
)

// A rawCase has a client's first gateway, and the one that it moves to. They are the same unless there is a cluster.
type rawCase struct {
	*testbed.Deployment
	next  *testbed.Deployment
	token string // shared
}

func startRaw(t *testing.T, options ...testbed.Option) *rawCase {
	d := testbed.New(t, func(s *server.Settings) {
		s.OpenWire.Listen = "0"
		s.OpenWire.TLS = false
		s.Queues.Grace = 2 * rig.Timeout // No case passes by waiting it out.
	})
	d.Apply(options...)
	d.AdminClaims = testbed.Admin("go")
	d.Start()
	return &rawCase{Deployment: d, next: d, token: d.Token(testbed.Shared("java"))}
}

// aloneAndClustered runs a case on one gateway, and on two of a cluster.
func aloneAndClustered(t *testing.T, run func(*rawCase), options ...testbed.Option) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		t.Parallel()
		run(startRaw(t, options...))
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		r := startRaw(t, append(options, testbed.Clustered(t, 2))...)
		r.Admin.Close()
		r.next = r.AddGateway()
		r.Admin = r.next.Admin
		rig.Eventually(t, "the gateways know each other", func() bool {
			return r.Metric("mooring_mesh_peers") == 1 && r.next.Metric("mooring_mesh_peers") == 1
		})
		run(r)
	})
}

// connect logs a tcp: client in at the first gateway.
func (r *rawCase) connect(id string) *openwirerig.Client {
	r.Helper()
	c := openwirerig.New(r.Dial("openwire"), id)
	r.Check(c.LogIn(r.token))
	return c
}

// connectFailover logs a failover: client in at the first gateway or, if it reconnects, at the next. It announces its producer.
func (r *rawCase) connectFailover(id string, reconnecting bool) *openwirerig.Client {
	r.Helper()
	at := r.Deployment
	if reconnecting {
		at = r.next
	}
	c := openwirerig.New(at.Dial("openwire"), id)
	login := c.Login(r.token)
	login.Failover = true
	login.Reconnecting = reconnecting
	r.Check(c.Greet())
	r.Check(c.Do(new(command.ConnectionControl), login, c.Producer()))
	return c
}

// expect receives a consumer's next texts, and returns the last Dispatch. A trailing "!" stands for a redelivery, and "" for no message.
func (r *rawCase) expect(c *openwirerig.Client, consumer int64, texts ...string) (last *command.Dispatch) {
	r.Helper()
	for _, want := range texts {
		var err error
		last, err = c.Receive(consumer)
		r.Check(err)
		got := ""
		if last.Message != nil {
			got = string(rig.Must(command.DecodeText(last.Message.Body)))
		}
		if last.Redeliveries > 0 {
			got += "!"
		}
		if got != want {
			r.Fatalf("received %.40q, want %.40q", got, want)
		}
	}
	return last
}

// expectException checks the end of an exception's class, and a part of its text.
func (r *rawCase) expectException(err error, class, text string) {
	r.Helper()
	e, _ := errors.AsType[*command.Exception](err)
	if e == nil || !strings.HasSuffix(e.Class, class) || !strings.Contains(e.Text, text) {
		r.Fatalf("got %v, want %s with %q", err, class, text)
	}
}

func pullFor(consumer *command.ConsumerInfo, timeout int64) *command.Pull {
	return &command.Pull{Consumer: consumer.ID, Destination: consumer.Destination, Timeout: timeout}
}
