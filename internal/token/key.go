// Package token derives all of Mooring's credentials from one cluster key:
// tokens and their grants, proofs of possession, and the gateways' certificates.
package token

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

const (
	keyPrefix = "mooring-key1."
	keySize   = 32
)

var encoding = base64.RawURLEncoding.Strict()

// A Key is the secret that the tiers of one cluster share.
type Key struct {
	id     uint32
	root   []byte
	tokens []byte
}

// NewKey returns a random key.
func NewKey() *Key {
	root := make([]byte, keySize)
	rand.Read(root)
	return newKey(root)
}

// ParseKey reads the text that Text wrote. It ignores surrounding space.
func ParseKey(text string) (*Key, error) {
	encoded, ok := strings.CutPrefix(trim(text), keyPrefix)
	root, err := encoding.DecodeString(encoded)
	if !ok || err != nil || len(root) != keySize {
		return nil, errors.New("not a cluster key: want the one line starting " + keyPrefix + " that `mooring keygen` prints")
	}
	return newKey(root), nil
}

func newKey(root []byte) *Key {
	k := &Key{root: root}
	k.id = binary.BigEndian.Uint32(k.Derive("key id"))
	k.tokens = k.Derive("tokens")
	return k
}

// Text returns the key as one line. It is the secret itself.
func (k *Key) Text() string { return keyPrefix + encoding.EncodeToString(k.root) }

// String names the key without giving it away.
func (k *Key) String() string { return fmt.Sprintf("key %08x", k.id) }

// ID returns the public number by which tokens name their key.
func (k *Key) ID() uint32 { return k.id }

// Derive returns 32 secret bytes that serve one purpose alone.
func (k *Key) Derive(purpose string) []byte {
	derived, err := hkdf.Expand(sha256.New, k.root, "mooring "+purpose, keySize)
	if err != nil {
		panic(err) // only an absurd length fails
	}
	return derived
}

func mac(key []byte, parts ...[]byte) []byte {
	h := hmac.New(sha256.New, key)
	for _, part := range parts {
		h.Write(part)
	}
	return h.Sum(nil)
}

// trim removes what editors and copying leave around a line.
func trim(text string) string { return strings.Trim(text, " \t\r\n\ufeff\u00a0") }
