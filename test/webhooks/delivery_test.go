package webhooks

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/tracker/gt06"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

var keys = strings.Fields("a b c d e f g h")

func TestAPostHasTheMessageInItsBodyAndNoneOfItInItsHeaders(t *testing.T) {
	t.Parallel()
	r := newReceiver(t, nil)
	webhook := declare("doors", strings.Replace(r.URL, "//", "//user:p%40ss@", 1)+"/in?team=7")
	webhook.Topic, webhook.Selector = "topic:doors/*", "urgent"
	d := prepare(t, webhook).Start()

	const hostile = "x\r\nInjected: \"é\""
	d.SendText(d.Admin, "topic:doors/7", "not selected")
	id := d.Send(d.Admin, "topic:doors/7", &agent.Message{
		Type: hostile, Group: hostile, Body: []byte{0xff, 0}, Properties: map[string]any{"urgent": true, hostile: hostile},
	})
	p := r.await(1)[0]
	if p.ID != id || p.From != "ops" || p.To != "topic:doors/7" || p.Type != hostile || p.Group != hostile ||
		p.Properties[hostile] != hostile || string(p.BodyBase64) != "\xff\x00" {
		t.Errorf("got %+v", p.MessageView)
	}
	headers := strings.Join(slices.Sorted(maps.Keys(p.request.Header)), " ")
	if headers != "Authorization Content-Length Content-Type User-Agent Webhook-Id Webhook-Signature Webhook-Timestamp" {
		t.Errorf("got the headers %s", headers)
	}
	user, password, _ := p.request.BasicAuth()
	if user != "user" || password != "p@ss" || p.request.RequestURI != "/in?team=7" || !regexp.MustCompile(`^msg_[0-9a-f]{32}$`).MatchString(p.id()) {
		t.Errorf("got %s:%s at %s with the id %s", user, password, p.request.RequestURI, p.id())
	}
	awaitEmpty(d, webhook)
	d.AwaitMetric(`mooring_webhook_posts_total{result="ok",webhook="doors"}`, 1)
}

