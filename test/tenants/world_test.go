package tenants

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/frontend/tracker/gt06"
	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/tokens"
	"github.com/mooring/mooring/pkg/wire"
)

// sharedID is the client id, and the name of a durable subscription, that both customers use.
const sharedID = "hall"

// strangeFrame is a GT06 frame of the type 0x7F, which does not exist.
const strangeFrame = "\x78\x78\x05\x7f\x00\x01\x49\x1f\x0d\x0a"

// A world is a deployment in which both customers have the same things.
type world struct {
	// The customers' things connect to home, and the probes to away. Without a cluster those are one gateway.
	home, away *testbed.Deployment
	program    string // the path of mooring
	folder     string // in which it runs
	adminToken string
	ops        *agent.Agent // an admin's
	own, other *tenant      // The probes have the tokens of own.

	state   map[string]bool // the lines of the other customer's latest state
	planted int             // how many terminals there are
	crowded bool
}

// A tenant is a customer with its things.
type tenant struct {
	*customer
	// markers is a regular expression. It matches each name, label, body and position of the customer's.
	markers  string
	latitude float64
	staff    *agent.Agent // the operator's

	door    *site // It is online.
	handset *site // It is online only while a probe uses its token.
	absent  *site // It has only names, as long as those of door.
}

// A site is one enrolled terminal, with one of each thing that can be stored or connected under a name.
type site struct {
	tenant            *tenant
	terminal, tracker string
	token             string
	messageID         string     // of the operator's message in the queue
	heard             rig.Buffer // what has reached the terminal, by its name or its topics
	report            func()     // has the tracker send a frame that is not understood, and a position with an SOS
}

func (s *site) queue() string   { return "queue:" + s.terminal + "/jobs" }
func (s *site) topic() string   { return "topic:" + s.terminal + "/state" }
func (s *site) frames() string  { return "topic:mooring/frames/" + s.tracker }
func (s *site) durable() string { return "durable:" + s.terminal + ":" + sharedID }
func (s *site) secret() string  { return "secret-of-" + s.tenant.name }

// lamp returns the instance name of an MQTT client, whose client id is easy to guess.
func (s *site) lamp() string { return s.terminal + "-lamp/~" + sharedID }

func newWorld(t *testing.T, clustered bool, asker int) *world {
	home := testbed.New(t, func(s *server.Settings) {
		s.STOMP.Listen, s.MQTT.Listen, s.OpenWire.Listen = "0", "0", "0"
		s.Gateway.TLS, s.STOMP.TLS, s.MQTT.TLS, s.OpenWire.TLS = false, false, false, false
		s.Devices = []server.Listener{{Protocol: "gt06", Listen: "127.0.0.1:0", Allow: []string{"861110*", "869990*"}}}
	})
	w := &world{home: home, away: home, program: filepath.Join(rig.Build(t, "cmd/mooring"), "mooring"), folder: t.TempDir()}
	const partitions = 4
	if clustered {
		home.Apply(testbed.Clustered(t, partitions))
	}
	home.Start()
	if clustered {
		w.away = home.AddGateway()
		home.AwaitMetric("mooring_partition_owned", partitions/2)
		w.away.AwaitMetric("mooring_partition_owned", partitions/2)
	}
	w.adminToken = bootstrap(home)
	w.ops = home.ConnectToken(rig.Must(issueShared(home, w.adminToken)))

	var tenants []*tenant
	for i, c := range newCustomers(home, w.ops, 0) {
		latitude := []float64{11.125, 77.875}[i]
		markers := strings.Join([]string{c.name, strings.TrimPrefix(c.trackers, "gt06/") + `\d{10}`, regexp.QuoteMeta(fmt.Sprint(latitude))}, "|")
		tenants = append(tenants, &tenant{customer: c, markers: markers, latitude: latitude, staff: home.ConnectToken(c.operator)})
	}
	w.own, w.other = tenants[asker], tenants[1-asker]
	setup := trial{Deployment: home, world: w}
	for _, c := range tenants {
		c.door = setup.plant(c, "door", true)
		c.handset = setup.plant(c, "handset", false)
		c.absent = &site{tenant: c, terminal: c.name + "/none", tracker: c.trackers + "9999999999", messageID: c.door.messageID}
		_, err := home.Dial("gt06").Write(rig.Must(gt06.NewTerminal(strings.TrimPrefix(c.trackers, "gt06/") + "8888888888")).Hello()) // It is refused.
		home.Check(err)
		home.Check(w.ops.Revoke(home.Ctx, c.door.terminal+"-stolen"))
	}
	w.state = setup.stateOf(w.other)
	return w
}

// issueShared trades the first admin token for one that is not displaced when a probe connects with the first.
func issueShared(d *testbed.Deployment, adminToken string) (string, error) {
	first := d.ConnectToken(adminToken)
	defer first.Close()
	return first.Issue(d.Ctx, "ops-setup", tokens.Options{Admin: true, Shared: true})
}

func (t trial) ownSite(a actor) *site {
	if a == enrolled {
		return t.own.handset
	}
	return t.own.door
}

