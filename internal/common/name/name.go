// Package name defines the names of clients, queues and topics, and the patterns that match them.
//
// The form of a name says what it refers to:
//
//	cam-7                          a client, and its mailbox
//	queue:jobs                     a queue
//	topic:alarms                   a topic
//	topic:fleet/*/gps              a pattern of topics, which can only be read
//	worker/~00000000000000a1       one instance (process) under the shared name worker
//	queue:app/~00000000000000a1/3  a temporary queue of an instance
//	durable:cam-7:updates          the queue behind cam-7's durable subscription "updates"
//	fleet/~cam-7                   the instance with the client id cam-7, under the name fleet
//	durable:fleet/~cam-7           the queue of that instance's session
//	durable:door-7/~@hall          the same for the client id hall, if door-7's token is not shared
//	durable:fleet/~/workers/5f0c…  the queue of a subscription that fleet's sessions share
package name

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxLen is the longest name that a user can choose, in bytes.
const MaxLen = 128

// Names that Mooring itself uses.
const (
	ServerPrefix = "mooring/"
	Gateway      = ServerPrefix + "gateway" // answers who, status and queue requests
	Console      = ServerPrefix + "console"
	Webhook      = ServerPrefix + "webhook" // owns the durable subscriptions that are posted to HTTP addresses
	Presence     = "topic:presence"
	Positions    = "topic:positions"
	Events       = TopicPrefix + ServerPrefix + "events"
	Unknown      = TopicPrefix + ServerPrefix + "unknown" // trackers' frames that were not understood
	DeadLetters  = "queue:dead-letters"
	AuditTrail   = ServerPrefix + "audit" // the name whose history has a copy of every audit record
)

// TopicPrefix starts the name of every topic.
const TopicPrefix = "topic:"

const (
	queuePrefix   = "queue:"
	durablePrefix = "durable:"
	// instanceSeparator cannot occur in a name that a user chooses, so nobody can pose as an instance.
	instanceSeparator = "/~"
)

// reserved holds the name prefixes of servers and of the built-in tracker protocols.
var reserved = []string{ServerPrefix, "jt808/", "gt06/", "kv/"}

// ErrInvalid is wrapped by every error of this package.
var ErrInvalid = errors.New("invalid name")

// A Kind says what a destination is.
type Kind int

// The kinds of destination.
const (
	Agent Kind = iota
	Queue
	Topic
	Durable // the queue behind a durable subscription
)

// KindOf tells a destination's kind from its prefix.
func KindOf(dest string) Kind {
	switch {
	case strings.HasPrefix(dest, queuePrefix):
		return Queue
	case strings.HasPrefix(dest, TopicPrefix):
		return Topic
	case strings.HasPrefix(dest, durablePrefix):
		return Durable
	}
	return Agent
}

// Check reports whether a user may choose s to name an Agent or a subscription.
func Check(s string) error {
	switch {
	case KindOf(s) != Agent:
		return invalid(s, "starts like a queue or a topic; drop the prefix")
	case strings.Contains(s, instanceSeparator):
		return invalid(s, "holds %q, which marks instance names; leave it out", instanceSeparator)
	}
	return checkText(s, MaxLen)
}

// CheckDestination reports whether dest could name an Agent, a queue or a topic.
func CheckDestination(dest string) error {
	rest := dest
	if KindOf(dest) != Agent {
		_, rest, _ = strings.Cut(dest, ":")
		if rest == "" {
			return invalid(dest, "has nothing after its prefix; add a name")
		}
	}
	if KindOf(dest) == Durable || IsTemporary(dest) {
		return checkText(rest, 5*MaxLen) // such a name is composed of several user-chosen names
	}
	return checkText(rest, MaxLen)
}

// CheckPattern reports whether p is a usable grant pattern.
func CheckPattern(p string) error {
	return checkText(strings.ReplaceAll(p, "*", "_"), MaxLen+len(queuePrefix))
}

// IsPattern reports whether dest has a wildcard, and so is no name.
func IsPattern(dest string) bool { return strings.Contains(dest, "*") }

