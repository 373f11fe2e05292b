// Package token derives all of Mooring's credentials from one cluster key: tokens and their
// grants, the proofs that a client holds a token, and the gateways' TLS certificates.
//
// Servers store no tokens. A token's secret is a MAC of its claims, so any server that has the
// [Key] can derive the secret from the claims that a client presents.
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

// A Key is the secret that all servers of one cluster share. During a key rotation it also
// carries the other keys that are accepted; see ring.go.
type Key struct {
	id       uint32
	root     []byte // the secret from which all others are derived
	tokenKey []byte // the MAC key that turns claims into a token's secret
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
	k.tokenKey = k.Derive("tokens")
	return k
}

// String identifies the key without revealing it, so a Key is safe to log.
func (k *Key) String() string { return fmt.Sprintf("key %08x", k.id) }

// ID returns the key's public identifier, which its tokens carry in their claims.
func (k *Key) ID() uint32 { return k.id }

// Derive returns 32 secret bytes for one purpose. The secrets of different purposes are independent.
func (k *Key) Derive(purpose string) []byte {
	derived, err := hkdf.Expand(sha256.New, k.root, "mooring "+purpose, keySize)
	if err != nil {
		panic(err) // only an absurd length fails
	}
	return derived
}

// MAC returns the HMAC-SHA256 of the parts, one after another.
func MAC(key []byte, parts ...[]byte) []byte {
	h := hmac.New(sha256.New, key)
	for _, part := range parts {
		h.Write(part)
	}
	return h.Sum(nil)
}

// trim removes the white space and byte-order marks that editors and pasting leave around a line.
func trim(text string) string { return strings.Trim(text, " \t\r\n\ufeff\u00a0") }