func TestEachKeyKeepsItsOrderThroughRetries(t *testing.T) {
	aloneAndInACluster(t, func(t *testing.T, start startFunc) {
		r := newReceiver(t, func(w http.ResponseWriter, p post) {
			if strings.HasSuffix(*p.Body, "3") && p.Deliveries < 3 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		webhook := declare("events", r.URL)
		d := start(prepare(t, webhook))
		var want []string
		for _, body := range sendNumbered(d, webhook.Topic, 20, keys...) {
			want = append(want, body)
			if strings.HasSuffix(body, "3") {
				want = append(want, body, body)
			}
		}
		awaitEmpty(d, webhook)
		for _, key := range keys {
			if got := r.bodies(key); !slices.Equal(got, want) {
				t.Errorf("key %s: got %v, want %v", key, got, want)
			}
		}
		messageOf := make(map[string]string)
		for _, p := range r.all() {
			messageOf[p.id()] = p.ID
		}
		if len(messageOf) != 20*len(keys) {
			t.Errorf("got %d webhook-ids, want one for each of %d messages", len(messageOf), 20*len(keys))
		}
	})
}

func TestADeadLetterFreesItsKeyAndIsPostedAgainByAReplay(t *testing.T) {
	aloneAndInACluster(t, func(t *testing.T, start startFunc) {
		var repaired atomic.Bool
		r := newReceiver(t, func(w http.ResponseWriter, p post) {
			if *p.Body == "0" && !repaired.Load() {
				w.WriteHeader(http.StatusBadRequest)
			}
		})
		webhook := declare("events", r.URL)
		webhook.Tries = 2
		d := start(prepare(t, webhook))
		sendNumbered(d, webhook.Topic, 2, "a")
		r.await(3)
		letter := awaitDeadLetters(d, 1)[0]
		if letter.Origin != webhook.Name || letter.DeadLetter.Reason != "the endpoint answered HTTP 400 Bad Request" {
			t.Errorf("got a dead letter of %s with %+v", letter.Origin, letter.DeadLetter)
		}

		repaired.Store(true)
		_, err := d.Admin.Replay(d.Ctx, webhook.Name, "")
		d.Check(err)
		posts := r.await(4)
		if got := r.bodies("a"); !slices.Equal(got, []string{"0", "0", "1", "0"}) || posts[3].id() != posts[0].id() {
			t.Errorf("got %v, with the ids %s and %s for the same message", got, posts[0].id(), posts[3].id())
		}
	})
}

func TestAKeyThatHangsWithALongBacklogHoldsUpNoOtherKey(t *testing.T) {
	aloneAndInACluster(t, func(t *testing.T, start startFunc) {
		r := newReceiver(t, func(_ http.ResponseWriter, p post) {
			if p.Group == "stuck" {
				hang(p, nil)
			}
		})
		webhook := declare("events", r.URL)
		d := start(prepare(t, webhook))
		sendNumbered(d, webhook.Topic, wire.MaxPrefetch+10, "stuck")
		r.await(1)
		sendNumbered(d, webhook.Topic, 3, keys...)
		r.await(1 + 3*len(keys))
		if got := r.bodies("stuck"); !slices.Equal(got, []string{"0"}) {
			t.Errorf("the key that hangs has had %v", got)
		}
	})
}

func TestASlowEndpointGetsItsConcurrencyAndHoldsUpNoOtherWebhook(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	var slowPosts atomic.Int64
	r := newReceiver(t, func(_ http.ResponseWriter, p post) {
		if p.To == "topic:slow" {
			slowPosts.Add(1)
			hang(p, release)
		}
	})
	slow, quick := declare("slow", r.URL), declare("quick", r.URL)
	slow.WebhookConcurrency = 3
	d := prepare(t, slow, quick).Start()
	sendNumbered(d, slow.Topic, 20, "")
	r.await(3)
	sendNumbered(d, quick.Topic, 20, "")
	awaitEmpty(d, quick)
	if got := slowPosts.Load(); got != 3 {
		t.Errorf("%d posts are under way, want 3", got)
	}
	close(release)
	awaitEmpty(d, slow)
}

func TestPresenceAndPositionsKeepEachTerminalsOrder(t *testing.T) {
	aloneAndInACluster(t, func(t *testing.T, start startFunc) {
		// Nothing succeeds until all is stored, so a message that could overtake would.
		var stored atomic.Bool
		r := newReceiver(t, func(w http.ResponseWriter, p post) {
			if !stored.Load() || p.Deliveries == 1 {
				w.WriteHeader(http.StatusBadGateway)
			}
		})
		presence, positions := declare("presence", r.URL), declare("positions", r.URL)
		presence.Tries, positions.Tries = 1_000_000, 1_000_000
		d := prepare(t, presence, positions)
		d.Settings.Devices = []server.Listener{{Protocol: "gt06", Listen: "127.0.0.1:0", Allow: []string{"*"}}}
		start(d)

		d.Connect("door-7", nil).Close()
		d.Connect("door-7", nil)
		const imei = "860000000000001"
		tracker := rig.Must(gt06.NewTerminal(imei))
		frames := tracker.Hello()
		for i := range 3 {
			frames = append(frames, tracker.Report(device.Position{Time: time.Unix(1735787045+int64(i), 0), Lat: 1, Lon: 1, Valid: true})...)
		}
		_, err := d.Dial("gt06").Write(frames)
		d.Check(err)
		var want []string
		rig.Eventually(t, "all is stored", func() bool {
			want = slices.Concat(d.Bodies(d.Admin, presence.Name, "terminal = 'door-7'"), d.Bodies(d.Admin, positions.Name, ""))
			return len(want) == 6
		})
		stored.Store(true)
		awaitEmpty(d, presence)
		awaitEmpty(d, positions)

		var got []string
		for _, p := range r.all() {
			if p.To == name.Positions && p.Group == "gt06/"+imei {
				got = append(got, *p.Body)
			}
			if strings.HasPrefix(fmt.Sprint(p.Properties["terminal"]), name.ServerPrefix) {
				t.Errorf("a server is in the fleet's presence: %s", *p.Body)
			}
		}
		got = slices.Compact(append(r.bodies("door-7"), got...))
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestANotificationIsPostedOnceWithAnIDOfItsOwn(t *testing.T) {
	t.Parallel()
	r := newReceiver(t, func(w http.ResponseWriter, p post) {
		if p.ID == "" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	webhook := declare("events", r.URL)
	d := prepare(t, webhook).Start()
	d.SendText(d.Admin, webhook.Topic, "shows that the webhook has subscribed")
	awaitEmpty(d, webhook)
	for range 2 {
		d.Check(d.Admin.Notify(d.Ctx, webhook.Topic, agent.Text("hello")))
	}
	d.AwaitMetric(`mooring_webhook_posts_total{result="status",webhook="events"}`, 2)
	d.Stop()
	if posts := r.all(); len(posts) != 3 || posts[1].id() == posts[2].id() {
		t.Errorf("got %+v", posts)
	}
}

func TestNoOrdinaryTokenCanTakeAWebhooksMessages(t *testing.T) {
	t.Parallel()
	webhook := declare("events", newReceiver(t, nil).URL)
	d := prepare(t, webhook).Start()
	_, err := d.Connect("door-7", nil).Subscribe(d.Ctx, webhook.Name, agent.SubscribeOptions{})
	d.ExpectError(err, agent.ErrForbidden)
	_, err = d.Key.Issue(&wire.Claims{Name: name.Webhook}, time.Now())
	d.ExpectErrorText(err, "reserved")
}
