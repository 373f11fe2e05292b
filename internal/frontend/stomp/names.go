package stomp

import (
	"strings"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// replyPrefix starts the reply-to of a live request. The gateway's id for that follows.
const replyPrefix = "/reply/"

// names translates destinations for one connection. It lists the more particular prefixes first.
type names []struct{ stomp, mooring string }

func namesOf(instance string) names {
	return names{
		{"/temp-queue/", "queue:" + instance + "/"}, {"/temp-topic/", "topic:" + instance + "/"},
		{"/remote-temp-queue/", "queue:"}, {"/remote-temp-topic/", "topic:"},
		{"/queue/", "queue:"}, {"/topic/", "topic:"}, {"/durable/", "durable:"}, {"/agent/", ""},
	}
}

// parse returns the destination that a header names.
func (n names) parse(header, given string) (string, *wire.Failure) {
	if given == "" {
		return "", badFrame("the header %s is missing; give one such as /queue/jobs", header)
	}
	if !strings.HasPrefix(given, "/") && !strings.Contains(given, ":") {
		given = "/queue/" + given // as ActiveMQ has it
	}
	for _, p := range n {
		rest, found := strings.CutPrefix(given, p.stomp)
		dest := p.mooring + rest
		if !found || p.mooring == "" && name.KindOf(dest) != name.Agent {
			continue
		}
		if (p.stomp == "/queue/" || p.stomp == "/topic/") && looksPlural(rest) {
			return "", invalid("%s %.200q looks like a list or a wildcard, which Mooring lacks; name one destination", header, given)
		}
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
	for _, p := range n {
		remote := strings.HasPrefix(p.stomp, "/remote-")
		if rest, found := strings.CutPrefix(dest, p.mooring); found && dest != "" && (!remote || name.IsTemporary(dest) || looksPlural(dest)) {
			return p.stomp + rest
		}
	}
	return ""
}
