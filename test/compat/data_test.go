package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// orders have every header and every kind of body. They are in the order of delivery.
func orders() []*agent.Message {
	return []*agent.Message{
		{
			Type: "order", Body: []byte("größer"), Kind: agent.TextBody, CorrelationID: "c-1", ReplyTo: "queue:replies", Priority: new(7), TTL: century,
			Properties: map[string]any{"text": "é", "count": int64(-5), "weight": 1.5, "urgent": true},
		},
		{Body: []byte{0, 0xff}},
		rig.Must(agent.Map(map[string]any{"bytes": []byte{1}})),
		rig.Must(agent.Stream("a", 2)),
		rig.Must(agent.Proto(wrapperspb.String("wrapped"))),
	}
}

var archive = agent.SubscribeOptions{Durable: "archive", Selector: "urgent", NoLocal: true, DropOldest: true}

func news(text string, urgent bool) *agent.Message {
	return &agent.Message{Body: []byte(text), Properties: map[string]any{"urgent": urgent}}
}

// firmware is large enough for its copies to share one body, which format 2 has brought.
var firmware = strings.Repeat("firmware", 4<<10)

// mirror keeps only the last message, and so misses the one before the firmware.
var mirror = server.Queue{Name: "durable:admin:mirror", Topic: "topic:firmware", MaxMessages: 1, DropOldest: true}

// freezeData restarts its gateway halfway, so that the store has both tables and a log.
func freezeData(t *testing.T, r release) {
	s := newFixture(t, r)
	s.Settings.Gateway.TLS, s.Settings.Queues.Declare = false, []server.Queue{{Name: "queue:poison", Tries: 1}, mirror}
	s.start().freezeLink()
	admin, door := s.connect("admin"), s.connect("door")
	s.Subscribe(door, "topic:news", archive)
	rig.Check(t, door.Drain(s.Ctx))
	s.Send(admin, "door", agent.Text("open"))
	s.Send(admin, "topic:firmware", agent.Text("missed"))
	rig.Check(t, s.Subscribe(admin, "topic:firmware", agent.SubscribeOptions{Durable: "depot"}).Close(s.Ctx))
	s.Send(admin, "topic:firmware", agent.Text(firmware))
	s.Send(admin, "topic:news", news("then", true))
	for _, m := range slices.Concat(orders()[1:], orders()[:1]) {
		s.Send(admin, "queue:orders", m)
	}
	rig.Check(t, admin.Drain(s.Ctx))
	s.Stop()

	admin = s.start().connect("admin")
	s.freezeModel(admin)
	s.freezeSessions()
	s.freezeFleet(admin)
	s.Send(admin, "queue:later", &agent.Message{Delay: century})
	s.Send(admin, "queue:fleeting", &agent.Message{Transient: true})
	s.Send(admin, "queue:poison", agent.Text("poison"))
	s.Expect(s.Subscribe(admin, "queue:poison", agent.SubscribeOptions{Ack: agent.ClientAck}), "poison").Reject()
	s.Send(admin, "queue:held", agent.Text("held"))
	s.Expect(s.Subscribe(admin, "queue:held", agent.SubscribeOptions{Ack: agent.ClientAck}), "held")
	rig.Check(t, admin.Revoke(s.Ctx, "revoked"))
	s.Stop()
	rig.Check(t, os.CopyFS(r.path("data"), os.DirFS(s.Settings.Data)))
}

var allCars = agent.SubscribeOptions{Durable: "cars", Topics: []string{"topic:vans/*"}, Expiry: century, Ordered: true}

// freezeModel leaves what format 3 has brought: a durable pattern with an ordered group, a retained value and a will.
func (s *fixture) freezeModel(admin *agent.Agent) {
	rig.Check(s, s.Subscribe(admin, "topic:cars/*", allCars).Close(s.Ctx))
	s.Send(admin, "topic:cars/1", &agent.Message{Body: []byte("first"), Group: "car-1"})
	s.Send(admin, "topic:cars/1", &agent.Message{Body: []byte("second"), Group: "car-1", Priority: new(9), Retain: true, TTL: century})
	config := s.config("billing")
	config.Will = &agent.Will{To: "queue:wills", Message: agent.Text("gone")}
	s.ConnectWith(config)
}

func (s *fixture) expectModel(admin *agent.Agent) {
	s.ExpectStored(admin, "topic:cars/*", "second")
	for _, topic := range []string{"topic:vans/1", "topic:vans/2", "topic:vans/3", "topic:vans/4"} {
		s.SendText(admin, topic, "van")
	}
	cars := s.Subscribe(admin, "topic:cars/*", allCars)
	for _, want := range []string{"first", "second", "van", "van", "van", "van"} {
		if got := s.Receive(cars).Text(); got != want {
			s.Errorf("the pattern gives %q, want %q", got, want)
		}
	}
	s.Expect(s.Subscribe(admin, "queue:wills", agent.SubscribeOptions{}), "gone")
}

