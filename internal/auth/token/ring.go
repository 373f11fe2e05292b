package token

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A key rotation has three steps: Add, Promote and Retire. Servers that are one step apart accept
// each other's tokens and signatures, so within a step they can be restarted in any order.

// MaxKeys bounds the keys that are accepted at once.
const MaxKeys = 8

// These labels precede the entries in a key's text. The current key has no label.
const (
	nextLabel    = "next:"
	oldLabel     = "old:"
	devicesLabel = "devices:"
)

// A ring holds the keys that are accepted in addition to the current one.
type ring struct {
	next    *Key   // added but not yet promoted on this server, or nil
	old     []*Key // replaced keys, newest first; their tokens are accepted and renewed
	devices []byte // the secret of DeviceSecret, or nil if that is derived from the oldest key
}

// ParseKey reads the text that Text wrote. Its entries may be in any order, separated by spaces or commas.
func ParseKey(text string) (*Key, error) {
	var current *Key
	var r ring
	for _, word := range strings.FieldsFunc(trim(text), func(c rune) bool { return unicode.IsSpace(c) || c == ',' }) {
		start := strings.IndexByte(word, ':') + 1
		label, rest := strings.ToLower(word[:start]), word[start:]
		encoded, ok := strings.CutPrefix(rest, keyPrefix)
		root, err := encoding.DecodeString(encoded)
		switch {
		case newerVersion.MatchString(rest):
			return nil, errNewerVersion
		case !ok || err != nil || len(root) != keySize:
			return nil, errNoKey
		case label == "" && current == nil:
			current = newKey(root)
		case label == nextLabel && r.next == nil:
			r.next = newKey(root)
		case label == oldLabel:
			r.old = append(r.old, newKey(root))
		case label == devicesLabel && r.devices == nil:
			r.devices = root
		default:
			return nil, errors.New("it is unclear which key is in use: want one without a label, at most one with next:, " +
				"and old: before the rest; `mooring keys` edits the file")
		}
	}
	if current == nil {
		return nil, errNoKey
	}
	return current.withRing(r)
}

var errNoKey = errors.New("not a cluster key: want the line starting " + keyPrefix +
	" that `mooring keygen` prints, or the lines that `mooring keys` writes")

// withRing returns a copy of k that has the ring r. It refuses too many keys, and a key that occurs twice.
func (k *Key) withRing(r ring) (*Key, error) {
	whole := newKey(k.root)
	whole.ring = r
	all := whole.All()
	if len(all) > MaxKeys {
		return nil, fmt.Errorf("%d keys, limit %d; drop the old ones with `mooring keys retire`", len(all), MaxKeys)
	}
	for _, one := range all {
		if whole.find(one.id) != one {
			return nil, fmt.Errorf("%v is there twice; remove one", one)
		}
	}
	return whole, nil
}

// Text returns the current key and, on further lines, the rest of its ring. The result is secret.
func (k *Key) Text() string {
	lines := []string{keyPrefix + encoding.EncodeToString(k.root)}
	if k.next != nil {
		lines = append(lines, nextLabel+k.next.Text())
	}
	for _, old := range k.old {
		lines = append(lines, oldLabel+old.Text())
	}
	if k.devices != nil {
		lines = append(lines, devicesLabel+keyPrefix+encoding.EncodeToString(k.devices))
	}
	return strings.Join(lines, "\n")
}

// All returns the keys that are accepted, k first.
func (k *Key) All() []*Key {
	all := []*Key{k}
	if k.next != nil {
		all = append(all, k.next)
	}
	return append(all, k.old...)
}

// find returns the accepted key with the given id, or nil.
func (k *Key) find(id uint32) *Key {
	if id == k.id {
		return k
	}
	for _, one := range k.All() {
		if one.id == id {
			return one
		}
	}
	return nil
}

// IsOld reports whether the key with this id has been replaced, and is still accepted.
func (k *Key) IsOld(id uint32) bool {
	return slices.ContainsFunc(k.old, func(old *Key) bool { return old.id == id })
}

// DeviceSecret returns the secret from which trackers' authentication codes are derived.
// A tracker cannot be given a new code, so this secret stays the same through key rotations.
func (k *Key) DeviceSecret() []byte {
	if k.devices != nil {
		return k.devices
	}
	oldest := k
	if len(k.old) > 0 {
		oldest = k.old[len(k.old)-1]
	}
	return oldest.Derive("device secrets")
}

// Add returns k with a new random key, which is accepted but not yet used to issue or sign.
func (k *Key) Add() (*Key, error) {
	if k.next != nil {
		return nil, fmt.Errorf("%v has been added already; once every server has it, go on with `mooring keys promote`", k.next)
	}
	return k.withRing(ring{next: NewKey(), old: k.old, devices: k.DeviceSecret()})
}

// Promote makes the added key the current one, and k an old one.
func (k *Key) Promote() (*Key, error) {
	if k.next == nil {
		return nil, errors.New("no key has been added; start with `mooring keys add`")
	}
	return k.next.withRing(ring{old: append([]*Key{newKey(k.root)}, k.old...), devices: k.DeviceSecret()})
}

// Retire returns k without the old keys.
func (k *Key) Retire() (*Key, error) {
	if len(k.old) == 0 {
		return nil, errors.New("there is no old key; `mooring keys add` and `mooring keys promote` come first")
	}
	return k.withRing(ring{next: k.next, devices: k.DeviceSecret()})
}
