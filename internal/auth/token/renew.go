package token

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// MinLease is the shortest lifetime of a renewable token. It prevents renewal in a tight loop.
const MinLease = time.Second

// RenewIn returns in how many milliseconds a token should be renewed, or nil for never:
// at once if its key is old, and otherwise halfway through its lease.
func (k *Key) RenewIn(claims *wire.Claims, now time.Time) *uint64 {
	switch {
	case claims.Server || claims.Temporary: // the holders of these tokens have the cluster key
		return nil
	case claims.Enrolment != nil: // Its holder must not save it in place of its own token.
		return nil
	case k.IsOld(claims.KeyId):
		return new(uint64)
	case claims.Lease > 0:
		return new(uint64(max(claims.Expires-claims.Lease/2-now.UnixMilli(), 0)))
	}
	return nil
}

// Renew returns the successor of a token that k accepts. The successor has the same time of
// issue, so a revocation of the original also revokes the successor.
func (k *Key) Renew(claims *wire.Claims, now time.Time) (*Token, error) {
	claims = proto.CloneOf(claims)
	if claims.Lease > 0 {
		claims.Expires = now.UnixMilli() + claims.Lease
	}
	if k.next != nil && claims.KeyId == k.next.id { // issued by a server that has already promoted the next key
		k = k.next
	}
	return k.Issue(claims, time.UnixMilli(claims.Issued))
}

// Seal encrypts a successor of t so that only the holder of t can read it.
func (t *Token) Seal(successor *Token) ([]byte, error) { return t.SealText(successor.Text()) }

// SealText is Seal for any secret.
func (t *Token) SealText(secret string) ([]byte, error) {
	aead, err := t.renewalCipher()
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, []byte(secret), nil), nil
}

// Unseal decrypts and parses a successor that Seal encrypted.
func (t *Token) Unseal(sealed []byte) (*Token, error) {
	text, err := t.UnsealText(sealed)
	if err != nil {
		return nil, err
	}
	return Parse(text)
}

// UnsealText decrypts what SealText encrypted.
func (t *Token) UnsealText(sealed []byte) (string, error) {
	aead, err := t.renewalCipher()
	if err != nil {
		return "", err
	}
	text, err := aead.Open(nil, nil, sealed, nil)
	if err != nil {
		return "", fmt.Errorf("%w: the gateway's answer was altered on the way", ErrMalformed)
	}
	return string(text), nil
}

func (t *Token) renewalCipher() (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, t.Secret, nil, "mooring renewal", keySize)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
