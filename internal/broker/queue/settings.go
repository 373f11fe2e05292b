package queue

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/common/name"
)

// Settings are the section "queues" of the gateway's settings.
type Settings struct {
	MaxMessages      int64           `mapstructure:"max-messages" help:"Messages that one queue or mailbox may hold."`
	MaxBytes         int64           `mapstructure:"max-bytes" help:"Bytes that one queue or mailbox may hold."`
	TotalMessages    int64           `mapstructure:"total-messages" help:"Messages that all queues together may hold; each takes up to 100 bytes of memory, or 180 with a delay or a time to live."`
	TotalBytes       int64           `mapstructure:"total-bytes" help:"Bytes that all queues together may hold."`
	MaxQueues        int             `mapstructure:"max-queues" help:"Queues and durable subscriptions that may exist; mailboxes and sessions do not count."`
	MaxRetained      int64           `mapstructure:"max-retained" help:"Topics that may have a retained value; each takes about 120 bytes of memory beside its name."`
	MaxRetainedBytes int64           `mapstructure:"max-retained-bytes" help:"Bytes that all retained values together may take."`
	Sessions         SessionLimits   `mapstructure:"sessions" help:"The stored sessions of MQTT clients; docs/mqtt.md describes them."`
	Quota            Quota           `mapstructure:"quota" help:"What each token name may use. What it already has beyond that keeps working."`
	DiskReserve      int64           `mapstructure:"disk-reserve" help:"Free disk space, in bytes, below which sends are refused, so that acknowledgements still fit."`
	Redelivery       []time.Duration `mapstructure:"redelivery" help:"Waits before a rejected message comes again; the last repeats."`
	Tries            int             `mapstructure:"tries" help:"Deliveries after which a failing message becomes a dead letter."`
	Grace            time.Duration   `mapstructure:"grace" help:"How long a consumer that has lost its connection keeps its unacknowledged messages."`
	ResendWindow     time.Duration   `mapstructure:"resend-window" help:"How long a resent message is recognised as such."`
	BulkYields       bool            `mapstructure:"bulk-yields" help:"Slow bulk work down while any client sends only now and then, so that its messages are not delayed. Turn it off for the highest throughput."`
	Declare          []Declared      `mapstructure:"declare" help:"Queues made at start-up, or given their own limits. The first that matches a queue counts."`
}

// SessionLimits apply to each session's queue, and to the queue of each subscription that sessions share.
type SessionLimits struct {
	Max         int64 `mapstructure:"max" help:"Sessions that may be stored."`
	MaxMessages int64 `mapstructure:"max-messages" help:"Messages that one session may hold."`
	MaxBytes    int64 `mapstructure:"max-bytes" help:"Bytes that one session may hold."`
	DropOldest  bool  `mapstructure:"drop-oldest" help:"When a session is full, drop its oldest message rather than end the session."`
}

// A Quota keeps one token name, with all its instances, from using up the resources that all clients share.
type Quota struct {
	Queues               int64 `mapstructure:"queues" help:"Queues that its sends and subscriptions may make, temporary ones included."`
	Subscriptions        int64 `mapstructure:"subscriptions" help:"Durable subscriptions that it may have. One with several topics or wildcards counts once for each. Its MQTT clients may have as many shared subscriptions."`
	Unacknowledged       int64 `mapstructure:"unacknowledged" help:"Messages that its consumers may hold; it gets more as it settles them. Its MQTT clients may have as many messages with QoS 2 unreleased."`
	Retained             int64 `mapstructure:"retained" help:"Retained values that it may have been the last to send."`
	RetainedBytes        int64 `mapstructure:"retained-bytes" help:"Bytes that those may take."`
	Sessions             int64 `mapstructure:"sessions" help:"Sessions that may be stored for its MQTT clients."`
	SessionSubscriptions int64 `mapstructure:"session-subscriptions" help:"Subscriptions that those sessions may have together."`
}

