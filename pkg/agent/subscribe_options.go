package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// An AckMode says when a persistent message counts as consumed.
type AckMode int

// The modes of acknowledgement.
const (
	// AutoAck acknowledges a message when its handler returns nil, or as Receive returns it.
	AutoAck AckMode = iota
	// ClientAck leaves acknowledgement to [Message.Ack], [Subscription.Ack] or [Tx.Ack].
	ClientAck
	// DupsOK is like AutoAck, but acknowledges in batches. That is cheaper, but more messages are
	// delivered again if this process crashes.
	DupsOK
)

// SubscribeOptions configure a subscription. With the zero value, [Subscription.Receive] returns
// every message and acknowledges it.
type SubscribeOptions struct {
	// Handler, if set, is called with each message, and Receive cannot be used.
	Handler Handler
	// Selector, if set, admits only the messages that match it, such as "speed > 80 AND valid".
	// The syntax is in docs/selectors.md.
	Selector string
	// Ack says when a persistent message counts as consumed.
	Ack AckMode
	// Prefetch is how many persistent messages may wait in this process: 1 to 1024, by default
	// 128. A message counts once more for each 16 KiB of its size.
	Prefetch int
	// Concurrency, if set, is how many calls of Handler may run at once, within Config.Workers. Only the
	// messages of one group then keep their order. By default, one sender's messages are handled one
	// at a time, and those of different senders concurrently.
	Concurrency int
	// AckDeadline, if set, rejects a persistent message that the application has had for so long without settling
	// it. The handler's context ends then, and the subscription goes on without waiting for it to return.
	AckDeadline time.Duration
	// Exclusive gives this subscriber all the persistent messages of a queue or a durable subscription. Other
	// consumers stand by, and the oldest exclusive one among them takes over when this one has gone.
	Exclusive bool

	// The remaining options apply only to topics.

	// Topics are further topics or patterns. A message that matches several arrives once.
	Topics []string
	// Retained has the subscription start with the retained values of its topics, and again after each
	// reconnection. They need no acknowledgement. To follow a single value, use [Agent.Follow].
	Retained bool
	// Durable names a durable subscription. The gateway stores the topic's persistent messages
	// for it, also while nobody is subscribed, until [Agent.Unsubscribe]. Subscribers with the same
	// token name and the same Durable share those messages.
	Durable string
	// DropOldest makes a full durable subscription drop its oldest messages, instead of refusing new ones.
	DropOldest bool
	// Expiry, if set, deletes a durable subscription with its messages once it has had no subscriber for so long.
	Expiry time.Duration
	// Ordered shares positions between the subscribers of a Durable or a Group by their terminals, so that
	// each terminal's are handled in order. With Group, it also does that for any message's group.
	Ordered bool
	// Group shares a subscription that is not durable: each message goes to only one of the
	// subscribers with the same token name and the same Group.
	Group string
	// NoLocal leaves out the messages that this Agent publishes.
	NoLocal bool
}

// check refuses the options that no gateway could be asked for.
func (o *SubscribeOptions) check(to string) error {
	if err := name.CheckSource(to); err != nil {
		return sentinelError{ErrInvalid, err}
	}
	for _, topic := range o.Topics {
		if err := cmp.Or(name.CheckTopics(to), name.CheckTopics(topic)); err != nil {
			return sentinelError{ErrInvalid, fmt.Errorf("only topics can share a subscription: %w", err)}
		}
	}
	text := strings.Join(slices.Concat(o.Topics, []string{o.Selector, o.Durable, o.Group}), "    ") // The gaps allow for each field's tag.
	switch {
	case o.Prefetch < 0 || o.Prefetch > wire.MaxPrefetch:
		return fmt.Errorf("%w: a prefetch of %d; use 1 to %d", ErrInvalid, o.Prefetch, wire.MaxPrefetch)
	case o.Ack < AutoAck || o.Ack > DupsOK:
		return fmt.Errorf("%w: no AckMode has the number %d; use AutoAck, ClientAck or DupsOK", ErrInvalid, o.Ack)
	case o.Concurrency < 0 || o.Concurrency > wire.MaxPrefetch || o.Concurrency > 0 && o.Handler == nil:
		return fmt.Errorf("%w: a concurrency of %d; use 1 to %d, and only with a Handler", ErrInvalid, o.Concurrency, wire.MaxPrefetch)
	case o.AckDeadline < 0 || o.Expiry < 0:
		return fmt.Errorf("%w: AckDeadline and Expiry cannot be negative", ErrInvalid)
	case len(o.Topics) >= wire.MaxTopics:
		return fmt.Errorf("%w: a subscription has at most %d topics and patterns; use a wider pattern", ErrTooLarge, wire.MaxTopics)
	case !utf8.ValidString(text):
		return fmt.Errorf("%w: the selector and the subscription's names must be UTF-8", ErrInvalid)
	case len(text) > wire.FrameLimit(0)-wire.MaxHeaders: // the Subscribe frame must fit any gateway's limit
		return fmt.Errorf("%w: %d bytes is far over the limit; shorten it", ErrSelector, len(text))
	}
	return nil
}
