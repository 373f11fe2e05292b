package token

import (
	"slices"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// MaySend reports whether the claims allow messages to dest. A grant for a
// name covers its instances and their temporary destinations.
func MaySend(c *wire.Claims, dest string) bool {
	switch {
	case dest == name.DeadLetters || name.KindOf(dest) == name.Durable:
		return false
	case name.IsServerTopic(dest):
		return c.Server
	case c.Admin || c.Server || name.Base(dest) == c.Name:
		return true
	case name.IsTemporary(dest) && name.KindOf(dest) != name.Agent:
		return true // a reply: only its owner can have handed out this name
	}
	return granted(c.Send, dest) || granted(c.Send, name.Base(dest))
}

// MayReceive reports whether the claims, held by the given instance, allow reading dest.
func MayReceive(c *wire.Claims, instance, dest string) bool {
	switch {
	case c.Admin || c.Server || dest == c.Name || name.IsTemporary(dest) && name.Owner(dest) == instance:
		return true
	case dest == name.DeadLetters || name.IsTemporary(dest):
		return false // dead letters include other people's mail
	}
	kind := name.KindOf(dest)
	return (kind == name.Queue || kind == name.Topic) && granted(c.Receive, dest)
}

// CheckReplyTo refuses a reply-to that the claims, held by the given instance, allow neither
// to send to nor to read. Whoever answers writes there with its own grants, which must not
// give the sender a reach that it lacks. An empty reply-to is none.
func CheckReplyTo(c *wire.Claims, instance, replyTo string) *wire.Failure {
	if replyTo == "" || MaySend(c, replyTo) || MayReceive(c, instance, replyTo) {
		return nil
	}
	return wire.Fail(wire.Code_CODE_FORBIDDEN,
		"reply-to: %q may neither send to nor read %.200q; name its own mailbox or a temporary queue, or issue its token with a pattern that covers it",
		c.Name, replyTo)
}

// NoSendGrant explains why MaySend said no.
func NoSendGrant(c *wire.Claims, dest string) *wire.Failure {
	if !MaySend(&wire.Claims{Admin: true}, dest) {
		return wire.Fail(wire.Code_CODE_FORBIDDEN, "only Mooring's servers put messages in %q; choose another destination", dest)
	}
	return wire.Fail(wire.Code_CODE_FORBIDDEN, "%q may not send to %q; issue its token with a --send pattern that covers it", c.Name, dest)
}

// NoReceiveGrant explains why MayReceive said no.
func NoReceiveGrant(c *wire.Claims, dest string) *wire.Failure {
	if !MayReceive(&wire.Claims{}, "", dest) {
		return wire.Fail(wire.Code_CODE_FORBIDDEN, "only its owner or an admin reads %q; use that token", dest)
	}
	return wire.Fail(wire.Code_CODE_FORBIDDEN, "%q may not read %q; issue its token with a --receive pattern that covers it", c.Name, dest)
}

func granted(patterns []string, dest string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(p string) bool { return name.Match(p, dest) })
}
