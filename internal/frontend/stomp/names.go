package stomp

import (
	"strings"

	"github.com/mooring/mooring/internal/common/name"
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

// parse returns the destination that a header names.
func (n names) parse(header, given string) (string, *wire.Failure) {
	if given == "" {
		return "", badFrame("the header %s is missing; give one such as /queue/jobs", header)
	}
	if !strings.HasPrefix(given, "/") && !strings.Contains(given, ":") {
		given = "/queue/" + given // as in ActiveMQ
	}
	for _, p := range prefixes {
		rest, found := strings.CutPrefix(given, p.stomp)
		if !found || p.mooring == "" && name.KindOf(rest) != name.Agent {
			continue
		}
		if (p.stomp == "/queue/" || p.stomp == "/topic/") && looksPlural(rest) {
			return "", invalid("%s %.200q looks like a list or a wildcard, which Mooring lacks; name one destination", header, given)
		}
		if p.own {
			rest = n.instance + "/" + rest
		}
		dest := p.mooring + rest
		if err := name.CheckDestination(dest); err != nil {
			return "", invalid("%s: %v", header, err)
		}
		return dest, nil
	}
	return "", invalid("%s %.200q is of no known kind; write /queue/NAME, /topic/NAME, /agent/NAME or /temp-queue/NAME", header, given)
}

// looksPlural reports whether ActiveMQ would take a name for a list or a wildcard.
func looksPlural(dest string) bool {
	return strings.Contains(dest, ",") || strings.HasSuffix(dest, ">")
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
		case !p.remote || name.IsTemporary(dest) || looksPlural(dest):
			return p.stomp + rest
		}
	}
	return ""
}

// nonPersistentPrefix starts the message-id of a message that has none of its own. It is unique to the connection.
func (n names) nonPersistentPrefix() string {
	return strings.TrimPrefix(n.instance, name.InstancePrefix(name.Base(n.instance))) + "-live-"
}
