package queue

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// withSessions is withFixture that also checks the Engine's counts at the end. adjust may be nil.
func withSessions(t *testing.T, adjust func(*Settings), test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		settings := DefaultSettings()
		if adjust != nil {
			adjust(&settings)
		}
		fx := newFixture(t, settings)
		test(fx)
		fx.checkSessionInvariants()
	})
}

// A device makes the calls that a gateway makes for one MQTT client. Each of its methods returns once the Engine is idle.
type device struct {
	fx     *fixture
	name   string // the instance name
	expiry time.Duration
	grants []string
	will   *Message

	connection  uint64
	consumerIDs map[string]uint64 // by queue; they are the same on each connection
	delivered   []*wire.Envelope  // on this connection, since the last call of take
	ended       *wire.Failure     // the notice on this connection that the session has ended
}

// newDevice returns a device that has yet to connect. Its session is to last for an hour.
func (fx *fixture) newDevice(instance string) *device {
	return &device{fx: fx, name: instance, expiry: time.Hour, consumerIDs: make(map[string]uint64)}
}

// connected returns a device that is connected, and has the given subscriptions.
func (fx *fixture) connected(instance string, subs ...*storepb.SessionSubscription) *device {
	fx.Helper()
	d := fx.newDevice(instance)
	d.resume()
	d.subscribe(subs...)
	return d
}

// away returns a device that has made the given subscriptions, and has then disconnected.
func (fx *fixture) away(instance string, subs ...*storepb.SessionSubscription) *device {
	fx.Helper()
	d := fx.connected(instance, subs...)
	d.disconnect()
	return d
}

func private(to string, qos uint32) *storepb.SessionSubscription {
	return &storepb.SessionSubscription{To: to, Qos: qos}
}

func shared(to string, qos uint32) *storepb.SessionSubscription {
	return &storepb.SessionSubscription{To: to, Qos: qos, Group: "workers"}
}

func (d *device) ownQueue() string { return name.SessionQueue(d.name) }

// queueOf returns the name of the queue behind one of the device's subscriptions.
func (d *device) queueOf(sub *storepb.SessionSubscription) string {
	if sub.Group == "" {
		return d.ownQueue()
	}
	return SharedQueueName(d.name, sub)
}

// join starts a new connection, which has yet to open the session.
func (d *device) join(resume bool) {
	d.connection++
	d.delivered = nil
	d.ended = nil
	d.fx.Join(ClientOptions{Client: d.name, Will: d.will, TakesOver: true, StartsAfresh: !resume, Sink: func(encoded []byte) {
		envelope := codec.DecodeEnvelope(slices.Clone(encoded))
		if envelope.Failure != nil {
			d.ended = envelope.Failure
		} else {
			d.delivered = append(d.delivered, envelope)
		}
	}})
	synctest.Wait()
}

// opening returns the change by which the present connection opens or creates the session.
func (d *device) opening(kind storepb.SessionChange_Kind, resume bool) *storepb.SessionChange {
	return &storepb.SessionChange{Kind: kind, Connection: d.connection, Expiry: uint64(d.expiry.Milliseconds()), Grants: d.grants, Resume: resume}
}

func (d *device) tryChange(change *storepb.SessionChange) (answer *storepb.SessionAnswer, failure *wire.Failure) {
	d.fx.ChangeSession(d.name, change, func(a *storepb.SessionAnswer, f *wire.Failure) { answer, failure = a, f })
	synctest.Wait()
	return answer, failure
}

// change makes a change that must succeed, as often as the Engine asks for that.
func (d *device) change(change *storepb.SessionChange) *storepb.SessionAnswer {
	d.fx.Helper()
	for {
		answer, failure := d.tryChange(change)
		if failure != nil {
			d.fx.Fatalf("%s: %v fails: %v", d.name, change.Kind, failure)
		}
		if !answer.GetAgain() {
			return answer
		}
	}
}

// connect joins, opens the session, and consumes its queues.
func (d *device) connect(resume bool) *storepb.SessionAnswer {
	d.fx.Helper()
	d.join(resume)
	answer := d.change(d.opening(storepb.SessionChange_KIND_OPEN, resume))
	if answer.GetStored() {
		d.consume(d.ownQueue())
		d.consumeShared(answer.Subscriptions)
	}
	return answer
}