func (t trial) plantSpare() *site { return t.plant(t.own, fmt.Sprint("spare-", t.planted), true) }

// enrol returns the token of a new terminal.
func (t trial) enrol(c *tenant, name string) string {
	t.planted++
	config := t.TokenConfig(c.enrolment)
	config.Enrolment = &agent.Enrolment{Name: name}
	config.SaveToken = func(string) error { return nil }
	token, err := agent.Enrol(t.Ctx, config)
	t.Check(err)
	return token
}

// plant makes a site, and returns once all of it can be seen.
func (t trial) plant(c *tenant, name string, staysOnline bool) *site {
	s := &site{tenant: c, terminal: c.name + "/" + name, tracker: fmt.Sprintf("%s%010d", c.trackers, t.planted)}
	s.token = t.enrol(c, s.terminal)
	labels := map[string]string{"site": "north", "note": s.secret()}
	_, err := c.staff.Register(t.Ctx, &wire.Registration{Name: s.terminal, Labels: labels}, &wire.Registration{Name: s.tracker, Labels: labels})
	t.Check(err)

	hear := func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		fmt.Fprintf(&s.heard, "heard: %s\n", m.Body)
		return agent.Text(s.secret()), nil
	}
	a := t.ConnectToken(s.token, testbed.Handling(hear))
	t.plantMessages(s, a)
	t.Subscribe(a, "topic:"+s.terminal+"/*", agent.SubscribeOptions{Handler: hear})
	if !staysOnline {
		a.Close()
	}
	t.plantLamp(s)
	t.plantTracker(s)
	t.awaitOnline(s.terminal, staysOnline)
	return s
}

// plantMessages gives a site a dead letter, a message in its queue, a delayed one in its mailbox, and a retained value in a durable subscription.
func (t trial) plantMessages(s *site, a *agent.Agent) {
	t.SendText(a, s.queue(), s.secret())
	consumer := t.Subscribe(a, s.queue(), agent.SubscribeOptions{Ack: agent.ClientAck})
	t.Receive(consumer).GiveUp(s.secret())
	t.Check(consumer.Close(t.Ctx))
	rig.Eventually(t, "there is a dead letter", func() bool {
		return slices.ContainsFunc(t.Browse(t.ops, "queue:dead-letters", ""), func(m *agent.Message) bool { return m.Origin == s.queue() })
	})
	s.messageID = t.Send(s.tenant.staff, s.queue(), agent.Text(s.secret()))
	t.Send(s.tenant.staff, s.terminal, &agent.Message{Body: []byte(s.secret()), Delay: time.Hour})
	t.Check(t.Subscribe(a, s.topic(), agent.SubscribeOptions{Durable: sharedID}).Close(t.Ctx))
	t.Send(a, s.topic(), &agent.Message{Body: []byte(s.secret()), Retain: true})
}

// plantLamp connects an MQTT client with a stored session, under a shared token.
func (t trial) plantLamp(s *site) {
	grants := []string{"topic:{name}/*"}
	token, err := t.ops.Issue(t.Ctx, s.terminal+"-lamp", tokens.Options{Shared: true, Send: grants, Receive: grants})
	t.Check(err)
	lamp := mqttrig.New(t, t.dialForGood("mqtt"), mqttrig.V5).Connect(mqttrig.Resume(sharedID, token))
	lamp.Subscribe(s.terminal+"-lamp/#", 1)
	t.awaitOnline(s.lamp(), true)
}

func (t trial) plantTracker(s *site) {
	conn := t.dialForGood("gt06")
	tracker := rig.Must(gt06.NewTerminal(strings.TrimPrefix(s.tracker, "gt06/")))
	s.report = func() {
		at := device.Position{Time: time.Now(), Lat: s.tenant.latitude, Lon: 1, Valid: true, Alarms: device.SOS}
		_, _ = conn.Write(append([]byte(strangeFrame), tracker.Report(at)...)) // Its reader waits.
	}
	// Frames are published only while someone watches them.
	t.Subscribe(t.ops, s.frames(), agent.SubscribeOptions{Handler: testbed.Echo})
	_, err := conn.Write(tracker.Hello())
	t.Check(err)
	t.awaitOnline(s.tracker, true)
	s.report()
	rig.Eventually(t, "history has a position", func() bool {
		for _, err := range t.ops.History(t.Ctx, &wire.HistoryQuery{Name: s.tracker, Kinds: []wire.HistoryKind{wire.HistoryKind_HISTORY_KIND_POSITION}}) {
			return err == nil
		}
		return false
	})
	rig.Eventually(t, "the tracker has an SOS", func() bool {
		terminal, err := t.ops.Who(t.Ctx, s.tracker)
		return err == nil && terminal.Tracker.GetSos() != 0
	})
}

// dialForGood returns a connection without the usual deadline, since the whole table may take longer.
func (t trial) dialForGood(listener string) net.Conn {
	conn := t.Dial(listener)
	t.Check(conn.SetDeadline(time.Time{}))
	return conn
}

