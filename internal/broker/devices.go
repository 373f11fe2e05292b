package broker

import (
	"cmp"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A persistent message to a device is a command. It differs from other mail in two ways, which hold
// while the device is offline too: it always expires, and its reply-to is told the outcome.

// commandTTL is the time to live of a command whose sender gives none. A fuel cut must not fire days later.
const commandTTL = 10 * time.Minute

// ReserveForDevices makes the names with this prefix those of devices, which no token can take. Call it before Start.
func (b *Broker) ReserveForDevices(prefix string) {
	b.auth.ReserveForDevices(prefix)
	b.devicePrefixes = append(b.devicePrefixes, prefix)
	b.queues.NotifyUndelivered(b.auth.IsDevice, undeliveredOutcome)
}

// Trackers is what the requests to the gateway need of the trackers' front end. Its methods may block.
type Trackers interface {
	// Bridge publishes a position for the token with this name, and returns once it is stored.
	Bridge(bridge string, position *wire.BridgedPosition) *wire.Failure
	// Relabelled tells the connected devices with these names, on every gateway, that their labels have changed.
	Relabelled(names []string)
}

// noTrackers are the Trackers of a gateway without that front end.
type noTrackers struct{}

func (noTrackers) Relabelled([]string) {}

func (noTrackers) Bridge(string, *wire.BridgedPosition) *wire.Failure {
	return wire.Fail(wire.Code_CODE_HANDLER, "this gateway was built without trackers")
}

// SetTrackers gives the broker the trackers' front end. Call it before Start.
func (b *Broker) SetTrackers(t Trackers) { b.trackers = t }

// Trackers returns the trackers' front end.
func (b *Broker) Trackers() Trackers { return b.trackers }

// HasSubscribers reports whether a client of any gateway subscribes to a topic.
func (b *Broker) HasSubscribers(topic string) bool { return len(b.topics.Match(topic)) > 0 }

// DevicePrefixes returns the prefixes that are reserved for devices.
func (b *Broker) DevicePrefixes() []string { return b.devicePrefixes }

// undeliveredOutcome returns the outcome of a command that has expired in its mailbox, or has become a dead letter.
func undeliveredOutcome(command *queue.Message, expired bool) *queue.Message {
	outcome, text := "failed", "the device's connection closed at each try"
	if expired {
		outcome, text = "expired", "the device did not take the command in time"
	}
	content := CommandOutcome(command.To, command.MessageId, command.Decoded, outcome, &wire.Content{Body: []byte(text)})
	notice, _ := queue.NewMessage(command.To, command.Decoded.ReplyTo, command.MessageId+"#outcome", codec.Encode(content), time.Now())
	return notice
}

// CommandOutcome turns answer into the message that a command's reply-to gets. The outcome is "answered", "failed" or "expired".
func CommandOutcome(device, commandID string, command *wire.Content, outcome string, answer *wire.Content) *wire.Content {
	answer.Type = "outcome"
	answer.CorrelationId = cmp.Or(command.CorrelationId, commandID)
	answer.BodyKind = cmp.Or(answer.BodyKind, wire.BodyKind_BODY_KIND_TEXT)
	if answer.Properties == nil {
		answer.Properties = make(map[string]*wire.Value)
	}
	for key, text := range map[string]string{"outcome": outcome, "terminal": device, "command": command.Type} {
		answer.Properties[key] = &wire.Value{Kind: &wire.Value_Text{Text: text}}
	}
	return answer
}

// prepareCommand gives a message to a device its time to live, and checks where its outcome is to go.
func (c *Client) prepareCommand(m *queue.Message) *wire.Failure {
	if !c.broker.auth.IsDevice(m.To) {
		return nil
	}
	if m.Expires == 0 {
		m.Expires = m.Time + int64(m.Decoded.Delay) + commandTTL.Milliseconds()
	}
	replyTo := m.Decoded.ReplyTo
	if replyTo == "" {
		return nil
	}
	// The gateway itself writes the outcome, and could write anywhere. So where an ordinary
	// token may not send, being allowed to read the destination is not enough.
	openToAll := name.CheckDestination(replyTo) == nil && token.MaySend(new(wire.Claims), replyTo)
	if failure := c.CheckSend(replyTo); failure != nil && !openToAll {
		return wire.Fail(failure.Code, "reply-to: %s", failure.Text)
	}
	return nil
}