// CheckSource is CheckDestination for what a client reads, which may also be a pattern of topics.
func CheckSource(dest string) error {
	if KindOf(dest) != Topic || !IsPattern(dest) {
		return CheckDestination(dest)
	}
	if IsTemporary(dest) {
		return invalid(dest, "is a pattern of temporary topics; name each one")
	}
	// A pattern in another broker's syntax is longer than the names that it matches.
	return checkText(strings.ReplaceAll(dest[len(TopicPrefix):], "*", "_"), 2*MaxLen)
}

// CheckTopics reports whether dest could name a topic, or be a pattern of topics.
func CheckTopics(dest string) error {
	if KindOf(dest) != Topic {
		return invalid(dest, "is not a topic; write topic:NAME")
	}
	return CheckSource(dest)
}

func checkText(s string, limit int) error {
	switch {
	case s == "":
		return fmt.Errorf("%w: it is empty", ErrInvalid)
	case len(s) > limit:
		return fmt.Errorf("%w: %d bytes, limit %d; choose a shorter one", ErrInvalid, len(s), limit)
	case !utf8.ValidString(s):
		return invalid(s, "is not UTF-8")
	case strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }):
		return invalid(s, "holds a control or invisible character; remove it")
	case strings.TrimSpace(s) != s:
		return invalid(s, "starts or ends with a space; remove it")
	case strings.Contains(s, "*"):
		return invalid(s, "holds *, which is a wildcard only in grants and for reading topics; name one destination")
	}
	return nil
}

func invalid(s, format string, args ...any) error {
	return fmt.Errorf("%w: %.60q %s", ErrInvalid, s, fmt.Sprintf(format, args...))
}

// IsServerTopic reports whether dest is a topic to which only Mooring's servers publish.
func IsServerTopic(dest string) bool { return dest == Presence || dest == Positions }

// framesPrefix starts the topics that have the raw frames of one tracker each.
const framesPrefix = TopicPrefix + ServerPrefix + "frames/"

// FramesOf returns the topic on which a tracker's raw frames are published while it has a subscriber.
func FramesOf(tracker string) string { return framesPrefix + tracker }

// TrackerOfFrames is the inverse of FramesOf. It reports false for any other destination.
func TrackerOfFrames(dest string) (tracker string, ok bool) {
	return strings.CutPrefix(dest, framesPrefix)
}

// FleetTopics have messages about all terminals. Each message names its terminal in the property "terminal".
var FleetTopics = []string{Presence, Positions, Events, Unknown}

// BelongsToServers reports whether a topic is one of the servers' own, or has a name that is set aside for them.
func BelongsToServers(topic string) bool {
	return IsServerTopic(topic) || strings.HasPrefix(topic, TopicPrefix+ServerPrefix)
}

// VirtualTopicOf returns the topic that a queue is for by ActiveMQ's convention, or "" if its name does not follow that.
// For queue:Consumer.GROUP.VirtualTopic.NAME, it is topic:VirtualTopic.NAME.
func VirtualTopicOf(queue string) string {
	rest, isConsumer := strings.CutPrefix(queue, queuePrefix+"Consumer.")
	_, topic, _ := strings.Cut(rest, ".")
	if !isConsumer || !strings.HasPrefix(topic, "VirtualTopic.") {
		return ""
	}
	return TopicPrefix + topic
}

// Reserved reports whether s is reserved for servers or trackers, and returns the prefix that reserves it.
func Reserved(s string) (prefix string, ok bool) {
	for _, prefix := range reserved {
		if strings.HasPrefix(s, prefix) {
			return prefix, true
		}
	}
	return "", false
}

// Instance returns the temporary name of one Agent process under the name base.
func Instance(base string, instance uint64) string {
	return fmt.Sprintf("%s%016x", InstancePrefix(base), instance)
}

// IsRandomInstance reports whether s has the form of a name that Instance has made.
func IsRandomInstance(s string) bool {
	_, id, _ := strings.Cut(s, instanceSeparator)
	return len(id) == 16 && strings.Trim(id, "0123456789abcdef") == "" && KindOf(s) == Agent
}

// ClientInstance is Instance for a client that has chosen an id of 1 to MaxLen bytes. The id is escaped as in a URL's path.
func ClientInstance(base, clientID string) string {
	escaped := url.PathEscape(clientID)
	if rest, marked := strings.CutPrefix(escaped, SoleMarker); marked {
		escaped = url.QueryEscape(SoleMarker) + rest
	}
	return InstancePrefix(base) + escaped
}

