package mqtt

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// A specSuite runs cases one after another on one site. Each has a token name and topics of its own.
type specSuite struct {
	t     *testing.T
	site  site
	cases int
}

// runSpec has define run its cases on one gateway, and again on a cluster of two.
func runSpec(t *testing.T, define func(s *specSuite), options ...testbed.Option) {
	t.Parallel()
	aloneAndClustered(t, func(t *testing.T, s site) { define(&specSuite{t: t, site: s}) }, options...)
}

// both runs a case with 3.1.1 and with 5.
func (s *specSuite) both(name string, test func(f *specCase)) {
	s.v311(name, test)
	s.v5(name, test)
}

func (s *specSuite) v311(name string, test func(f *specCase)) {
	s.run(name+" in 3.1.1", mqttrig.V311, test)
}
func (s *specSuite) v5(name string, test func(f *specCase)) { s.run(name+" in 5", mqttrig.V5, test) }

func (s *specSuite) run(name string, version byte, test func(f *specCase)) {
	s.cases++
	f := &specCase{version: version, name: fmt.Sprintf("fleet%03d", s.cases), topic: fmt.Sprintf("case%03d", s.cases)}
	s.t.Run(name, func(t *testing.T) {
		f.T = t
		f.useSite(s.site)
		f.token = f.a.Token(testbed.Shared(f.name))
		test(f)
	})
}

// A specCase is one case in one version. Its publisher and its admin use the gateway a, and its other
// clients the gateway b. A case that waits for a timer calls Parallel, unless it reads the metrics.
type specCase struct {
	*testing.T
	site
	version byte
	name    string // of token
	token   string // a shared one, with the default grants
	topic   string // No other case uses it, or the topics under it.

	sender   *mqttrig.Client
	operator *agent.Agent
}

// useSite gives the case copies of a site's deployments that fail it, and whose time limit starts now.
func (f *specCase) useSite(s site) {
	own := func(d testbed.Deployment) *testbed.Deployment {
		d.TB = f.T
		d.Ctx = rig.Context(f)
		return &d
	}
	f.site = site{a: own(*s.a), b: own(*s.b)}
}

// Parallel lets the case run after the others, beside those that also call it.
func (f *specCase) Parallel() {
	f.T.Parallel()
	f.useSite(f.site)
}

func (f *specCase) isV5() bool { return f.version == mqttrig.V5 }

// byVersion returns the code that the case's version has for some outcome.
func (f *specCase) byVersion(v311, v5 byte) byte {
	if f.isV5() {
		return v5
	}
	return v311
}

// connectTo returns a client that has logged in to a gateway, after the changes to its CONNECT.
func (f *specCase) connectTo(d *testbed.Deployment, login *packets.Connect, changes ...connectChange) *mqttrig.Client {
	f.Helper()
	for _, change := range changes {
		change(login)
	}
	return connect(f.T, d, f.version, login)
}

// clean returns a client whose session ends with its connection.
func (f *specCase) clean(id string, changes ...connectChange) *mqttrig.Client {
	f.Helper()
	return f.connectTo(f.b, mqttrig.Login(id, f.token), changes...)
}

// persistent returns a client with a persistent session, which must be a new one.
func (f *specCase) persistent(id string, changes ...connectChange) *mqttrig.Client {
	f.Helper()
	c := f.connectTo(f.b, mqttrig.Resume(id, f.token), changes...)
	if c.Connack.SessionPresent {
		f.Fatalf("%s has a session present, want none", id)
	}
	return c
}

// resumed returns a client that has resumed its session. In a cluster, it has moved to the other gateway.
func (f *specCase) resumed(id string, changes ...connectChange) *mqttrig.Client {
	f.Helper()
	c := f.connectTo(f.a, mqttrig.Resume(id, f.token), changes...)
	if !c.Connack.SessionPresent {
		f.Fatalf("%s has no session present", id)
	}
	return c
}

// subscriber returns a new clean client with one subscription.
func (f *specCase) subscriber(id, filter string, qos byte) *mqttrig.Client {
	f.Helper()
	c := f.clean(id)
	c.Subscribe(filter, qos)
	return c
}

// leaveSession starts a persistent session with one subscription, and disconnects.
func (f *specCase) leaveSession(id, filter string, qos byte, changes ...connectChange) {
	f.Helper()
	c := f.persistent(id, changes...)
	c.Subscribe(filter, qos)
	c.Disconnect()
}

// publisher returns the case's one client under another token name.
func (f *specCase) publisher() *mqttrig.Client {
	f.Helper()
	if f.sender == nil {
		f.sender = f.connectTo(f.a, mqttrig.Login("publisher", f.a.Token(&wire.Claims{Name: f.name + "-publisher"})))
	}
	return f.sender
}

