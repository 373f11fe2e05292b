package token

import (
	"cmp"
	"strings"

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
	case c.Enrolment != nil || c.Role == wire.Role_ROLE_VIEWER:
		return false
	case c.Role == wire.Role_ROLE_OPERATOR:
		return Sees(c, dest)
	case c.Admin || c.Server || name.Base(dest) == c.Name:
		return true
	case name.IsTemporary(dest) && name.KindOf(dest) != name.Agent:
		return true // this is a reply, because only the destination's owner can have given out its name
	}
	return name.Granted(c.Send, dest) || name.Granted(c.Send, name.Base(dest))
}

// MayReceive reports whether the claims, held by the given instance, allow reading dest.
func MayReceive(c *wire.Claims, instance, dest string) bool {
	ownTemporary := name.IsTemporary(dest) && name.Owner(dest) == instance
	tracker, isFrames := name.TrackerOfFrames(dest)
	switch {
	case c.Enrolment != nil:
		return false
	case isFrames:
		return MayOperate(c) && Sees(c, tracker)
	case HasRole(c): // To consume a queue is to empty it, which only an admin may.
		return ownTemporary || name.KindOf(dest) == name.Topic && !name.IsTemporary(dest) && Sees(c, dest)
	case c.Admin || c.Server || dest == c.Name || ownTemporary:
		return true
	case dest == name.DeadLetters || name.IsTemporary(dest):
		return false // both hold messages that were meant for other clients
	}
	kind := name.KindOf(dest)
	return (kind == name.Queue || kind == name.Topic) && name.Granted(c.Receive, dest)
}

// CheckReplyTo refuses a reply-to destination that the sender, with these claims and this instance name,
// may neither send to nor read. The responder writes to that destination under its own grants, so
// without this check a sender could reach destinations through the responder. An empty reply-to passes.
func CheckReplyTo(c *wire.Claims, instance, replyTo string) *wire.Failure {
	if replyTo == "" || MaySend(c, replyTo) || MayReceive(c, instance, replyTo) {
		return nil
	}
	return wire.Fail(wire.Code_CODE_FORBIDDEN,
		"reply-to: %q may neither send to nor read %.200q; "+
			"name its own mailbox or a temporary queue, or issue its token with a pattern that covers it",
		c.Name, replyTo)
}

// NoSendGrant returns the failure to report when MaySend is false.
func NoSendGrant(c *wire.Claims, dest string) *wire.Failure {
	if !MaySend(&wire.Claims{Admin: true}, dest) {
		return wire.Fail(wire.Code_CODE_FORBIDDEN, "only Mooring's servers put messages in %q; choose another destination", dest)
	}
	if HasRole(c) && strings.HasPrefix(dest, name.ServerPrefix) {
		return wire.Fail(wire.Code_CODE_FORBIDDEN, "%q is a service of the gateway, which no scope and no viewer reaches; use an admin token", dest)
	}
	if failure := explainRole(c, dest, "may not send messages; use an operator's token"); failure != nil {
		return failure
	}
	return wire.Fail(wire.Code_CODE_FORBIDDEN,
		"%q may not send to %q; issue its token with a --send pattern that covers it", c.Name, dest)
}

// NoReceiveGrant returns the failure to report when MayReceive is false.
func NoReceiveGrant(c *wire.Claims, dest string) *wire.Failure {
	if tracker, isFrames := name.TrackerOfFrames(dest); isFrames {
		return cmp.Or(CheckSees(c, tracker),
			wire.Fail(wire.Code_CODE_FORBIDDEN, "a tracker's raw frames may hold its passwords; use an operator's token or an admin's"))
	}
	if failure := explainRole(c, dest, "may browse a queue, but not consume it; use a token with a --receive grant"); failure != nil {
		return failure
	}
	if !MayReceive(&wire.Claims{}, "", dest) {
		return wire.Fail(wire.Code_CODE_FORBIDDEN, "only its owner or an admin reads %q; use that token", dest)
	}
	return wire.Fail(wire.Code_CODE_FORBIDDEN,
		"%q may not read %q; issue its token with a --receive pattern that covers it", c.Name, dest)
}

// TopicGrants returns the patterns of the named topics that the claims allow reading. None means all.
func TopicGrants(c *wire.Claims) []string {
	if c.Admin || c.Server {
		return nil
	}
	if HasRole(c) {
		return scopeAsTopics(c.Scope)
	}
	return c.Receive
}
