package jms

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"net/url"
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// MaxDestinations limits the parts of a composite destination.
	MaxDestinations = 256
	// AdvisoryPrefix starts the names of the topics on which ActiveMQ reports about itself.
	AdvisoryPrefix = "ActiveMQ.Advisory."
	// verbatimPrefix starts a Java name whose rest is a destination in Mooring's own form, such as an Agent's name.
	verbatimPrefix = "mooring://"
)

// A kind is one of Java's four kinds of destination.
type kind struct {
	command.Type
	scheme    string // what a part of a composite destination starts with, to be of this kind
	prefix    string // Mooring's
	temporary bool
}

var kinds = []kind{
	{Type: command.TypeQueue, scheme: "queue://", prefix: "queue:"},
	{Type: command.TypeTopic, scheme: "topic://", prefix: name.TopicPrefix},
	{Type: command.TypeTemporaryQueue, scheme: "temp-queue://", prefix: "queue:", temporary: true},
	{Type: command.TypeTemporaryTopic, scheme: "temp-topic://", prefix: name.TopicPrefix, temporary: true},
}

// Qualified returns a destination as ActiveMQ prints it, such as queue://orders, or "" for nil.
func Qualified(d *command.Destination) string {
	if d == nil {
		return ""
	}
	return kinds[d.Kind-command.TypeQueue].scheme + d.Name
}

// Names translates destinations for the connections of one token.
type Names struct {
	Token string // the token's name
}

// Number returns a number other than 0 that stands for one of a client's ids. Every gateway gets the same one.
func Number(id string) uint64 {
	sum := sha256.Sum256([]byte(id))
	return max(binary.BigEndian.Uint64(sum[:]), 1)
}

// Parse returns the destinations and the patterns of topics that a Java destination stands for.
func (n Names) Parse(given *command.Destination) (dests []string, _ *wire.Failure) {
	if given == nil {
		return nil, invalid("the destination is missing; name a queue or a topic")
	}
	if strings.Count(given.Name, ",") >= MaxDestinations {
		return nil, invalid("a composite destination has at most %d parts; use a wildcard, or several producers or consumers", MaxDestinations)
	}
	for part := range strings.SplitSeq(given.Name, ",") {
		k := kinds[given.Kind-command.TypeQueue]
		part = strings.TrimSpace(part)
		for _, other := range kinds {
			if rest, found := strings.CutPrefix(part, other.scheme); found {
				k, part = other, rest
			}
		}
		dest, failure := n.parsePart(k, part)
		if failure != nil {
			return nil, failure
		}
		if !slices.Contains(dests, dest) {
			dests = append(dests, dest)
		}
	}
	return dests, nil
}

// ParseOne is Parse for a destination that may be neither composite nor a pattern.
func (n Names) ParseOne(given *command.Destination) (string, *wire.Failure) {
	dests, failure := n.Parse(given)
	switch {
	case failure != nil:
		return "", failure
	case len(dests) > 1 || name.IsPattern(dests[0]):
		return "", invalid("%.200q is a composite destination or a wildcard; name one destination", given.Name)
	}
	return dests[0], nil
}

func (n Names) parsePart(k kind, given string) (string, *wire.Failure) {
	escaped, isVerbatim := strings.CutPrefix(given, verbatimPrefix)
	var dest string
	var err error
	switch {
	case isVerbatim:
		dest, err = url.PathUnescape(escaped)
		err = cmp.Or(err, name.CheckSource(dest))
	case k.temporary:
		dest = n.temporary(k, given)
		err = name.CheckDestination(dest)
	case k.Type == command.TypeTopic && strings.HasPrefix(given, AdvisoryPrefix):
		return "", invalid("%.200q is one of ActiveMQ's advisory topics, which Mooring lacks; subscribe to the topic presence, or read the metrics", given)
	default:
		dest, err = topic.ParseActiveMQ(k.prefix, given)
	}
	if err != nil {
		return "", invalid("%v", err)
	}
	return dest, nil
}

// temporary returns Mooring's name for a temporary destination that Java calls CONNECTION-ID:NUMBER.
// A connection's instance follows from its id, so any connection of the token can tell whose it is.
func (n Names) temporary(k kind, given string) string {
	connection := given[:max(strings.LastIndex(given, ":"), 0)]
	return k.prefix + name.Instance(n.Token, Number(connection)) + "/" + given
}

// Show returns a destination as a Java client is to see it, or nil for "". Parse takes it back.
func (n Names) Show(dest string) *command.Destination {
	if dest == "" {
		return nil
	}
	temporary := name.IsTemporary(dest)
	for _, k := range kinds {
		rest, found := strings.CutPrefix(dest, k.prefix)
		if !found || k.temporary != temporary {
			continue
		}
		plain := !hasSpecialMeaning(rest)
		if temporary {
			rest = strings.TrimPrefix(rest, name.Owner(dest)+"/")
			plain = n.temporary(k, rest) == dest && !hasSpecialMeaning(rest)
		}
		if !plain {
			rest = verbatim(dest)
		}
		return &command.Destination{Kind: k.Type, Name: rest}
	}
	return &command.Destination{Kind: command.TypeQueue, Name: verbatim(dest)}
}

// hasSpecialMeaning reports whether Java or Parse would take a name for a list, for options, for a wildcard or for another kind, or would trim it.
func hasSpecialMeaning(plain string) bool {
	return strings.ContainsAny(plain, ",?*") || strings.HasSuffix(plain, ">") || strings.Contains(plain, "://") ||
		strings.HasPrefix(plain, AdvisoryPrefix) || strings.TrimSpace(plain) != plain
}

var escaper = strings.NewReplacer("%", "%25", ",", "%2C", "?", "%3F")

func verbatim(dest string) string { return verbatimPrefix + escaper.Replace(dest) }

func invalid(format string, args ...any) *wire.Failure {
	return wire.Fail(wire.Code_CODE_INVALID, format, args...)
}