func (t trial) awaitOnline(name string, online bool) {
	rig.Eventually(t, fmt.Sprint(name, " is online: ", online), func() bool {
		terminal, err := t.ops.Who(t.Ctx, name)
		return err == nil && terminal.Online == online
	})
}

// grow gives a customer a further terminal that stays online, a further tracker, and a further queue.
func (t trial) grow(c *tenant) {
	name := fmt.Sprint(c.name, "/new-", t.planted)
	a, err := agent.Connect(t.Ctx, t.TokenConfig(t.enrol(c, name)))
	t.Check(err)
	t.home.Cleanup(a.Close)
	t.SendText(a, "queue:"+name+"/jobs", c.door.secret())
	_, err = c.staff.Register(t.Ctx, &wire.Registration{Name: fmt.Sprintf("%s%010d", c.trackers, t.planted), Labels: map[string]string{"site": "north"}})
	t.Check(err)
	t.awaitOnline(name, true)
}

// stir makes one of each thing happen to a customer that a subscriber could be told of. It returns once they have been handled.
func (t trial) stir(c *tenant) {
	for _, s := range []*site{c.door, c.handset} {
		t.SendText(c.staff, s.topic(), s.secret())
	}
	event := &agent.Message{Body: []byte(c.door.secret()), Properties: map[string]any{"terminal": c.door.tracker, "event": "sos"}}
	t.Send(t.ops, "topic:mooring/events", event)
	c.door.report()

	name := fmt.Sprint(c.name, "/visitor-", t.planted)
	visitor := t.ConnectToken(t.enrol(c, name))
	t.awaitOnline(name, true)
	visitor.Close()
	t.awaitOnline(name, false)

	// The terminal handles one sender's messages in order, so it has heard all of the above once it has heard this.
	t.SendText(c.staff, c.door.topic(), name)
	rig.Eventually(t, "the terminal has heard its topic", func() bool { return c.door.heard.Count(name+"\n") > 0 })
}

// plantCrowds gives each customer more queues and retained values than one page holds.
func (t trial) plantCrowds() {
	if t.crowded {
		return
	}
	t.crowded = true
	for _, c := range []*tenant{t.own, t.other} {
		for i := range 80 { // A long selector fills a page of queues soon.
			options := agent.SubscribeOptions{Durable: fmt.Sprint(i), Selector: "note = '" + strings.Repeat("x", 4000) + "'"}
			crowd := fmt.Sprint(c.name, "/crowd-", i)
			a := t.ConnectToken(t.enrol(c, crowd))
			t.Check(t.Subscribe(a, "topic:"+crowd+"/state", options).Close(t.Ctx))
			a.Close()
			t.awaitOnline(crowd, false)
		}
		var receipts []*agent.Receipt
		for i := range 4000 {
			receipt, err := t.ops.Send(t.Ctx, fmt.Sprintf("topic:%s/crowd/%d", c.name, i), &agent.Message{Body: []byte("x"), Retain: true})
			t.Check(err)
			receipts = append(receipts, receipt)
		}
		for _, receipt := range receipts {
			t.Check(receipt.Wait(t.Ctx))
		}
	}
}

// stateOf returns the lines of all that an admin can find out about a customer, and of what its terminal has heard.
func (t trial) stateOf(c *tenant) map[string]bool {
	state := make(map[string]bool)
	markers := regexp.MustCompile(c.markers)
	add := func(err error, values ...any) { // The first value says whose the line is.
		if !errors.Is(err, agent.ErrNobody) {
			t.Check(err)
		}
		if markers.MatchString(fmt.Sprint(values[0])) {
			state[strings.TrimSpace(fmt.Sprintln(values...))] = true
		}
	}
	add(nil, c.name, "has heard", c.door.heard.Count("\n"))
	for one, err := range t.ops.Fleet(t.Ctx) {
		add(err, one.GetName(), one.GetOnline(), one.GetLink(), one.GetSequence(), one.GetRegistered(), one.GetLabels(), one.GetRefusal(),
			one.GetTracker().GetSosAcknowledged(), one.GetTracker().GetPosition().GetLat())
	}
	for q, err := range t.ops.Queues(t.Ctx) {
		add(err, q.GetName(), q.GetMessages(), q.GetBytes(), q.GetConsumers(), q.GetTopic())
	}
	for _, dest := range []string{"topic:" + c.door.terminal + "/*", "topic:" + c.absent.terminal + "/*", "queue:dead-letters"} {
		for _, m := range t.Browse(t.ops, dest, "") {
			add(nil, cmp.Or(m.Origin, m.To), m.ID, m.Text())
		}
	}
	revocations, err := t.ops.Revocations(t.Ctx)
	t.Check(err)
	for _, r := range revocations {
		add(nil, r.Name, "is revoked", r.Time)
	}
	for _, name := range []string{c.door.terminal, c.door.queue(), c.absent.terminal} {
		for r, err := range t.ops.History(t.Ctx, &wire.HistoryQuery{Name: name}) {
			add(err, name, r)
		}
	}
	return state
}
