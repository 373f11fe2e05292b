package activemq

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// The tests share one broker, because it takes seconds to start. Each has a Mooring and queues of its own.
func TestImport(t *testing.T) {
	s := startSource(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *source)
	}{
		{"AllQueuesAreFound", testAllQueuesAreFound}, // It comes first, since it takes whatever the source holds.
		{"BodiesKeepTheirKinds", testBodiesKeepTheirKinds},
		{"HeadersAreKept", testHeadersAreKept},
		{"AQueueStopsAtWhatCannotBeMoved", testAQueueStopsAtWhatCannotBeMoved},
		{"AFullQueueGoesOnLater", testAFullQueueGoesOnLater},
		{"AnotherConsumerIsReported", testAnotherConsumerIsReported},
		{"GrantsAreNeeded", testGrantsAreNeeded},
		{"CutsLoseAndDoubleNothing", testCutsLoseAndDoubleNothing},
		{"CutsKeepTheOrder", testCutsKeepTheOrder},
		{"CutsInACluster", testCutsInACluster},
		{"TLSAndPassword", testTLSAndPassword},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, s) })
	}
}

func testAllQueuesAreFound(t *testing.T, source *source) {
	s := newScene(t, source)
	s.importing(1).says("lists no queues", "name them after the URL")

	orders := s.order("texts", "all.orders", 600)
	s.order("touch", "all.empty")
	s.order("touch", "wild.first")
	wild := s.order("texts", "wild.>", 1) // ActiveMQ gives this to a consumer of any queue that matches.
	dead := s.order("texts", "all.poisoned", 1)
	s.order("poison", "all.poisoned")
	rig.Eventually(t, "ActiveMQ has a dead letter", func() bool { return len(s.order("browse", "ActiveMQ.DLQ")) == 1 })
	const escapes, mailbox = "all.\x1b[2Jclear", "mooring://importer"
	s.order("texts", escapes, 1)
	s.order("texts", mailbox, 1)

	r := s.importing(1).says(
		"all.orders: moved 600 messages\n", "all.empty: moved 0 messages\n", `left out "wild.>"`, "moved 602 messages from 7 queues",
		`all.\x1b[2Jclear: no queue in Mooring can have this name`, mailbox+": this name has a special meaning",
		"scheduled messages and durable subscriptions are not moved")
	if r.stdout.Count("\x1b")+r.stderr.Count("\x1b") > 0 {
		t.Error("a control character from a queue's name was printed")
	}
	s.expectMoved("all.orders", orders)
	s.expectMoved("ActiveMQ.DLQ", dead)
	s.expectMoved("wild.first", wild)
	s.expectNoMarker()
	if origin := s.stored("ActiveMQ.DLQ")[0].Properties["mooringOriginalDestination"]; origin != "queue://all.poisoned" {
		t.Errorf("the dead letter came from %v", origin)
	}
	for _, queue := range []string{escapes, mailbox} {
		if left := s.order("browse", queue); len(left) != 1 {
			t.Errorf("%q has %d messages at the source, want 1", queue, len(left))
		}
	}
	s.importing(0, "all.orders", "--json").says(`{"already_stored":0,"drained":true,"moved":0,"queue":"all.orders","to":"queue:all.orders"}`)
	s.importing(3, "all.odrers").says(`no queue "all.odrers"`)
}

func testBodiesKeepTheirKinds(t *testing.T, source *source) {
	s := newScene(t, source)
	ids := s.order("kinds", "kinds")
	s.importing(0, "kinds")
	s.expectMoved("kinds", ids)

	type body struct {
		kind   agent.BodyKind
		absent bool
		value  any
	}
	want := []body{
		{agent.BytesBody, true, ""},
		{agent.TextBody, true, ""},
		{agent.TextBody, false, "a\x00é😀"},
		{agent.BytesBody, false, "\x00\x00\x00\x00"},
		{agent.MapBody, false, map[string]any{"char": agent.Char('é'), "bytes": []byte{1, 2}, "nested": map[string]any{"list": []any{int16(1), "two"}}}},
		{agent.StreamBody, false, []any{int32(7), float32(1.5), "😀"}},
		{agent.JavaObjectBody, false, "\xac\xed\x00\x05t\x00\x02hi\x79"}, // The client ends the stream with a reset.
	}
	for i, m := range s.stored("kinds") { // The second half was compressed.
		got := body{m.Kind, m.NoBody, m.Text()}
		switch m.Kind {
		case agent.MapBody:
			got.value = rig.Must(m.ExactMap())
		case agent.StreamBody:
			got.value = rig.Must(m.ExactStream())
		}
		if !reflect.DeepEqual(got, want[i%len(want)]) {
			t.Errorf("message %d is %#v, want %#v", i, got, want[i%len(want)])
		}
	}
}

