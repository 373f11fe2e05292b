// Package conformance is the suite that every front end runs. It checks, through the protocol's own
// sockets, what the broker promises behind every protocol. What is particular to a protocol, such as
// its framing and its headers, belongs in that protocol's own tests.
//
// To add a front end, write one file in test/conformance. It implements Client, and the further
// interface of each Capability that the protocol has, and passes a FrontEnd to Run. The suite then
// registers each case whose needs the front end declares. A Go Agent plays the other side of every
// exchange, so each case also shows that messages cross between the protocols.
package conformance

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// A FrontEnd describes one protocol over one transport.
type FrontEnd struct {
	Can Capability

	// Configure opens the front end's listener. It may be nil.
	Configure testbed.Option
	// Listener is the name of that listener in testbed.Deployment.Addr.
	Listener string
	// Connect opens one connection, and returns once the gateway has accepted or refused the login.
	// It must free the connection when the test ends, as testbed.Deployment.DialAddress does.
	Connect func(*testbed.Deployment, Login) (Client, error)

	// Name is the client's name at the gateway, for a protocol that dictates its form. The default is "client".
	Name string
	// ClientID is the one that the client logs in with, if its protocol always has one.
	ClientID string
	// UnlistedName is a name that the listener does not allow. It is needed with AllowList.
	UnlistedName string
	// CommandType is the type that a message must have to reach the client, if the protocol demands one.
	CommandType string
	// NoReplies says that the protocol cannot answer a request. The suite then expects each to fail at once.
	NoReplies bool
}

// A Login says where to connect, and as whom.
type Login struct {
	Address string // of the listener, or of a proxy before it
	Name    string
	Token   string // empty for a front end without Tokens
}

// A testCase is one promise, with the capabilities that a front end needs in order to be held to it.
type testCase struct {
	name      string
	needs     Capability
	run       func(*fixture)
	configure testbed.Option // may be nil
}

// Run runs each case that the front end is capable of as a parallel subtest, on a deployment of its own.
func Run(t *testing.T, frontEnd FrontEnd) {
	frontEnd.Name = cmp.Or(frontEnd.Name, "client")
	for _, c := range slices.Concat(accessCases, connectionCases, queueCases, topicCases, callCases, positionCases) {
		if frontEnd.Can.has(c.needs) {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				c.run(start(t, frontEnd, c.configure))
			})
		}
	}
}

// A fixture is the deployment of one case. Its Admin is the Go Agent on the other side of each exchange.
type fixture struct {
	*testbed.Deployment
	frontEnd FrontEnd
}

const adminName = "admin"

func start(t *testing.T, frontEnd FrontEnd, configure testbed.Option) *fixture {
	d := testbed.New(t, func(c *server.Settings) {
		c.Queues.Redelivery = []time.Duration{time.Millisecond}
		// These are long, so that no case passes by waiting them out.
		c.Gateway.RegisterTimeout = 2 * rig.Timeout
		c.Queues.Grace = 2 * rig.Timeout
	})
	for _, option := range []testbed.Option{frontEnd.Configure, configure} {
		if option != nil {
			d.Apply(option)
		}
	}
	d.AdminClaims = testbed.Admin(adminName)
	return &fixture{Deployment: d.Start(), frontEnd: frontEnd}
}

// login returns the client's usual login, with a new token that has the default grants.
func (f *fixture) login() Login { return f.loginWith(new(wire.Claims)) }

// loginWith returns a login whose token has the claims, under the client's name.
func (f *fixture) loginWith(claims *wire.Claims) Login {
	login := Login{Address: f.Addr[f.frontEnd.Listener], Name: f.frontEnd.Name}
	if f.frontEnd.Can.has(Tokens) {
		claims.Name = login.Name
		login.Token = f.Token(claims)
	}
	return login
}

func (f *fixture) tryConnect(login Login) error {
	_, err := f.frontEnd.Connect(f.Deployment, login)
	return err
}

func (f *fixture) connect(login Login) Client {
	f.Helper()
	client, err := f.frontEnd.Connect(f.Deployment, login)
	f.Check(err)
	return client
}

// as returns the client as the interface that one of its declared capabilities calls for.
func as[Interface any](f *fixture, client Client) Interface {
	f.Helper()
	capable, ok := client.(Interface)
	if !ok {
		f.Fatalf("%T does not implement %T, which a declared capability needs", client, new(Interface))
	}
	return capable
}

// messenger connects a client of a front end that has Topics.
func (f *fixture) messenger(login Login) Messenger {
	f.Helper()
	return as[Messenger](f, f.connect(login))
}

func (f *fixture) subscribe(client Messenger, to string, options SubscribeOptions) Source {
	f.Helper()
	source, err := client.Subscribe(to, options)
	f.Check(err)
	return source
}

func (f *fixture) inbox(client Client) Source {
	f.Helper()
	source, err := client.Inbox()
	f.Check(err)
	return source
}

// expect is testbed.Deployment.Expect for the client's side: it receives the bodies in order, and returns
// the last delivery. A trailing "!" stands for the redelivered flag.
func (f *fixture) expect(source Source, bodies ...string) (last Delivery) {
	f.Helper()
	for _, want := range bodies {
		var err error
		last, err = source()
		f.Check(err)
		f.ExpectBody(last.Message(), want)
	}
	return last
}

// command returns a message that can be sent to the client's name.
func (f *fixture) command(body string) *agent.Message {
	m := agent.Text(body)
	m.Type = f.frontEnd.CommandType
	return m
}

// awaitEmpty waits until a queue or a mailbox holds nothing, not even a message that awaits its acknowledgement.
func (f *fixture) awaitEmpty(queue string) {
	f.Helper()
	rig.Eventually(f, queue+" is empty", func() bool { return len(f.Browse(f.Admin, queue, "")) == 0 })
}
