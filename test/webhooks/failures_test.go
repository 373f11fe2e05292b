package webhooks

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/server"
)

func TestADeadLetterNamesTheFailureAndNoCredential(t *testing.T) {
	t.Parallel()
	elsewhere := newReceiver(t, nil)
	untrusted := unstartedReceiver(t, nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	r := newReceiver(t, func(w http.ResponseWriter, p post) {
		switch p.To {
		case "topic:missing":
			http.Error(w, "there is no "+p.request.RequestURI, http.StatusNotFound)
		case "topic:moved":
			http.Redirect(w, p.request, elsewhere.URL+p.request.RequestURI, http.StatusTemporaryRedirect)
		case "topic:silent":
			hang(p, nil)
		case "topic:cut":
			panic(http.ErrAbortHandler)
		case "topic:verbose":
			w.Header().Set("Padding", strings.Repeat("x", 100<<10))
		}
	})
	cases := []struct{ webhook, address, result, reason string }{
		{"missing", r.URL, "status", "HTTP 404 Not Found"},
		{"moved", r.URL, "status", "HTTP 307 Temporary Redirect, and redirects are not followed"},
		{"silent", r.URL, "timeout", "did not answer within the webhook-timeout of 50ms"},
		{"cut", r.URL, "error", "the post failed: EOF"},
		{"verbose", r.URL, "error", "headers exceeded 65536 bytes"},
		{"untrusted", untrusted.URL, "error", "certificate"},
	}
	var webhooks []server.Queue
	for _, c := range cases {
		webhook := declare(c.webhook, strings.Replace(c.address, "//", "//hush:hush@", 1)+"/hush?key=hush")
		webhook.Tries = 2
		if c.result == "timeout" {
			webhook.WebhookTimeout = 50 * time.Millisecond
		}
		webhooks = append(webhooks, webhook)
	}
	d := prepare(t, webhooks...).Start()
	for _, webhook := range webhooks {
		d.SendText(d.Admin, webhook.Topic, "hello")
	}

	reasons := make(map[string]string)
	for _, letter := range awaitDeadLetters(d, len(cases)) {
		reasons[letter.To] = letter.DeadLetter.Reason
	}
	for _, c := range cases {
		if got := reasons["topic:"+c.webhook]; !strings.Contains(got, c.reason) {
			t.Errorf("%s: got the reason %q, want %q", c.webhook, got, c.reason)
		}
		if got := d.Metric(fmt.Sprintf("mooring_webhook_posts_total{result=%q,webhook=%q}", c.result, c.webhook)); got != 2 {
			t.Errorf("%s: %v posts have the result %s, want 2", c.webhook, got, c.result)
		}
		if !strings.Contains(d.Logs.String(), "webhook="+c.webhook) {
			t.Errorf("%s: no warning names it", c.webhook)
		}
	}
	if got := len(elsewhere.all()) + len(untrusted.all()); got != 0 {
		t.Errorf("%d posts have followed a redirect, or ignored a certificate", got)
	}
	_, metrics := rig.Get(t, "http://"+d.Addr["http"]+"/metrics")
	shown := fmt.Sprint(reasons, d.Logs.String(), metrics)
	if strings.Contains(shown, "hush") || strings.Contains(shown, secret) {
		t.Errorf("a credential is shown in %s", shown)
	}
}

func TestAWebhookCountsAsFailingUntilAPostSucceeds(t *testing.T) {
	t.Parallel()
	var repaired atomic.Bool
	r := newReceiver(t, func(w http.ResponseWriter, _ post) {
		if !repaired.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	webhook := declare("events", r.URL)
	webhook.Tries = 1_000_000
	d := prepare(t, webhook).Start()
	d.SendText(d.Admin, webhook.Topic, "hello")
	d.AwaitMetric("mooring_webhook_failing", 1)
	repaired.Store(true)
	d.AwaitMetric("mooring_webhook_failing", 0)
}

func TestAnEndlessResponseIsCutOffAndItsStatusCounts(t *testing.T) {
	t.Parallel()
	r := newReceiver(t, func(w http.ResponseWriter, p post) {
		_, _ = w.Write(make([]byte, 1<<20))
		hang(p, nil)
	})
	webhook := declare("events", r.URL)
	d := prepare(t, webhook).Start()
	d.SendText(d.Admin, webhook.Topic, "hello")
	d.AwaitMetric(`mooring_webhook_posts_total{result="ok",webhook="events"}`, 1)
}

func TestAShutdownWaitsForThePostUnderWay(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	r := newReceiver(t, func(_ http.ResponseWriter, p post) { hang(p, release) })
	webhook := declare("events", r.URL)
	d := prepare(t, webhook)
	d.Settings.Gateway.Drain = rig.Timeout
	d.Start()
	d.SendText(d.Admin, webhook.Topic, "hello")
	r.await(1)

	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		d.Stop()
	}()
	rig.Eventually(t, "the server is stopping", func() bool { return d.Server.Ready() != nil })
	close(release)
	rig.Next(t, stopped)

	d.Start()
	awaitEmpty(d, webhook)
	if got := len(r.all()); got != 1 {
		t.Errorf("the message was posted %d times", got)
	}
}
