package webhook

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// exampleSecret is that of the example which the libraries of Standard Webhooks test against.
const exampleSecret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

func valid() queue.Declared {
	return queue.Declared{Name: "durable:mooring/webhook:a", Topic: "topic:a", Webhook: "https://u:hush@example.com/hush", WebhookSecret: exampleSecret}
}

func TestBadSettingsNameTheirKeyAndShowNoSecret(t *testing.T) {
	fromFile := func(path string) func(*queue.Declared) {
		return func(d *queue.Declared) { d.WebhookSecret, d.WebhookSecretFile = "", path }
	}
	for _, c := range []struct {
		want   string
		change func(*queue.Declared)
	}{
		{"name: ", func(d *queue.Declared) { d.Name = "durable:crm:a" }},
		{"name: ", func(d *queue.Declared) { d.Name = "queue:a" }},
		{"name: ", func(d *queue.Declared) { d.Name = "durable:mooring/webhook:*" }},
		{"name: ", func(d *queue.Declared) { d.Name = "durable:mooring/webhook:a:b" }},
		{"name: ", func(d *queue.Declared) { d.Name = "durable:mooring/webhook:" }},
		{"topic: is empty", func(d *queue.Declared) { d.Topic = "" }},
		{"webhook: is empty", func(d *queue.Declared) { d.Webhook, d.WebhookSecret = "", "" }},
		{"webhook: is empty", func(d *queue.Declared) { d.Webhook, d.Name = "", "durable:crm:a" }},
		{"webhook: is not a URL", func(d *queue.Declared) { d.Webhook = "https://u:hush/@example.com" }},
		{"webhook: is not an HTTP address", func(d *queue.Declared) { d.Webhook = "example.com/hush" }},
		{"webhook: is not an HTTP address", func(d *queue.Declared) { d.Webhook = "file:///hush" }},
		{"webhook: is not an HTTP address", func(d *queue.Declared) { d.Webhook = "http://:80/hush" }},
		{"webhook: holds a #", func(d *queue.Declared) { d.Webhook = "https://example.com/?key=a#hush" }},
		{"webhook: its port", func(d *queue.Declared) { d.Webhook = "https://example.com:65536/hush" }},
		{"webhook-secret: is empty", func(d *queue.Declared) { d.WebhookSecret = "" }},
		{"webhook-secret: the secret is not", func(d *queue.Declared) { d.WebhookSecret = "whsec_hush" }},
		{"webhook-secret: the secret is not", func(d *queue.Declared) { d.WebhookSecret = strings.Repeat("hush", 10) }},
		{"webhook-secret: both", func(d *queue.Declared) { d.WebhookSecretFile = "a" }},
		{"webhook-secret-file: is a secret", fromFile("whsec_hush")},
		{"webhook-secret-file: open", fromFile(filepath.Join(t.TempDir(), "missing"))},
		{"webhook-timeout: ", func(d *queue.Declared) { d.WebhookTimeout = -time.Second }},
		{"webhook-timeout: ", func(d *queue.Declared) { d.WebhookTimeout = time.Hour }},
		{"webhook-concurrency: ", func(d *queue.Declared) { d.WebhookConcurrency = -1 }},
		{"webhook-concurrency: ", func(d *queue.Declared) { d.WebhookConcurrency = 257 }},
	} {
		d := valid()
		c.change(&d)
		got := fmt.Sprint(Validate([]queue.Declared{{Name: "queue:other"}, d}))
		if !strings.HasPrefix(got, "queues.declare[1]."+c.want) || !strings.Contains(got, "; ") || strings.Contains(got, "hush") {
			t.Errorf("%+v: got %q, want %q with a remedy and no secret", d, got, c.want)
		}
	}
}

func TestAWebhookThatAnEarlierEntryCoversIsRefused(t *testing.T) {
	all := queue.Declared{Name: "durable:*", Tries: 3}
	rig.Check(t, Validate([]queue.Declared{valid(), all}))
	for _, earlier := range []queue.Declared{all, valid()} {
		if got := fmt.Sprint(Validate([]queue.Declared{earlier, valid()})); !strings.Contains(got, "only the first counts") {
			t.Errorf("after %s: got %q", earlier.Name, got)
		}
	}
}

func TestTheNumberOfWebhooksIsLimited(t *testing.T) {
	var all []queue.Declared
	for i := range maxWebhooks + 1 {
		d := valid()
		d.Name += fmt.Sprint(i)
		all = append(all, d)
	}
	rig.Check(t, Validate(all[1:]))
	if got := fmt.Sprint(Validate(all)); !strings.Contains(got, "limit 100") {
		t.Errorf("got %q", got)
	}
}

func TestASecretFromAFileSignsLikeTheStandardsExample(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	rig.Check(t, os.WriteFile(path, []byte("\ufeff"+exampleSecret+"\r\n"), 0o600))
	key, err := loadKey(queue.Declared{WebhookSecretFile: path})
	rig.Check(t, err)
	got := sign(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`))
	if want := "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
