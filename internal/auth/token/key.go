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
	"fmt"
	"strings"
)

const (
	keyPrefix = "mooring-key1."
	keySize   = 32
)

var encoding = base64.RawURLEncoding.Strict()

// A Key is the secret that the tiers of one cluster share. While one key is being
// replaced by another, it also accepts the others of its ring.
type Key struct {
	id     uint32
	root   []byte
	tokens []byte
	ring
}

// NewKey returns a random key.
func NewKey() *Key {
	root := make([]byte, keySize)
	rand.Read(root)
	return newKey(root)
}

func newKey(root []byte) *Key {
	k := &Key{root: root}
	k.id = binary.BigEndian.Uint32(k.Derive("key id"))
	k.tokens = k.Derive("tokens")
	return k
}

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
