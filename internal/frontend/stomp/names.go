package stomp

import (
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

// replyPrefix starts the reply-to of a request. The broker's id for the request follows it.
const replyPrefix = "/reply/"

// names translates destinations between STOMP's form and Mooring's, for one connection.
type names struct {
	instance string // the session's instance name, which owns its temporary destinations
}

// prefixes pair STOMP's with Mooring's, the more particular ones first.
var prefixes = []struct {
	stomp, mooring string
	own            bool // The instance name and a slash follow Mooring's prefix.
	remote         bool // It is shown only for a name that would mean something else under /queue/ or /topic/.
}{
	{stomp: "/temp-queue/", mooring: "queue:", own: true},
	{stomp: "/temp-topic/", mooring: "topic:", own: true},
	{stomp: "/remote-temp-queue/", mooring: "queue:", remote: true},
	{stomp: "/remote-temp-topic/", mooring: "topic:", remote: true},
	{stomp: "/queue/", mooring: "queue:"},
	{stomp: "/topic/", mooring: "topic:"},
	{stomp: "/durable/", mooring: "durable:"},
	{stomp: "/agent/", mooring: ""},
}

// schemes turns the prefixes that ActiveMQ allows within a list into STOMP's own.
var schemes = strings.NewReplacer("queue://", "/queue/", "topic://", "/topic/")

// parse returns the one destination that a header names.
func (n names) parse(header, given string) (string, *wire.Failure) {
	dests, failure := n.parseList(header, given, "/queue/")
	switch {
	case failure != nil:
		return "", failure
	case len(dests) > 1 || name.IsPattern(dests[0]):
		return "", invalid("%s %.200q is a list or a wildcard; name one destination", header, given)
	}
	return dests[0], nil
}

// parseDestinations returns the destinations of a SEND or a SUBSCRIBE. Artemis's clients give the kind in a header of its own.
func (n names) parseDestinations(f *frame.Frame, kindHeader string) ([]string, *wire.Failure) {
	kind := strings.ToUpper(strings.TrimSpace(f.Get(kindHeader)))
	prefix, known := map[string]string{"": "/queue/", "ANYCAST": "/queue/", "MULTICAST": "/topic/"}[kind]
	if !known {
		return nil, invalid("%s is %.40q; give ANYCAST or MULTICAST", kindHeader, kind)
	}
	dests, failure := n.parseList("destination", f.Get("destination"), prefix)
	for _, dest := range dests {
		if isTopic := name.KindOf(dest) == name.Topic; kind != "" && isTopic != (kind == "MULTICAST") {
			return nil, invalid("%s is %s, which %.200q is not; leave the header out", kindHeader, kind, n.show(dest))
		}
	}
	return dests, failure
}

// parseList returns the destinations and patterns that a header names. As in ActiveMQ, commas separate
// them, and a bare name is of the same kind as the one before it. The first has the given prefix.
func (n names) parseList(header, given, prefix string) (dests []string, _ *wire.Failure) {
	if given == "" {
		return nil, badFrame("the header %s is missing; give one such as /queue/jobs", header)
	}
	items := []string{given}
	if isBare(given) || strings.HasPrefix(given, "/queue/") || strings.HasPrefix(given, "/topic/") { // Other kinds of name may hold a comma.
		items = strings.Split(given, ",")
	}
	if len(items) > maxDestinations {
		return nil, wire.Fail(wire.Code_CODE_TOO_LARGE, "%s lists over %d destinations; use a wildcard, or several frames", header, maxDestinations)
	}
	for _, item := range items {
		if len(items) > 1 {
			item = schemes.Replace(strings.TrimSpace(item))
		}
		if isBare(item) {
			item = prefix + item
		}
		dest, failure := n.parseItem(header, item)
		if failure != nil {
			return nil, failure
		}
		prefix = "/queue/"
		if name.KindOf(dest) == name.Topic {
			prefix = "/topic/"
		}
		if !slices.Contains(dests, dest) {
			dests = append(dests, dest)
		}
	}
	return dests, nil
}

func isBare(given string) bool {
	return !strings.HasPrefix(given, "/") && !strings.Contains(given, ":")
}

// parseItem returns the destination or the pattern for one name with its prefix.
func (n names) parseItem(header, given string) (string, *wire.Failure) {
	for _, p := range prefixes {
		rest, found := strings.CutPrefix(given, p.stomp)
		if !found || p.mooring == "" && name.KindOf(rest) != name.Agent {
			continue
		}
		if p.own {
			rest = n.instance + "/" + rest
		}
		dest := p.mooring + rest
		var err error
		if p.stomp == "/queue/" || p.stomp == "/topic/" {
			if failure := checkName(header, given); failure != nil {
				return "", failure
			}
			dest, err = topic.ParseActiveMQ(p.mooring, rest)
		} else {
			err = name.CheckDestination(dest)
		}
		if err != nil {
			return "", invalid("%s: %v", header, err)
		}
		return dest, nil
	}
	return "", invalid("%s %.200q is of no known kind; write /queue/NAME, /topic/NAME, /agent/NAME or /temp-queue/NAME", header, given)
}

// needsEscape reports whether a name would mean something else after /queue/ or /topic/.
func needsEscape(dest string) bool {
	return strings.Contains(dest, ",") || strings.HasSuffix(dest, ">") || hasOptions(dest) || isAdvisory(dest)
}

// show returns a destination as the client is to see it, and "" for none. The client can give it back, to reply.
func (n names) show(dest string) string {
	for _, p := range prefixes {
		rest, found := strings.CutPrefix(dest, p.mooring)
		switch {
		case !found || dest == "":
		case p.own:
			if rest, own := strings.CutPrefix(rest, n.instance+"/"); own {
				return p.stomp + rest
			}
		case !p.remote || name.IsTemporary(dest) || needsEscape(dest):
			return p.stomp + rest
		}
	}
	return ""
}

// nonPersistentPrefix starts the message-id of a message that has none of its own. It is unique to the connection.
func (n names) nonPersistentPrefix() string {
	return strings.TrimPrefix(n.instance, name.InstancePrefix(name.Base(n.instance))) + "-live-"
}
