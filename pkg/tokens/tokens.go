// Package tokens issues Mooring's tokens from a Go program, as `mooring token` does. It needs the
// cluster key, and no running server.
//
//	key, err := tokens.ReadKey("mooring-data/cluster.key")
//	text, err := key.Issue("door-7", tokens.Options{Send: []string{"topic:doors/door-7/*"}})
//
// Whoever has the cluster key can act as any terminal or server, so give it only to a program that you trust with that.
package tokens

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

// A Key is a cluster key. Printing it shows only its id.
type Key struct{ key *token.Key }

// NewKey returns a random key, for a new cluster.
func NewKey() Key { return Key{key: token.NewKey()} }

// ParseKey reads the text of a key file. During a rotation, tokens are issued with the key that is in use.
func ParseKey(text string) (Key, error) {
	key, err := token.ParseKey(text)
	return Key{key: key}, err
}

// ReadKey is ParseKey for a file.
func ReadKey(path string) (Key, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Key{}, err
	}
	key, err := ParseKey(string(text))
	if err != nil {
		return Key{}, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// Text returns the key as a key file and the setting "key" hold it. It is a secret.
func (k Key) Text() string { return k.key.Text() }

// String names the key without revealing it.
func (k Key) String() string { return fmt.Sprint(k.key) }

// Options say what a token allows. The zero value allows all ordinary destinations, to one connection, for ever.
type Options struct {
	// Send and Receive, if set, are the patterns of the destinations that the holder may send to and read. In them, * is any text,
	// and {name} is the holder's name.
	Send, Receive []string
	// TTL, if set, is how long the token is valid.
	TTL time.Duration
	// Renew has a connected Agent renew the token halfway through each TTL, so that only an unused token expires.
	Renew bool
	// Shared lets many processes use the token at once.
	Shared bool
	// Admin allows listing the fleet, reading every mailbox and managing queues.
	Admin bool

	// Bridge lets the holder report the positions of trackers whose names are its own, a slash, and an id.
	Bridge bool

	// Role makes it a token for running the fleet, in place of Send, Receive and Admin.
	Role Role
	// Scope, if set, limits a Role to the names that match one of these patterns. "acme/*" also covers
	// "queue:acme/*" and "topic:acme/*". A pattern that starts with "queue:" or "topic:" covers only those.
	Scope []string

	// Enrol, if set, makes it an enrolment token for the names that match one of these patterns. It can
	// then do nothing but be traded for their own tokens, which get Send and Receive as their grants.
	Enrol []string
	// EnrolLimit, if set, is how many names it may enrol.
	EnrolLimit int
	// EnrolTTL, if set, is the TTL of the enrolled tokens, which are renewed as with Renew.
	EnrolTTL time.Duration
}

// A Role says what a token may do to the fleet.
type Role string

const (
	// Viewer reads the fleet, its history, its topics and its queues, and changes nothing.
	Viewer Role = "viewer"
	// Operator also sends messages, disconnects terminals and edits labels.
	Operator Role = "operator"
)

// Claims returns what a token for name says, apart from its key and its time of issue. Its TTL counts from now.
func (o Options) Claims(name string, now time.Time) (*wire.Claims, error) {
	roles := map[Role]wire.Role{"": wire.Role_ROLE_UNSPECIFIED, Viewer: wire.Role_ROLE_VIEWER, Operator: wire.Role_ROLE_OPERATOR}
	role, known := roles[Role(strings.ToLower(string(o.Role)))]
	switch {
	case o.TTL < 0 || o.Renew && o.TTL == 0:
		return nil, errors.New("the TTL must be above zero, or left out for a token that never expires and is not renewed")
	case !known:
		return nil, fmt.Errorf("there is no role %.40q; use viewer or operator, or make it an admin token", o.Role)
	case o.EnrolLimit < 0 || o.EnrolTTL < 0:
		return nil, errors.New("an enrolment's limit and TTL cannot be negative; leave them out for none")
	case len(o.Enrol) == 0 && (o.EnrolLimit != 0 || o.EnrolTTL != 0):
		return nil, errors.New("only an enrolment token has a limit and a TTL for enrolled tokens; give the pattern of the names to enrol")
	}
	claims := &wire.Claims{Name: name, Send: o.Send, Receive: o.Receive, Shared: o.Shared, Admin: o.Admin, Role: role, Scope: o.Scope}
	claims.Bridge = o.Bridge
	if len(o.Enrol) > 0 {
		claims.Enrolment = &wire.Enrolment{Names: o.Enrol, Limit: uint64(o.EnrolLimit), Lease: o.EnrolTTL.Milliseconds()}
	} else {
		claims.Send = token.ForName(o.Send, name)
		claims.Receive = token.ForName(o.Receive, name)
	}
	if role != wire.Role_ROLE_UNSPECIFIED && slices.Contains(o.Scope, "*") {
		claims.Scope = nil
	}
	token.SetLifetime(claims, now, o.TTL, o.Renew)
	return claims, nil
}

// Issue returns a token that lets its holder act as name.
func (k Key) Issue(name string, options Options) (string, error) {
	if k.key == nil {
		return "", errors.New("the Key is empty; get one from ReadKey, ParseKey or NewKey")
	}
	now := time.Now()
	claims, err := options.Claims(name, now)
	if err != nil {
		return "", err
	}
	issued, err := k.key.Issue(claims, now)
	if err != nil {
		return "", err
	}
	return issued.Text(), nil
}
