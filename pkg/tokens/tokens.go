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
	// Send and Receive, if set, are the patterns of the destinations that the holder may send to and read. In them, * is any text.
	Send, Receive []string
	// TTL, if set, is how long the token is valid.
	TTL time.Duration
	// Renew has a connected Agent renew the token halfway through each TTL, so that only an unused token expires.
	Renew bool
	// Shared lets many processes use the token at once.
	Shared bool
	// Admin allows listing the fleet, reading every mailbox and managing queues.
	Admin bool
}

// Issue returns a token that lets its holder act as name.
func (k Key) Issue(name string, options Options) (string, error) {
	switch {
	case k.key == nil:
		return "", errors.New("the Key is empty; get one from ReadKey, ParseKey or NewKey")
	case options.TTL < 0 || options.Renew && options.TTL == 0:
		return "", errors.New("the TTL must be above zero, or left out for a token that never expires and is not renewed")
	}
	now := time.Now()
	claims := &wire.Claims{Name: name, Send: options.Send, Receive: options.Receive, Shared: options.Shared, Admin: options.Admin}
	token.SetLifetime(claims, now, options.TTL, options.Renew)
	issued, err := k.key.Issue(claims, now)
	if err != nil {
		return "", err
	}
	return issued.Text(), nil
}