// A Declared queue has its own limits and policy. A zero value means the one in Settings.
type Declared struct {
	Name              string `mapstructure:"name" help:"queue:NAME, durable:OWNER:NAME or an Agent's name; with * it only sets limits. topic:NAME stands for that topic's durable subscriptions, unless they are declared by name."`
	Topic             string `mapstructure:"topic" help:"For a durable subscription: the topic or the pattern that it keeps."`
	Selector          string `mapstructure:"selector" help:"For a durable subscription: which messages it keeps."`
	MaxMessages       int64  `mapstructure:"max-messages" help:"Messages that it may hold."`
	MaxBytes          int64  `mapstructure:"max-bytes" help:"Bytes that it may hold."`
	Tries             int    `mapstructure:"tries" help:"Deliveries before a dead letter."`
	DropOldest        bool   `mapstructure:"drop-oldest" help:"When full, drop the oldest message rather than refuse the new one."`
	DeadLetters       string `mapstructure:"dead-letters" help:"The queue:NAME for its dead letters, which any token with a grant for it can read. Empty means queue:dead-letters."`
	DeadLetterExpired bool   `mapstructure:"dead-letter-expired" help:"Make a dead letter of a message that expires, rather than drop it."`

	// The package frontend/webhook checks and uses these.
	Webhook            string        `mapstructure:"webhook" secret:"true" help:"For durable:mooring/webhook:NAME: the http or https address that its messages are posted to; docs/webhooks.md describes that."`
	WebhookSecret      string        `mapstructure:"webhook-secret" secret:"true" help:"Signs the posts. It is whsec_ and 24 to 64 random bytes in base64."`
	WebhookSecretFile  string        `mapstructure:"webhook-secret-file" help:"A file that holds the secret, in place of webhook-secret."`
	WebhookTimeout     time.Duration `mapstructure:"webhook-timeout" help:"How long one post may take. 0 means 15s."`
	WebhookConcurrency int           `mapstructure:"webhook-concurrency" help:"Posts that each gateway may have under way at once. 0 means 16."`
}

// DefaultSettings returns the defaults.
func DefaultSettings() Settings {
	return Settings{
		MaxMessages:      2_000_000,
		MaxBytes:         4 << 30,
		TotalMessages:    10_000_000,
		TotalBytes:       32 << 30,
		MaxQueues:        100_000,
		MaxRetained:      2_000_000,
		MaxRetainedBytes: 4 << 30,
		Sessions:         SessionLimits{Max: 2_000_000, MaxMessages: 100_000, MaxBytes: 256 << 20},
		Quota: Quota{
			Queues: 50_000, Subscriptions: 10_000, Unacknowledged: 250_000, Retained: 1_000_000, RetainedBytes: 2 << 30,
			Sessions: 1_000_000, SessionSubscriptions: 4_000_000,
		},
		DiskReserve:  256 << 20,
		Redelivery:   []time.Duration{time.Second, 2 * time.Second, 5 * time.Second, 15 * time.Second, time.Minute},
		Tries:        10,
		Grace:        15 * time.Second,
		ResendWindow: 24 * time.Hour,
		BulkYields:   true,
	}
}

// Validate names the first wrong setting and its remedy.
func (s Settings) Validate() error {
	for _, c := range []struct {
		key   string
		value int64
	}{
		{"max-messages", s.MaxMessages},
		{"max-bytes", s.MaxBytes},
		{"total-messages", s.TotalMessages},
		{"total-bytes", s.TotalBytes},
		{"max-queues", int64(s.MaxQueues)},
		{"disk-reserve", s.DiskReserve},
		{"tries", int64(s.Tries)},
		{"grace", int64(s.Grace)},
		{"resend-window", int64(s.ResendWindow)},
		{"quota.queues", s.Quota.Queues},
		{"quota.subscriptions", s.Quota.Subscriptions},
		{"quota.unacknowledged", s.Quota.Unacknowledged},
		{"max-retained", s.MaxRetained},
		{"max-retained-bytes", s.MaxRetainedBytes},
		{"quota.retained", s.Quota.Retained},
		{"quota.retained-bytes", s.Quota.RetainedBytes},
		{"quota.sessions", s.Quota.Sessions},
		{"quota.session-subscriptions", s.Quota.SessionSubscriptions},
		{"sessions.max", s.Sessions.Max},
		{"sessions.max-messages", s.Sessions.MaxMessages},
		{"sessions.max-bytes", s.Sessions.MaxBytes},
	} {
		if c.value <= 0 {
			return fmt.Errorf("queues.%s: must be above zero; raise it, or leave it out for the default", c.key)
		}
	}
	if len(s.Redelivery) == 0 || slices.Min(s.Redelivery) < 0 {
		return errors.New("queues.redelivery: needs at least one wait, and no negative one; write a list such as [1s, 5s]")
	}
	for i, d := range s.Declare {
		if err := d.validate(); err != nil {
			return fmt.Errorf("queues.declare[%d].%w", i, err)
		}
	}
	return nil
}