// admin returns the case's one Go Agent with an admin token.
func (f *specCase) admin() *agent.Agent {
	f.Helper()
	if f.operator == nil {
		f.operator = f.a.ConnectAs(testbed.Admin(f.name+"-admin"), nil)
		f.a.Admin = f.operator
	}
	return f.operator
}

// publish has the publisher send each payload to the case's topic.
func (f *specCase) publish(qos byte, payloads ...string) {
	f.Helper()
	f.publisher().PublishText(f.topic, qos, payloads...)
}

// instance returns the name of the client with an id.
func (f *specCase) instance(id string) string { return f.name + "/~" + url.PathEscape(id) }

// sessionQueue returns the name of the queue of the session with an id.
func (f *specCase) sessionQueue(id string) string { return "durable:" + f.instance(id) }

// awaitHeld waits until a queue holds so many messages, counting those that await their acknowledgement.
func (f *specCase) awaitHeld(queue string, count uint64) {
	f.Helper()
	rig.Eventually(f, fmt.Sprintf("%s holds %d messages", queue, count), func() bool { return f.a.Queue(f.admin(), queue).GetMessages() == count })
}

// awaitWho is testbed.Deployment.AwaitWho for the case's admin.
func (f *specCase) awaitWho(name, what string, holds func(*wire.Terminal) bool) {
	f.Helper()
	f.admin()
	f.a.AwaitWho(name, what, holds)
}

// awaitRefusalInWho waits until `mooring who` shows a refusal with some text for the case's token name.
func (f *specCase) awaitRefusalInWho(text string) {
	f.Helper()
	f.awaitWho(f.name, "has a refusal with "+text, func(who *wire.Terminal) bool { return strings.Contains(who.Refusal, text) })
}

// cut closes a client's socket without DISCONNECT, and waits until the gateway has noticed.
func (f *specCase) cut(c *mqttrig.Client) {
	f.Helper()
	rig.Check(f, c.Conn.(*net.TCPConn).CloseWrite())
	c.AwaitEnd()
}

// expectEnd waits for the gateway to close a connection. In MQTT 5, a DISCONNECT must have the code, and a text with the given part.
func (f *specCase) expectEnd(c *mqttrig.Client, code byte, text string) {
	f.Helper()
	end := c.AwaitEnd()
	switch {
	case !f.isV5():
	case end == nil:
		f.Fatalf("the connection ends without DISCONNECT, want the code 0x%02x", code)
	default:
		f.expectReason(end.ReasonCode, end.Properties, code, text)
	}
}

// expectReason checks a packet's code. In MQTT 5, it must also have a text with the given part.
func (f *specCase) expectReason(got byte, properties *packets.Properties, want byte, text string) {
	f.Helper()
	if reason := properties.ReasonString; got != want || f.isV5() && (reason == "" || !strings.Contains(reason, text)) {
		f.Errorf("got the code 0x%02x with %q, want 0x%02x with %q", got, reason, want, text)
	}
}

// expectConnectRefused expects a CONNACK with the code, and then the end of the connection.
func (f *specCase) expectConnectRefused(login *packets.Connect, code byte, text string) {
	f.Helper()
	c := dial(f.T, f.b, f.version)
	c.Send(login)
	answer := mqttrig.Await[*packets.Connack](c)
	f.expectReason(answer.ReasonCode, answer.Properties, code, text)
	if answer.SessionPresent || answer.ReasonCode == 0 || c.AwaitEnd() != nil {
		f.Errorf("a refusal needs no session present and no DISCONNECT: %v", answer)
	}
}

// expectSubscribeRefused expects SUBACK to have the code, or 0x80 in 3.1.1.
func (f *specCase) expectSubscribeRefused(c *mqttrig.Client, filter string, code byte, text string) {
	f.Helper()
	answer := c.SubscribeWith(nil, packets.SubOptions{Topic: filter, QoS: 1})
	if answer.Reasons[0] < 0x80 {
		f.Errorf("the filter %q is accepted", filter)
		return
	}
	f.expectReason(answer.Reasons[0], answer.Properties, f.byVersion(0x80, code), text)
}

// expectPublishRefused sends a message, and expects the refusal that its QoS and the version call for. That may end the connection.
func (f *specCase) expectPublishRefused(c *mqttrig.Client, m packets.Publish, code byte, text string) {
	f.Helper()
	m.PacketID = c.NextID()
	c.Send(&m)
	switch {
	case !f.isV5():
		if p, err := c.TryRead(); !errors.Is(err, io.EOF) {
			f.Errorf("a message to %q is answered by %v, %v; want the end of the connection", m.Topic, p, err)
		}
	case m.QoS == 0:
		f.expectEnd(c, code, text)
	case m.QoS == 1:
		answer := mqttrig.Await[*packets.Puback](c)
		f.expectReason(answer.ReasonCode, answer.Properties, code, text)
	default:
		answer := mqttrig.Await[*packets.Pubrec](c)
		f.expectReason(answer.ReasonCode, answer.Properties, code, text)
	}
}