// SoleMarker comes before the client id in a name that SoleClientInstance has made, and in no other.
const SoleMarker = "@"

// SoleClientInstance is ClientInstance for a token that allows one connection. Such a client does not displace
// those of a shared token with the same name, so it must never have the instance name of one of them.
func SoleClientInstance(base, clientID string) string {
	return InstancePrefix(base) + SoleMarker + url.PathEscape(clientID)
}

// SessionQueue returns the name of the queue that holds the messages of an instance's session.
func SessionQueue(instance string) string { return durablePrefix + instance }

// SharedSessionQueue returns the name of the queue behind a subscription to a topic or a pattern that the sessions of one token name share.
func SharedSessionQueue(base, group, topics string) string {
	sum := sha256.Sum256([]byte(topics))
	return fmt.Sprintf("%s%s/%s/%x", durablePrefix, InstancePrefix(base), url.PathEscape(group), sum[:8])
}

// IsSessionQueue reports whether dest is a name that SessionQueue or SharedSessionQueue has made.
func IsSessionQueue(dest string) bool { return KindOf(dest) == Durable && IsTemporary(dest) }

// InstancePrefix returns what all instance names under base start with.
func InstancePrefix(base string) string { return base + instanceSeparator }

// Base returns the part of an instance name or a temporary destination before the instance's id. Other names are unchanged.
func Base(s string) string {
	base, _, _ := strings.Cut(s, instanceSeparator)
	return base
}

// IsTemporary reports whether dest exists only as long as one Agent process.
func IsTemporary(dest string) bool { return strings.Contains(dest, instanceSeparator) }

// Temporary returns the name of one of an instance's temporary queues or topics.
func Temporary(kind Kind, instance string, n uint64) string {
	prefix := queuePrefix
	if kind == Topic {
		prefix = TopicPrefix
	}
	return fmt.Sprintf("%s%s/%d", prefix, instance, n)
}

// Owner returns the instance that owns the mailbox or temporary destination dest, or "" if dest is not temporary.
func Owner(dest string) string {
	if KindOf(dest) != Agent {
		_, dest, _ = strings.Cut(dest, ":")
	}
	base, rest, ok := strings.Cut(dest, instanceSeparator)
	if !ok {
		return ""
	}
	id, _, _ := strings.Cut(rest, "/")
	return base + instanceSeparator + id
}

// Subscription returns the name of the queue behind an owner's durable subscription.
// The subscription's name is escaped, so two owners never collide.
func Subscription(owner, durable string) string {
	return durablePrefix + owner + ":" + colonEscaper.Replace(durable)
}

// SubscriptionOwner returns the owner in a name that Subscription made.
func SubscriptionOwner(dest string) string {
	rest := strings.TrimPrefix(dest, durablePrefix)
	return rest[:max(strings.LastIndex(rest, ":"), 0)]
}

// TokenNameOf returns the token name that a durable subscription, a session or a temporary destination belongs to.
// It returns any other name unchanged.
func TokenNameOf(dest string) string {
	switch {
	case IsTemporary(dest):
		return Base(Owner(dest))
	case KindOf(dest) == Durable:
		return SubscriptionOwner(dest)
	}
	return dest
}

var colonEscaper = strings.NewReplacer("%", "%25", ":", "%3A", "~", "%7E")

// Match reports whether pattern covers all of dest. Its only wildcard is *,
// which stands for any run of bytes.
func Match(pattern, dest string) bool {
	head, pattern, starred := strings.Cut(pattern, "*")
	dest, ok := strings.CutPrefix(dest, head)
	if !starred {
		return ok && dest == ""
	}
	for ok {
		var part string
		part, pattern, starred = strings.Cut(pattern, "*")
		if !starred {
			return strings.HasSuffix(dest, part)
		}
		_, dest, ok = strings.Cut(dest, part)
	}
	return false
}

// Granted reports whether any of a token's patterns covers dest. A token without patterns is unrestricted.
func Granted(patterns []string, dest string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(p string) bool { return Match(p, dest) })
}