// resume connects without a clean start, and reports whether the session was present.
func (d *device) resume() bool {
	d.fx.Helper()
	return d.connect(true).GetResumed()
}

// create stores a session that has no expiry, with its first subscriptions.
func (d *device) create(subs ...*storepb.SessionSubscription) {
	d.fx.Helper()
	change := d.opening(storepb.SessionChange_KIND_CREATE, false)
	change.Subscriptions = subs
	d.change(change)
	d.consume(d.ownQueue())
	d.consumeShared(subs)
}

func subscribing(subs ...*storepb.SessionSubscription) *storepb.SessionChange {
	return &storepb.SessionChange{Kind: storepb.SessionChange_KIND_SUBSCRIBE, Subscriptions: subs}
}

func (d *device) subscribe(subs ...*storepb.SessionSubscription) {
	d.fx.Helper()
	d.change(subscribing(subs...))
	d.consumeShared(subs)
}

func (d *device) unsubscribe(subs ...*storepb.SessionSubscription) {
	d.fx.Helper()
	d.change(&storepb.SessionChange{Kind: storepb.SessionChange_KIND_UNSUBSCRIBE, Subscriptions: subs})
}

func (d *device) release(packetIDs ...uint32) {
	d.fx.Helper()
	d.change(&storepb.SessionChange{Kind: storepb.SessionChange_KIND_RELEASE, PacketIds: packetIDs})
}

func (d *device) tryConsume(dest string, credit uint64) (failure *wire.Failure) {
	if d.consumerIDs[dest] == 0 {
		d.consumerIDs[dest] = uint64(len(d.consumerIDs) + 1)
	}
	request := &wire.Subscribe{Id: d.consumerIDs[dest], To: dest, Kept: credit, Grants: d.grants, AfterUnknown: true}
	d.fx.Subscribe(d.name, request, nil, func(answer *wire.Answer) { failure = answer.Failure })
	synctest.Wait()
	return failure
}

func (d *device) consume(dest string) {
	d.fx.Helper()
	if failure := d.tryConsume(dest, wire.MaxPrefetch); failure != nil {
		d.fx.Fatalf("%s cannot consume %s: %v", d.name, dest, failure)
	}
}

func (d *device) consumeShared(subs []*storepb.SessionSubscription) {
	d.fx.Helper()
	for _, sub := range subs {
		if sub.Group != "" {
			d.consume(d.queueOf(sub))
		}
	}
}

// disconnect ends the connection in the way that a running gateway does. It passes written on to Leave.
func (d *device) disconnect(written ...*wire.Cancel) {
	_, _ = d.tryChange(&storepb.SessionChange{Kind: storepb.SessionChange_KIND_CLOSE, Expiry: uint64(d.expiry.Milliseconds())}) // The session may have ended.
	d.fx.Leave(d.name, d.expiry == 0, written...)
	synctest.Wait()
}

// loseGateway ends the connection in the way that a partition's owner does when the client's gateway has died.
func (d *device) loseGateway() {
	d.fx.Leave(d.name, false)
	synctest.Wait()
}

func (d *device) take() []*wire.Envelope {
	delivered := d.delivered
	d.delivered = nil
	return delivered
}

// expect takes the deliveries, which must be those of the given messages.
func (d *device) expect(messageIDs ...string) []*wire.Envelope {
	d.fx.Helper()
	delivered := d.take()
	var got []string
	for _, envelope := range delivered {
		got = append(got, envelope.MessageId)
	}
	if !slices.Equal(got, messageIDs) {
		d.fx.Fatalf("%s is sent %v, want %v", d.name, got, messageIDs)
	}
	return delivered
}

func (d *device) settle(outcome wire.Outcome, deliveries ...*wire.Envelope) {
	for _, envelope := range deliveries {
		d.fx.Settle(d.name, &wire.Settle{Subscription: envelope.Subscription, Outcome: outcome, Tags: []uint64{envelope.Id}}, func() {})
	}
	synctest.Wait()
}