func (d Declared) validate() error {
	if err := name.CheckDestination(strings.ReplaceAll(d.Name, "*", "_")); err != nil {
		return fmt.Errorf("name: %w", err)
	}
	subscription := name.KindOf(d.Name) == name.Durable && !d.isPattern()
	switch {
	case d.isTopic() && d == (Declared{Name: d.Name}):
		return errors.New("name: a topic holds nothing itself; give drop-oldest or limits for its subscriptions, " +
			"or declare durable:OWNER:NAME with it as topic")
	case min(d.MaxMessages, d.MaxBytes, int64(d.Tries)) < 0:
		return errors.New("max-messages, max-bytes and tries cannot be negative; leave one out for the default")
	case d.DeadLetters != "" && !isNamedQueue(d.DeadLetters):
		return fmt.Errorf("dead-letters: %q is not a queue; write queue:NAME", d.DeadLetters)
	case d.Topic == "" && d.Selector == "":
		return nil
	case !subscription || strings.Count(d.Name, ":") < 2:
		return errors.New("name: topic and selector need a name of the form durable:OWNER:NAME, " +
			"where OWNER is the consumer's token name")
	}
	if _, err := topic.NewFilter([]string{d.Topic}, nil); err != nil {
		return fmt.Errorf("topic: %w", err)
	}
	if _, err := selector.Compile(d.Selector); err != nil {
		return fmt.Errorf("selector: %w", err)
	}
	return nil
}

func isNamedQueue(dest string) bool {
	return name.KindOf(dest) == name.Queue && !name.IsTemporary(dest) && name.CheckDestination(dest) == nil
}

// HoldsDeadLetters reports whether dest is queue:dead-letters, or is declared for some queue's dead letters.
func (s Settings) HoldsDeadLetters(dest string) bool {
	return dest == name.DeadLetters || slices.ContainsFunc(s.Declare, func(d Declared) bool { return d.DeadLetters == dest && dest != "" })
}

// DeadLettersOf returns the queue in which Replay looks for a query's dead letters: the one that
// the query names, or else the one that their origin is declared with by name, or else queue:dead-letters.
func (s Settings) DeadLettersOf(query Query) string {
	i := slices.IndexFunc(s.Declare, func(d Declared) bool { return !d.isTopic() && name.Match(d.Name, query.Queue) })
	if i < 0 || query.Queue == "" || query.Queue == name.DeadLetters {
		return cmp.Or(query.DeadLetters, name.DeadLetters)
	}
	return cmp.Or(query.DeadLetters, s.Declare[i].DeadLetters, name.DeadLetters)
}

func (d Declared) isPattern() bool { return name.IsPattern(d.Name) }
func (d Declared) isTopic() bool   { return name.KindOf(d.Name) == name.Topic }
func (d Declared) isWebhook() bool { return d.Webhook != "" }

// policies returns the declarations with their defaults filled in, followed by one that covers all other queues.
func (s Settings) policies() []Declared {
	policies := slices.Concat(s.Declare, []Declared{{Name: "*"}})
	for i := range policies {
		p := &policies[i]
		p.MaxMessages = cmp.Or(p.MaxMessages, s.MaxMessages)
		p.MaxBytes = cmp.Or(p.MaxBytes, s.MaxBytes)
		p.Tries = cmp.Or(p.Tries, s.Tries)
	}
	return policies
}
