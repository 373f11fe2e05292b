// Package webhook posts the messages of declared subscriptions to HTTP addresses, signed as
// Standard Webhooks describes. docs/webhooks.md is its manual.
//
// Each webhook is an ordinary consumer: an Agent that is connected to its own gateway. It only
// translates a message into a post, and the answer into an acknowledgement or a rejection. Order,
// retries, dead letters and the sharing of work between a cluster's gateways are the queues' job.
package webhook

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// resubscribeWait is the pause after the gateway has refused or ended a webhook's subscription.
	resubscribeWait = time.Second
	// warnInterval is the least time between two warnings about one webhook.
	warnInterval = time.Minute
	// failingFor is how long a failure counts for the metric "failing" if nothing is posted after it.
	failingFor = 5 * time.Minute
)

// Options are what a Poster is made of.
type Options struct {
	Declare []queue.Declared // Those without a webhook are skipped.
	// Agent says how to reach this gateway. Its token is a shared one with the name name.Webhook.
	Agent agent.Config
	// Encode returns the JSON that is posted for a message.
	Encode func(*agent.Message) ([]byte, error)
	// Drain is how long the posts that are under way may take when Run's context ends.
	Drain   time.Duration
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// A Poster runs all the webhooks of one gateway.
type Poster struct{ webhooks []*webhook }

// New checks the declarations and reads their secrets.
func New(options Options) (*Poster, error) {
	all, err := parseAll(options.Declare)
	if err != nil {
		return nil, err
	}
	p := new(Poster)
	metrics := newMetrics(options.Metrics, p.countFailing)
	for _, s := range all {
		p.webhooks = append(p.webhooks, &webhook{
			endpoint: newEndpoint(s),
			options:  options,
			metrics:  metrics.forWebhook(s.name),
			warnings: rate.Sometimes{Interval: warnInterval},
		})
	}
	return p, nil
}

// Run posts messages until ctx ends.
func (p *Poster) Run(ctx context.Context) error {
	var running sync.WaitGroup
	for _, w := range p.webhooks {
		running.Go(func() { w.run(ctx) })
	}
	<-ctx.Done()
	running.Wait()
	return nil
}

func (p *Poster) countFailing() (count int64) {
	for _, w := range p.webhooks {
		failedAt := w.failedAt.Load()
		if failedAt != nil && time.Since(*failedAt) < failingFor {
			count++
		}
	}
	return count
}

// A webhook consumes one subscription, and posts its messages to one endpoint.
type webhook struct {
	*endpoint
	options  Options
	metrics  metrics
	warnings rate.Sometimes
	failedAt atomic.Pointer[time.Time] // nil unless the latest attempt to subscribe or to post has failed
}

func (w *webhook) run(ctx context.Context) {
	defer w.transport.CloseIdleConnections()
	for {
		err := w.consume(ctx)
		if ctx.Err() != nil {
			return
		}
		w.noteFailure("a webhook cannot consume its subscription, and keeps trying", err)
		await.Sleep(ctx, resubscribeWait)
	}
}

// consume posts messages until ctx ends, or until the gateway refuses the subscription. The Agent itself deals with a lost connection.
func (w *webhook) consume(ctx context.Context) error {
	config := w.options.Agent
	config.Workers = w.concurrency
	a, err := agent.Connect(ctx, config)
	if err != nil {
		return err
	}
	defer a.Close()
	subscription, err := a.Subscribe(ctx, w.topic, agent.SubscribeOptions{
		Durable: w.name, Selector: w.selector, Ordered: true, Handler: w.handle, Concurrency: w.concurrency,
		// A large message counts many times. With a smaller prefetch, a few slow posts of those would hold up all keys.
		Prefetch: wire.MaxPrefetch,
	})
	if err != nil {
		return err
	}
	w.failedAt.Store(nil)
	select {
	case <-subscription.Done():
		return subscription.Err()
	case <-ctx.Done():
		draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), w.options.Drain)
		defer cancel()
		return a.Drain(draining)
	}
}

// handle posts one message. An error rejects it, and becomes the reason if it ends as a dead letter.
func (w *webhook) handle(ctx context.Context, m *agent.Message) (*agent.Message, error) {
	body, err := w.options.Encode(m)
	if err != nil {
		return nil, fmt.Errorf("the message cannot be written as JSON: %w", err)
	}
	began := time.Now()
	err = w.post(ctx, w.postID(m), body)
	if ctx.Err() != nil { // The gateway is stopping, which is no fault of the endpoint.
		return nil, err
	}
	w.metrics.countPost(err, time.Since(began))
	if err != nil {
		w.noteFailure("a webhook's post failed", err)
		return nil, err
	}
	w.failedAt.Store(nil)
	return nil, nil
}

// postID returns the id by which a receiver recognises a repeat. It is the same on every try and every gateway.
// It is a hash, because a message's own id may hold a terminal's name, and so any character.
func (w *webhook) postID(m *agent.Message) string {
	id := m.ID
	if id == "" { // A notification has none, and is posted only once.
		id = rand.Text()
	}
	sum := sha256.Sum256([]byte(w.name + "\x00" + m.From + "\x00" + id))
	return fmt.Sprintf("msg_%x", sum[:16])
}

func (w *webhook) noteFailure(what string, cause error) {
	w.failedAt.Store(new(time.Now()))
	w.warnings.Do(func() {
		w.options.Logger.Warn(what, "webhook", w.name, "cause", fmt.Sprintf("%.*s", wire.MaxReason, cause))
	})
}