// exactlyOnce returns the batch by which the present connection publishes a message with QoS 2.
func (d *device) exactlyOnce(packetID uint16, to string) *Batch {
	m := d.fx.newMessage(to, withQoS(2))
	return &Batch{Client: d.name, Chain: CommitChain, Series: d.connection, ID: d.fx.lastID, Brief: true, PacketID: packetID, Messages: []*Message{m}}
}

func withQoS(qos int) *wire.Content {
	return &wire.Content{Qos: [...]wire.Qos{wire.Qos_QOS_AT_MOST_ONCE, wire.Qos_QOS_UNSPECIFIED, wire.Qos_QOS_EXACTLY_ONCE}[qos]}
}

// newMessage returns a message with the next id.
func (fx *fixture) newMessage(to string, content *wire.Content) *Message {
	fx.Helper()
	fx.lastID++
	m, failure := NewMessage("a", to, wire.MessageID(1, fx.lastID), codec.Encode(content), time.Now())
	if failure != nil {
		fx.Fatal(failure)
	}
	return m
}

func (fx *fixture) tryBatch(b *Batch) (failure *wire.Failure) {
	fx.Enqueue(b, func(f *wire.Failure) { failure = f })
	synctest.Wait()
	return failure
}

func (fx *fixture) restart() {
	fx.stop()
	fx.open()
}

// ask makes an operator's query about a queue.
func (fx *fixture) ask(call func(Query), dest string) (page *wire.QueuePage, failure *wire.Failure) {
	call(Query{Queue: dest, Done: func(p *wire.QueuePage, f *wire.Failure) { page, failure = p, f }})
	synctest.Wait()
	return page, failure
}

func (d *device) hasSession() bool { return d.fx.store.data[sessionPrefix+d.name] != nil }

// expectSessions checks whether the store has a session for each of the devices.
func (fx *fixture) expectSessions(want bool, when string, devices ...*device) {
	fx.Helper()
	for _, d := range devices {
		if d.hasSession() != want {
			fx.Fatalf("%s, %s has a session: %v, want %v", when, d.name, !want, want)
		}
	}
}

// expectEndAfter checks that a session ends after exactly so much more time.
func (d *device) expectEndAfter(wait time.Duration) {
	d.fx.Helper()
	d.fx.sleep(wait - time.Millisecond)
	d.fx.expectSessions(true, "just before its time", d)
	d.fx.sleep(time.Millisecond)
	d.fx.expectSessions(false, "at its time", d)
}

func (fx *fixture) expectStored(dest string, messageIDs ...string) {
	fx.Helper()
	if got := fx.browse(dest); !slices.Equal(got, messageIDs) {
		fx.Fatalf("%s holds %v, want %v", dest, got, messageIDs)
	}
}

// expectCount checks a counter, which starts from 0 at each restart.
func (fx *fixture) expectCount(counters *prometheus.CounterVec, label string, want int) {
	fx.Helper()
	var metric dto.Metric
	if err := counters.WithLabelValues(label).Write(&metric); err != nil {
		fx.Fatal(err)
	}
	if got := int(metric.Counter.GetValue()); got != want {
		fx.Errorf("the count of %q is %d, want %d", label, got, want)
	}
}

// checkSessionInvariants works out anew all that the Engine counts for sessions, and compares that with its counts and its store.
func (fx *fixture) checkSessionInvariants() {
	fx.Helper()
	fx.checkSessionAccounts()
	fx.checkSessionRecords()
	for _, c := range fx.clients {
		fx.checkPacketIDs(c)
	}
}