func testHeadersAreKept(t *testing.T, source *source) {
	s := newScene(t, source)
	answer := s.order("headers", "headers")
	sent := time.UnixMilli(rig.Must(strconv.ParseInt(answer[0], 10, 64)))
	expires := time.UnixMilli(rig.Must(strconv.ParseInt(answer[1], 10, 64)))
	s.importing(0, "headers").says("lost if the gateway restarts: 1 message", "no reply will reach: 1 message")
	s.expectMoved("headers", answer[2:])

	stored := s.stored("headers")
	m := stored[0]
	got := []any{m.Type, m.CorrelationID, m.ReplyTo, m.Group, *m.Priority, m.Transient, m.SenderTime, m.ExactProperties()}
	want := []any{"order", "c-1", "topic:replies", "cab-7", 9, false, sent, map[string]any{
		"JMSXGroupSeq": int32(3), "boolean": true, "byte": int8(-1), "short": int16(-2), "int": int32(-3), "long": int64(-1 << 63),
		"float": float32(0.1), "double": 0.1, "string": "\x00😀",
	}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the headers are\n%#v, want\n%#v", got, want)
	}
	// The time at the source has been taken off its life, and yet it does not expire early. The clocks count whole milliseconds.
	if m.TTL >= time.Hour || m.Expires.Before(expires.Add(-2*time.Millisecond)) {
		t.Errorf("it expires at %v, after %v; want %v", m.Expires, m.TTL, expires)
	}
	request := stored[1]
	if !request.Transient || *request.Priority != 0 || request.TTL != 0 || !strings.HasPrefix(request.ReplyTo, "queue:mooring/import/~") {
		t.Errorf("the request is %+v", request)
	}
}

func testAQueueStopsAtWhatCannotBeMoved(t *testing.T, source *source) {
	const maxBody = 64 << 10
	s := newScene(t, source, func(settings *server.Settings) { settings.Gateway.MaxBody = maxBody })
	ids := make(map[string][]string)
	for queue, obstacle := range map[string][]any{
		"stop.large": {"bytes", "stop.large", maxBody + 1},
		"stop.huge":  {"bytes", "stop.huge", 40 * maxBody}, // The importer does not even read such a frame.
		"stop.blob":  {"blob", "stop.blob"},
		"stop.fits":  {"bytes", "stop.fits", maxBody},
	} {
		ids[queue] = slices.Concat(s.order("texts", queue, 3), s.order(obstacle...), s.order("texts", queue, 2))
	}
	for range 2 {
		r := s.importing(1, "stop.large", "stop.huge", "stop.blob", "stop.fits").says("65537 bytes, limit 65536", "a frame of", "blob message")
		for _, queue := range []string{"stop.large", "stop.huge", "stop.blob"} {
			r.says(queue + ": message " + ids[queue][3] + " and those behind it stay in ActiveMQ")
			s.expectSplit(queue, ids[queue], 3)
		}
		s.expectMoved("stop.fits", ids["stop.fits"])
		s.expectNoMarker()
	}
}

func testAFullQueueGoesOnLater(t *testing.T, source *source) {
	s := newScene(t, source, func(settings *server.Settings) { settings.Queues.MaxMessages = 37 })
	ids := s.order("texts", "full", 50)
	s.importing(1, "full").says("full: moved 37 messages, and stopped", ids[37], "queue full")
	s.expectSplit("full", ids, 37)

	rig.Must(s.Admin.Purge(s.Ctx, "queue:full"))
	s.importing(0, "full")
	s.expectMoved("full", ids[37:])
}

func testAnotherConsumerIsReported(t *testing.T, source *source) {
	s := newScene(t, source)
	ids := slices.Concat(s.order("bytes", "held", 1), s.order("bytes", "held", 2))
	s.order("hold", "held")
	s.importing(1, "held").says("held: moved 1 message, and stopped", "another consumer holds")

	s.order("release", "held")
	s.importing(0, "held")
	s.expectMoved("held", []string{ids[1], ids[0]})
}

func testGrantsAreNeeded(t *testing.T, source *source) {
	s := newScene(t, source)
	ids := s.order("texts", "granted", 3)
	queue, markers := []string{"queue:granted"}, []string{"topic:mooring/import/*"}
	both := slices.Concat(queue, markers)
	for _, attempt := range []struct {
		send, receive []string
		status        int
		text          string
	}{
		{both, queue, 5, "may send to and receive that"},
		{queue, both, 5, "may send to and receive that"},
		{markers, markers, 1, `may not send to "queue:granted"`},
	} {
		s.token = s.Token(&wire.Claims{Name: "importer", Send: attempt.send, Receive: attempt.receive})
		s.importing(attempt.status, "granted").says(attempt.text)
		s.expectSplit("granted", ids, 0)
	}
	s.token = s.Token(&wire.Claims{Name: "importer", Send: both, Receive: markers})
	s.importing(0, "granted")
	s.expectMoved("granted", ids)
}