// expectData starts the fixture, and checks that it has all that freezeData left.
func (s *fixture) expectData() (admin *agent.Agent) {
	s.Settings.Queues.Grace = time.Millisecond
	admin = s.start().connect("admin")

	// The Agent sends again what it may not have had an answer for.
	link := s.sheet("link.txt")
	kept := slices.IndexFunc(link, func(l line) bool { return l.label == fromAgent+"kept" })
	s.replayAgent(link[:kept+2])
	if once := s.Browse(admin, "queue:once", ""); len(once) != 1 {
		s.Errorf("a message that was sent again is there %d times", len(once))
	}

	got, want := s.Browse(admin, "queue:orders", ""), orders()
	for i, m := range got {
		if m.From != "admin" || m.To != "queue:orders" || m.ID == "" || m.Time.IsZero() || i == 0 && m.Expires.Sub(m.Time) != century {
			s.Errorf("order %d has the headers %+v", i, m)
		}
		m.From, m.To, m.ID, m.Time, m.Expires = "", "", "", time.Time{}, time.Time{}
	}
	if !reflect.DeepEqual(got, want) {
		s.Errorf("the orders are %+v, want %+v", got, want)
	}
	if later := s.Queue(admin, "queue:later"); later.GetMessages() != 1 || len(s.Browse(admin, "queue:later", "")) != 0 {
		s.Errorf("a delayed message is lost, or due: %v", later)
	}
	if dead := s.Browse(admin, "queue:dead-letters", ""); len(dead) != 1 || dead[0].Text() != "poison" || dead[0].Origin != "queue:poison" {
		s.Errorf("the dead letters are %+v", dead)
	}
	if held := s.Expect(s.Subscribe(admin, "queue:held", agent.SubscribeOptions{}), "held!"); held.Deliveries != 2 {
		s.Errorf("a message that a consumer held comes as delivery %d", held.Deliveries)
	}
	if revoked, err := admin.Revocations(s.Ctx); err != nil || len(revoked) != 1 || revoked[0].Name != "revoked" || revoked[0].Time <= issued {
		s.Errorf("the revocations are %v, %v", revoked, err)
	}
	if who, err := admin.Who(s.Ctx, "door"); err != nil || who.Online || who.Sequence != 2 || who.KeyId != s.key().ID() {
		s.Errorf("door is known as %v, %v", who, err)
	}

	if s.format() >= 2 {
		for durable, missed := range map[string]int{"depot": 0, "mirror": 1} {
			if m := s.Expect(s.Subscribe(admin, "topic:firmware", agent.SubscribeOptions{Durable: durable}), firmware); m.Missed != missed {
				s.Errorf("%s has missed %d messages, want %d", durable, m.Missed, missed)
			}
		}
	}

	if s.format() >= 3 {
		s.expectModel(admin)
	}
	if s.format() >= 4 {
		s.expectSessions()
	}
	if s.format() >= 5 {
		s.expectFleet(admin)
	}

	s.Send(admin, "topic:news", news("dull", false))
	s.Send(admin, "topic:news", news("now", true))
	durable := s.Queue(admin, "durable:door:archive")
	if !holds(durable.ProtoReflect(), (&wire.Queue{Messages: 2, Topic: "topic:news", Selector: "urgent"}).ProtoReflect()) {
		s.Errorf("the durable subscription is %v", durable)
	}
	door := s.connect("door")
	s.Expect(s.Subscribe(door, "door", agent.SubscribeOptions{}), "open")
	s.Expect(s.Subscribe(door, "topic:news", archive), "then")
	return admin
}

func TestAnEarlierDataFolderOpens(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		s := newFixture(t, r).withData()
		if fleeting := s.Browse(s.expectData(), "queue:fleeting", ""); len(fleeting) != 0 {
			t.Errorf("a transient message has outlived a restart: %+v", fleeting)
		}
	})
}

// Otherwise an earlier release would open it, and lose the messages that share a body.
func TestOpeningAnEarlierDataFolderRaisesItsFormat(t *testing.T) {
	t.Parallel()
	s := newFixture(t, releases(t)[0]).withData().start()
	if got := rig.Must(os.ReadFile(filepath.Join(s.Settings.Data, "store/FORMAT"))); string(got) != fmt.Sprintln(store.Format) {
		t.Errorf("its format is %q", got)
	}
}

func TestALaterDataFolderIsRefused(t *testing.T) {
	for file, later := range map[string]func(string) string{
		"store/FORMAT": func(string) string { return "99\n" },
		"cluster.key":  func(text string) string { return strings.ReplaceAll(text, "mooring-key1.", "mooring-key99.") },
	} {
		s := newFixture(t, releases(t)[0]).withData()
		path := filepath.Join(s.Settings.Data, file)
		rig.Check(t, os.WriteFile(path, []byte(later(string(rig.Must(os.ReadFile(path))))), 0o600))
		if _, err := server.New(s.Settings, server.All, nil); err == nil || !strings.Contains(err.Error(), "newer release") {
			t.Errorf("with a later %s: %v", file, err)
		}
	}
}

func (s *fixture) openStore() *store.Store {
	opened, err := store.OpenToMove(store.Options{Dir: filepath.Join(s.Settings.Data, "store")})
	rig.Check(s, err)
	s.Cleanup(func() { rig.Check(s, opened.Close()) })
	return opened
}

// A key's first byte is its kind, and each kind is a constant in the package that writes it.
func TestEveryKindOfRecordIsFrozen(t *testing.T) {
	t.Parallel()
	kinds := inSource(t, `\w(?:Prefix|Key) += "([a-zA-Z])"`, "internal")
	if len(kinds) < 10 {
		t.Fatalf("the source declares only the kinds %q; has the way to declare them changed?", kinds)
	}
	var frozen []string
	for _, r := range releases(t) {
		embedded := newFixture(t, r).withData().openStore()
		for _, kind := range kinds {
			rig.Check(t, embedded.Scan([]byte(kind), nil, func(_, _ []byte) bool {
				frozen = append(frozen, kind)
				return false
			}))
		}
		frozen = append(frozen, kindsInLogs(t, r)...)
	}
	for _, kind := range kinds {
		if !slices.Contains(frozen, kind) {
			t.Errorf("no fixture has a record of kind %q; %s", kind, addASet)
		}
	}
}
