package token

import (
	"slices"

	"github.com/mooring/mooring/internal/name"
	"github.com/mooring/mooring/pkg/wire"
)

// MaySend reports whether the claims allow messages to dest. A grant for a
// name covers its instances and their temporary destinations.
func MaySend(c *wire.Claims, dest string) bool {
	switch {
	case dest == name.DeadLetters || name.KindOf(dest) == name.Durable:
		return false
	case dest == name.Presence || dest == name.Positions:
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
	case c.Admin || c.Server || dest == c.Name || name.Owns(instance, dest):
		return true
	case dest == name.DeadLetters || name.IsTemporary(dest):
		return false // dead letters include other people's mail
	}
	kind := name.KindOf(dest)
	return (kind == name.Queue || kind == name.Topic) && granted(c.Receive, dest)
}

func granted(patterns []string, dest string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(p string) bool { return name.Match(p, dest) })
}
