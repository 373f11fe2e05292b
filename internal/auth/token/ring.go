package token

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A key is replaced in three steps: Add, Promote and Retire. Servers that are one step
// apart accept all that the other makes, so they can restart in any order.

// MaxKeys bounds the keys that are accepted at once.
const MaxKeys = 8

// Labels of the words in a key's text, beside the current key, which has none.
const (
	nextLabel    = "next:"
	oldLabel     = "old:"
	devicesLabel = "devices:"
)

// A ring is what a Key accepts beside itself.
type ring struct {
	next    *Key   // not yet in use here, or nil
	old     []*Key // whose tokens are renewed
	devices []byte // nil if it follows from the key
}

// ParseKey reads the text that Text wrote. Its words may be in any order, with spaces or commas between.
func ParseKey(text string) (*Key, error) {
	var current *Key
	var r ring
	for _, word := range strings.FieldsFunc(trim(text), func(c rune) bool { return unicode.IsSpace(c) || c == ',' }) {
		start := strings.IndexByte(word, ':') + 1
		label, rest := strings.ToLower(word[:start]), word[start:]
		encoded, ok := strings.CutPrefix(rest, keyPrefix)
		root, err := encoding.DecodeString(encoded)
		switch {
		case later.MatchString(rest):
			return nil, errLater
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
			return nil, errors.New("it is unclear which key is in use: want one without a label, at most one with next:, and old: before the rest; `mooring keys` edits the file")
		}
	}
	if current == nil {
		return nil, errNoKey
	}
	return current.with(r)
}

var errNoKey = errors.New("not a cluster key: want the line starting " + keyPrefix + " that `mooring keygen` prints, or the lines that `mooring keys` writes")

func (k *Key) with(r ring) (*Key, error) {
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

// Text returns the key, and on further lines those that it accepts. It is the secret itself.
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

// DeviceSecret returns what devices' codes follow from. They cannot be handed new ones, so it outlives its key.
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

// Add returns k with a new key, which is accepted and not yet used.
func (k *Key) Add() (*Key, error) {
	if k.next != nil {
		return nil, fmt.Errorf("%v has been added already; once every server has it, go on with `mooring keys promote`", k.next)
	}
	return k.with(ring{next: NewKey(), old: k.old, devices: k.DeviceSecret()})
}

// Promote returns the added key in use, with k as an old one.
func (k *Key) Promote() (*Key, error) {
	if k.next == nil {
		return nil, errors.New("no key has been added; start with `mooring keys add`")
	}
	return k.next.with(ring{old: append([]*Key{newKey(k.root)}, k.old...), devices: k.DeviceSecret()})
}

// Retire returns k without the old keys.
func (k *Key) Retire() (*Key, error) {
	if len(k.old) == 0 {
		return nil, errors.New("there is no old key; `mooring keys add` and `mooring keys promote` come first")
	}
	return k.with(ring{next: k.next, devices: k.DeviceSecret()})
}