func (fx *fixture) checkSessionAccounts() {
	fx.Helper()
	want, got := make(map[string]sessionAccount), make(map[string]sessionAccount)
	for _, c := range fx.clients {
		if s := c.session; s != nil {
			u := want[name.Base(c.name)]
			u.sessions++
			u.received += int64(len(s.received))
			u.subscriptions += int64(len(s.record.Subscriptions))
			want[name.Base(c.name)] = u
		}
	}
	for _, q := range fx.queues {
		if q.sessions == nil {
			continue
		}
		if q.isRetired() || q.sessions.owner == nil && q.sessions.shared == nil {
			fx.Fatalf("the Engine is idle, and still has %s, which belongs to no session", q.name)
		}
		tokenName := name.Base(name.Owner(q.name))
		u := want[tokenName]
		if shared := q.sessions.shared; shared != nil {
			u.sharedQueues++
			for s := range shared.members {
				if s.client.session != s {
					fx.Fatalf("an ended session of %s is a member of %s", s.client.name, q.name)
				}
			}
		}
		u.backlog = u.backlog.plus(size{messages: q.size.messages, bytes: q.chargedBytes})
		want[tokenName] = u
	}
	for tokenName, a := range fx.sessions.accounts {
		got[tokenName] = *a
	}
	if !maps.Equal(got, want) {
		fx.Fatalf("the accounts are %+v, want %+v", got, want)
	}
	if fx.sessions.unowned != (size{}) || len(fx.sessions.retired) > 0 {
		fx.Fatalf("the Engine is idle, and counts %+v in %d retired queues", fx.sessions.unowned, len(fx.sessions.retired))
	}
}

func (fx *fixture) checkSessionRecords() {
	fx.Helper()
	var want, got []string
	var count int64
	timers := 0
	for _, c := range fx.clients {
		s := c.session
		if s == nil {
			continue
		}
		count++
		if s.record.UnusedSince != 0 && s.record.Expiry != 0 {
			timers++
		}
		if !slices.Equal(fx.store.data[sessionPrefix+c.name], codec.Encode(s.record)) {
			fx.Fatalf("the store lacks the present record of %s: %v", c.name, s.record)
		}
		want = append(want, sessionPrefix+c.name)
		for id := range s.received {
			want = append(want, string(packetIDKey(c.name, id)))
		}
	}
	for _, q := range fx.queues {
		if q.sessions != nil {
			want = append(want, queuePrefix+q.name)
		}
	}
	for key := range fx.store.data {
		if FormatOf([]byte(key)) == FormatOf([]byte(sessionPrefix)) && !strings.HasPrefix(key, replicaPrefix) {
			got = append(got, key)
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		fx.Fatalf("the store has the keys %q, want %q", got, want)
	}
	if fx.sessions.count != count || fx.sessions.timers.count() != timers {
		fx.Fatalf("the Engine counts %d sessions and has %d timers, want %d and %d", fx.sessions.count, fx.sessions.timers.count(), count, timers)
	}
}

func (fx *fixture) checkPacketIDs(c *client) {
	fx.Helper()
	var leased []uint16
	for _, consumer := range c.consumers {
		for _, m := range consumer.held {
			if m.packetID != 0 {
				leased = append(leased, m.packetID)
			}
		}
	}
	slices.Sort(leased)
	if taken := slices.Sorted(maps.Keys(c.packetIDs)); !slices.Equal(taken, leased) {
		fx.Fatalf("%s has taken the packet ids %v, and its leases have %v", c.name, taken, leased)
	}
}

// expectNothingLeft waits until all that has a time limit is over, and checks that only the fixture's own client has left a trace.
func (fx *fixture) expectNothingLeft() {
	fx.Helper()
	fx.sleep(briefWindow + 2*sweepInterval)
	for key := range fx.store.data {
		own := key == counterKey || key == queuePrefix+name.DeadLetters || key == queuePrefix+name.Base(self) || strings.HasPrefix(key, dedupPrefix+self)
		if !own {
			fx.Errorf("the store still has %q", key)
		}
	}
	for what, n := range map[string]int{
		"clients":         len(fx.clients) - 1,
		"sole clients":    len(fx.soleClients),
		"grace periods":   len(fx.gracePeriods),
		"queues":          len(fx.queues) - 1,
		"messages":        int(fx.total.messages) + fx.ready.Len() + fx.unavailable.Len(),
		"bytes":           int(fx.total.bytes),
		"leases":          int(fx.metrics.held),
		"patterns":        int(fx.metrics.patterns),
		"half-full marks": int(fx.metrics.halfFull),
		"accounts":        len(fx.accounts) + len(fx.sessions.accounts),
		"wills":           len(fx.wills.byKey) + len(fx.wills.waiting),
		"timers":          fx.timers.Len() + fx.sessions.timers.count() + fx.wills.timers.count(),
	} {
		if n != 0 {
			fx.Errorf("memory still has %d %s", n, what)
		}
	}
}