// expectFlags checks a message's QoS and its retain flag.
func (f *specCase) expectFlags(m *packets.Publish, qos byte, retain bool) {
	f.Helper()
	if m.QoS != qos || m.Retain != retain {
		f.Errorf("%.40q has QoS %d and retain %v, want %d and %v", m.Payload, m.QoS, m.Retain, qos, retain)
	}
}

// expectInAnyOrder receives and acknowledges one message for each payload, and returns them by payload.
func (f *specCase) expectInAnyOrder(c *mqttrig.Client, payloads ...string) map[string]*packets.Publish {
	f.Helper()
	missing := slices.Clone(payloads)
	messages := make(map[string]*packets.Publish)
	for range payloads {
		m, err := mqttrig.TryAwait[*packets.Publish](c)
		if err != nil {
			f.Fatalf("waiting for %.200q: %v", missing, err)
		}
		i := slices.Index(missing, string(m.Payload))
		if i < 0 {
			f.Fatalf("it was sent %.80q on %q with QoS %d, want one of %.200q", m.Payload, m.Topic, m.QoS, missing)
		}
		missing = slices.Delete(missing, i, i+1)
		messages[string(m.Payload)] = m
		c.Acknowledge(m)
	}
	return messages
}

// expectNoMore shows that nothing else is on its way to a client whose subscription to a topic has a QoS above 0.
// Messages with QoS 0 and 1 take different ways, so it sends a marker along each.
func (f *specCase) expectNoMore(c *mqttrig.Client, topic string) {
	f.Helper()
	for _, qos := range []byte{1, 0} {
		f.publisher().PublishText(topic, qos, "marker")
		c.Expect("marker")
	}
}

// metric returns the sum of a series over the site's gateways.
func (f *specCase) metric(series string) float64 {
	f.Helper()
	if f.a.Server == f.b.Server {
		return f.a.Metric(series)
	}
	return f.a.Metric(series) + f.b.Metric(series)
}

// watchMetric returns a function that waits until a series has risen by some amount from its present value.
func (f *specCase) watchMetric(series string) (awaitRise func(float64)) {
	f.Helper()
	before := f.metric(series)
	return func(rise float64) {
		f.Helper()
		rig.Eventually(f, fmt.Sprintf("%s has risen by %v", series, rise), func() bool { return f.metric(series) == before+rise })
	}
}

// A connectChange changes a CONNECT packet.
type connectChange = func(*packets.Connect)

func withSessionExpiry(seconds uint32) connectChange {
	return func(c *packets.Connect) { c.Properties.SessionExpiryInterval = &seconds }
}

func withReceiveMaximum(count uint16) connectChange {
	return func(c *packets.Connect) { c.Properties.ReceiveMaximum = &count }
}

func withPassword(token string) connectChange {
	return func(c *packets.Connect) { c.Password = []byte(token) }
}

// numberedPayloads returns the payloads "0", "1" and so on.
func numberedPayloads(count int) []string {
	payloads := make([]string, count)
	for i := range payloads {
		payloads[i] = strconv.Itoa(i)
	}
	return payloads
}

// publishAtOnce sends messages in one write, and then completes their exchanges. It checks that the answers come in order.
func (f *specCase) publishAtOnce(c *mqttrig.Client, messages ...*packets.Publish) {
	f.Helper()
	var all, releases []packets.Packet
	for _, m := range messages {
		m.PacketID = c.NextID()
		all = append(all, m)
	}
	c.Send(all...)
	for _, m := range messages {
		id, code := m.PacketID, byte(0)
		switch m.QoS {
		case 1:
			answer := mqttrig.Await[*packets.Puback](c)
			id, code = answer.PacketID, answer.ReasonCode
		case 2:
			answer := mqttrig.Await[*packets.Pubrec](c)
			id, code = answer.PacketID, answer.ReasonCode
			releases = append(releases, &packets.Pubrel{PacketID: id})
		}
		if id != m.PacketID || code != 0 {
			f.Fatalf("the message %d is answered with the id %d and the code 0x%02x", m.PacketID, id, code)
		}
	}
	c.Send(releases...)
	for range releases {
		mqttrig.Await[*packets.Pubcomp](c)
	}
}

// messagesLike returns a copy of a message for each payload.
func messagesLike(model packets.Publish, payloads ...string) (messages []*packets.Publish) {
	for _, payload := range payloads {
		m := model
		m.Payload = []byte(payload)
		messages = append(messages, &m)
	}
	return messages
}
