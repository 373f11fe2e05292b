package console

import (
	"bufio"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// An eventReader reads server-sent events.
type eventReader struct {
	t    testing.TB
	body *bufio.Reader
}

func (o *operator) stream(route, body string) eventReader {
	o.Helper()
	response := o.open(route, body)
	o.Cleanup(func() { response.Body.Close() })
	if response.Header.Get("Content-Type") != "text/event-stream" {
		o.Fatalf("%s: %s", route, readAll(o, response))
	}
	return eventReader{o, bufio.NewReader(response.Body)}
}

func readAll(t testing.TB, response *http.Response) string {
	t.Helper()
	body, err := io.ReadAll(response.Body)
	rig.Check(t, err)
	return string(body)
}

func (r eventReader) next() (event, data string) {
	r.t.Helper()
	for {
		line, err := r.body.ReadString('\n')
		rig.Check(r.t, err)
		switch field, value, _ := strings.Cut(strings.TrimSpace(line), ": "); {
		case field == "event":
			event = value
		case field == "data":
			data = value
		case field == "" && event != "":
			return event, data
		}
	}
}

// expect checks the next event's name, and a part of its data.
func (r eventReader) expect(wantEvent, part string) {
	r.t.Helper()
	if event, data := r.next(); event != wantEvent || !strings.Contains(data, part) {
		r.t.Fatalf("the event is %s %.300s, want %s with %s", event, data, wantEvent, part)
	}
}

func (r eventReader) expectEnd() {
	r.t.Helper()
	if rest, err := io.ReadAll(r.body); len(rest) > 0 || err != nil {
		r.t.Errorf("the stream goes on with %.300q, %v", rest, err)
	}
}

func TestAStreamLastsAsLongAsItsToken(t *testing.T) {
	o := up(t)
	o.call(400, "GET events?topics=billing", "")
	revoked := o.as(viewerOf("support")).stream("GET events", "")
	revoked.expect("ready", "presence")
	door := o.ConnectAs(&wire.Claims{Name: "door"}, nil)
	revoked.expect("presence", `"online":true`)
	door.Close()
	revoked.expect("presence", `"online":false`)

	brief := viewerOf("brief")
	brief.Expires = time.Now().Add(3 * time.Second).UnixMilli()
	expiring := o.as(brief).stream("GET events", "")
	expiring.expect("ready", "")
	o.call(200, "POST revoke", `{"name": "support"}`)
	revoked.expect("error", "revoked")
	revoked.expectEnd()
	expiring.expect("error", "expired")
	expiring.expectEnd()
}

func TestAStreamThatMayHaveAGapEnds(t *testing.T) {
	o := up(t)
	events := o.stream("GET events", "")
	events.expect("ready", "")
	o.Check(o.mooring("revoke", name.Console).Run()) // the gateway closes the console's connections
	events.expect("error", "events may be missing")
	o.call(200, "GET fleet", "")
}

func TestASlowReaderIsToldAndSkipsNothing(t *testing.T) {
	o := up(t)
	slow := o.as(viewerOf("slow")).stream("GET events?topics=positions", "")
	quick := o.as(viewerOf("quick")).stream("GET events?topics=positions", "")
	slow.expect("ready", "")
	quick.expect("ready", "")
	publisher := o.publisher()
	van := func(i int) string { return "van-" + strconv.Itoa(i) }
	for i := range 100 { // more than the backlog and the sockets' buffers hold
		o.Check(publisher.Notify(o.Context(), name.Positions, positionOf(van(i), strings.Repeat("x", 256<<10))))
		quick.expect("positions", van(i))
	}
	event, data := slow.next()
	for i := 0; event == "positions" && o.field(data, "terminal") == van(i); i++ {
		event, data = slow.next()
	}
	if event != "error" || o.field(data, "code") != "behind" {
		t.Errorf("the positions are followed by %s %.100s", event, data)
	}
	slow.expectEnd()
}
