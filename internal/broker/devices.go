package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// commandLife is that of mail to a device whose sender gives none: a fuel cut must not fire days later.
const commandLife = 10 * time.Minute

// ReserveForDevices makes the names with this prefix those of devices. No token can
// take one, and their mail expires and has an outcome. Call it before Run.
func (g *Broker) ReserveForDevices(prefix string) {
	g.devicePrefixes = append(g.devicePrefixes, prefix)
	g.queues.NotifyUndelivered(g.isDevice, func(m *queue.Message, expired bool) *queue.Message {
		outcome := Outcome(m.To, m.MessageId, m.Decoded, "expired", &wire.Content{Body: []byte("the device did not take the command in time")})
		if !expired {
			outcome = Outcome(m.To, m.MessageId, m.Decoded, "failed", &wire.Content{Body: []byte("the device's connection closed at each try")})
		}
		content, _ := proto.Marshal(outcome) // its texts come from a message that decoded
		notice, _ := queue.NewMessage(m.To, m.Decoded.ReplyTo, m.MessageId+"#outcome", content, time.Now())
		return notice
	})
}

// Outcome makes body into the word that the reply-to of a kept command gets:
// that it was answered, failed or expired.
func Outcome(terminal, id string, command *wire.Content, outcome string, body *wire.Content) *wire.Content {
	body.Type, body.CorrelationId, body.BodyKind = "outcome", cmp.Or(command.CorrelationId, id), cmp.Or(body.BodyKind, wire.BodyKind_BODY_KIND_TEXT)
	if body.Properties == nil {
		body.Properties = make(map[string]*wire.Value)
	}
	for key, text := range map[string]string{"outcome": outcome, "terminal": terminal, "command": command.Type} {
		body.Properties[key] = &wire.Value{Kind: &wire.Value_Text{Text: text}}
	}
	return body
}

func (g *Broker) isDevice(who string) bool {
	return slices.ContainsFunc(g.devicePrefixes, func(prefix string) bool { return strings.HasPrefix(who, prefix) })
}

// checkName refuses a token that bears a device's name.
func (g *Broker) checkName(claims *wire.Claims) error {
	if g.isDevice(claims.Name) {
		return fmt.Errorf("the name %q belongs to a device protocol; issue a token whose name starts otherwise", claims.Name)
	}
	return nil
}

// checkCommand gives mail to a device its life, and checks where its outcome is to go.
func (l *link) checkCommand(m *queue.Message) *wire.Failure {
	if !l.g.isDevice(m.To) {
		return nil
	}
	if m.Expires == 0 {
		m.Expires = m.Time + int64(m.Decoded.Delay) + commandLife.Milliseconds()
	}
	replyTo := m.Decoded.ReplyTo
	if replyTo == "" {
		return nil
	}
	// The gateway itself will write there, so no grant of a receiver guards the servers' own destinations.
	failure := l.checkSend(replyTo)
	if failure != nil && (name.CheckDestination(replyTo) != nil || !token.MaySend(new(wire.Claims), replyTo)) {
		return wire.Fail(failure.Code, "reply-to: %s", failure.Text)
	}
	return nil
}

// WarnUnlessKept logs a warning as the gateway starts, if no durable subscription follows the topic.
func (g *Broker) WarnUnlessKept(topic, warning string) {
	g.queues.CountDurable(queue.Query{Queue: topic, Done: func(page *wire.QueuePage, failure *wire.Failure) {
		if failure == nil && page.GetCount() == 0 {
			g.log.Warn(warning)
		}
	}})
}
