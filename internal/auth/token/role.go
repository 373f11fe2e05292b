package token

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// HasRole reports whether the claims are those of a viewer or an operator.
func HasRole(c *wire.Claims) bool { return c.Role != wire.Role_ROLE_UNSPECIFIED }

// MayView reports whether the claims allow listing and browsing queues, and reading the audit trail, within their scope.
func MayView(c *wire.Claims) bool { return c.Admin || HasRole(c) }

// MayOperate reports whether the claims allow editing labels and disconnecting terminals, within their scope.
func MayOperate(c *wire.Claims) bool { return c.Admin || c.Role == wire.Role_ROLE_OPERATOR }

// Actor returns the name that answers for what is done under the claims.
func Actor(c *wire.Claims) string { return cmp.Or(c.OnBehalfOf, c.Name) }

// Sees reports whether a destination is within the scope of the claims. Without a scope, all are.
//
// A pattern such as acme/* covers the terminals that match it, and the queues and topics that do after their prefix.
// A durable subscription or a temporary destination goes with its owner. What the servers hold for all is in no scope.
func Sees(c *wire.Claims, dest string) bool {
	if len(c.Scope) == 0 {
		return true
	}
	dest = name.TokenNameOf(dest)
	bare := dest
	if name.KindOf(dest) != name.Agent {
		_, bare, _ = strings.Cut(dest, ":")
	}
	if strings.HasPrefix(bare, name.ServerPrefix) || name.IsServerTopic(dest) || dest == name.DeadLetters {
		return false
	}
	return slices.ContainsFunc(c.Scope, func(pattern string) bool {
		if name.KindOf(pattern) == name.Agent {
			return name.Match(pattern, bare)
		}
		return name.Match(pattern, dest)
	})
}

// CheckSees refuses a destination outside the scope. The refusal is the same whether or not the destination exists.
func CheckSees(c *wire.Claims, dest string) *wire.Failure {
	if Sees(c, dest) {
		return nil
	}
	return wire.Fail(wire.Code_CODE_FORBIDDEN,
		"%.200q is outside the scope of %q, which is %s; check the name, or use a token with a wider --scope",
		dest, Actor(c), strings.Join(c.Scope, ", "))
}

// TerminalScope returns the patterns of the terminals that the claims see. None means all.
func TerminalScope(c *wire.Claims) []string {
	return slices.DeleteFunc(slices.Clone(c.Scope), func(pattern string) bool { return name.KindOf(pattern) != name.Agent })
}

// scopeAsTopics returns the patterns of the topics in a scope. A scope always has one for terminals, so only an empty scope gives none.
func scopeAsTopics(scope []string) (topics []string) {
	for _, pattern := range scope {
		switch name.KindOf(pattern) {
		case name.Agent:
			topics = append(topics, name.TopicPrefix+pattern)
		case name.Topic:
			topics = append(topics, pattern)
		case name.Queue, name.Durable:
		}
	}
	return topics
}

// explainRole says why an enrolment token, or one with a role, may not use dest. It returns nil for other claims.
// The text forbidden goes on from the role's name.
func explainRole(c *wire.Claims, dest, forbidden string) *wire.Failure {
	switch {
	case c.Enrolment != nil:
		return ErrOnlyEnrols
	case !HasRole(c):
		return nil
	}
	return cmp.Or(CheckSees(c, dest), wire.Fail(wire.Code_CODE_FORBIDDEN, "%q has the role %s, which %s", Actor(c), RoleName(c), forbidden))
}

// RoleName returns "admin", "operator" or "viewer", or "" for other claims.
func RoleName(c *wire.Claims) string {
	switch {
	case c.Admin:
		return "admin"
	case !HasRole(c):
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(c.Role.String(), "ROLE_"))
}

// isKnownRole reports whether this release knows the role. Another could be a restriction.
func isKnownRole(role wire.Role) bool {
	_, known := wire.Role_name[int32(role)]
	return known
}

func checkRole(c *wire.Claims) error {
	switch {
	case !isKnownRole(c.Role):
		return fmt.Errorf("there is no role %d; use viewer or operator", c.Role)
	case !HasRole(c) && len(c.Scope) > 0:
		return errors.New("only a viewer or an operator has a scope; give --role, or limit the token with --send and --receive")
	case HasRole(c) && (c.Admin || c.Server || c.Enrolment != nil || len(c.Send)+len(c.Receive) > 0):
		return errors.New("a role takes the place of --admin, --enrol, --send and --receive; limit it with --scope")
	case c.Bridge && !IsTerminal(c):
		return errors.New("a bridge has no role, and does not enrol; issue a token of its own for it")
	case len(c.Scope) > 0 && len(TerminalScope(c)) == 0:
		return errors.New("the scope has only queues and topics; add a pattern of terminals, such as 'acme/*'")
	}
	for _, pattern := range c.Scope {
		if err := name.CheckPattern(pattern); err != nil {
			return fmt.Errorf("scope: %w", err)
		}
		if name.KindOf(pattern) == name.Durable {
			return fmt.Errorf("scope: %q is a pattern of durable subscriptions, which go with their owners; give the owners' pattern", pattern)
		}
		// A subscription by pattern is limited by the names of its topics alone, and these topics tell of every terminal.
		for _, topics := range scopeAsTopics([]string{pattern}) {
			if i := slices.IndexFunc(name.FleetTopics, func(topic string) bool { return name.Match(topics, topic) }); i >= 0 {
				return fmt.Errorf("scope: %q also covers %s, which tells of all terminals; write a narrower pattern, such as 'acme/*'",
					pattern, name.FleetTopics[i])
			}
		}
	}
	return nil
}
