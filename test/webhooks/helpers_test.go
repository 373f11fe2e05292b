package webhooks

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

func TestMain(m *testing.M) { rig.Main(m) }

const signingKey = "a key of thirty-two bytes, no le"

var secret = "whsec_" + base64.StdEncoding.EncodeToString([]byte(signingKey))

// A post is one request that a receiver has got.
type post struct {
	console.MessageView
	request *http.Request
}

func (p post) id() string { return p.request.Header.Get("webhook-id") }

// A receiver is a webhook's endpoint. It fails the test on a post that is not signed, and records all others.
type receiver struct {
	*httptest.Server
	t testing.TB

	mu    sync.Mutex
	posts []post
}

// newReceiver returns a receiver that answers with 200, unless answer is given and says otherwise.
func newReceiver(t testing.TB, answer func(http.ResponseWriter, post)) *receiver {
	r := unstartedReceiver(t, answer)
	r.Start()
	return r
}

func unstartedReceiver(t testing.TB, answer func(http.ResponseWriter, post)) *receiver {
	r := &receiver{t: t}
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil { // The gateway has been killed, or has given up.
			return
		}
		p := post{request: request}
		mac := hmac.New(sha256.New, []byte(signingKey))
		fmt.Fprintf(mac, "%s.%s.%s", p.id(), request.Header.Get("webhook-timestamp"), body)
		signed := request.Header.Get("webhook-signature") == "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil))
		if err := json.Unmarshal(body, &p.MessageView); err != nil || !signed || request.Method != http.MethodPost {
			t.Errorf("got %s with %v and %q, want a signed post of JSON", request.Method, request.Header, body)
			return
		}
		r.mu.Lock()
		r.posts = append(r.posts, p)
		r.mu.Unlock()
		if answer != nil {
			answer(w, p)
		}
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) all() []post {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.posts)
}

// await returns all posts, once there are at least so many.
func (r *receiver) await(count int) []post {
	r.t.Helper()
	rig.Eventually(r.t, fmt.Sprint(count, " posts have come"), func() bool { return len(r.all()) >= count })
	return r.all()
}

// bodies returns the messages' bodies that have come for one key, repeats included.
func (r *receiver) bodies(key string) (bodies []string) {
	for _, p := range r.all() {
		if p.Group == key {
			bodies = append(bodies, *p.Body)
		}
	}
	return bodies
}

// hang keeps a post unanswered until release is closed, or the gateway gives it up.
func hang(p post, release <-chan struct{}) {
	select {
	case <-release:
	case <-p.request.Context().Done():
	}
}

// declare returns a webhook that posts topic:NAME to an address. Its timeout outlasts any wait of a test.
func declare(webhook, address string) server.Queue {
	return server.Queue{
		Name: name.Subscription(name.Webhook, webhook), Topic: name.TopicPrefix + webhook,
		Webhook: address, WebhookSecret: secret, WebhookTimeout: rig.Timeout + time.Minute,
	}
}

// prepare returns a deployment with these webhooks and quick retries, which has not started.
func prepare(t *testing.T, webhooks ...server.Queue) *testbed.Deployment {
	d := testbed.New(t)
	d.AdminClaims = testbed.Admin("ops")
	d.Settings.Queues.Declare = webhooks
	d.Settings.Queues.Redelivery = []time.Duration{5 * time.Millisecond}
	d.Settings.Gateway.Drain = 100 * time.Millisecond
	return d
}

// A startFunc starts a deployment that prepare has returned.
type startFunc func(*testbed.Deployment) *testbed.Deployment

// aloneAndInACluster runs a test on one gateway, and on a cluster of two.
func aloneAndInACluster(t *testing.T, test func(*testing.T, startFunc)) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) { test(t, (*testbed.Deployment).Start) })
	t.Run("cluster", func(t *testing.T) {
		test(t, func(d *testbed.Deployment) *testbed.Deployment {
			d.Apply(testbed.Clustered(t, 2))
			d.Start()
			d.AdminClaims = nil // A second admin of that name would displace the first.
			d.AddGateway()
			return d
		})
	})
}

// sendNumbered sends count messages for each key, whose bodies count from 0, and returns those bodies.
func sendNumbered(d *testbed.Deployment, topic string, count int, keys ...string) (bodies []string) {
	d.Helper()
	var receipts []*agent.Receipt
	for i := range count {
		bodies = append(bodies, fmt.Sprint(i))
		for _, key := range keys {
			receipts = append(receipts, rig.Must(d.Admin.Send(d.Ctx, topic, &agent.Message{Group: key, Body: []byte(bodies[i])})))
		}
	}
	for _, receipt := range receipts {
		d.Check(receipt.Wait(d.Ctx))
	}
	return bodies
}

func awaitEmpty(d *testbed.Deployment, webhook server.Queue) {
	d.Helper()
	rig.Eventually(d, webhook.Name+" is empty", func() bool { return len(d.Browse(d.Admin, webhook.Name, "")) == 0 })
}

func awaitDeadLetters(d *testbed.Deployment, count int) (letters []*agent.Message) {
	d.Helper()
	rig.Eventually(d, fmt.Sprint("there are ", count, " dead letters"), func() bool {
		letters = d.Browse(d.Admin, name.DeadLetters, "")
		return len(letters) == count
	})
	return letters
}
