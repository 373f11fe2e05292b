package token

import (
	"crypto/hmac"

	"github.com/mooring/mooring/pkg/wire"
)

// Vouch ties a peer certificate to the token. The result gives nothing away.
func (t *Token) Vouch(fingerprint []byte) *wire.Voucher {
	return &wire.Voucher{Claims: t.Public, Proof: mac(t.Secret, []byte("mooring peer"), fingerprint)}
}

// Vouched returns the claims of the token that made the voucher for this certificate, or nil.
func (k *Key) Vouched(v *wire.Voucher, fingerprint []byte) *wire.Claims {
	if t, err := k.Open(v.GetClaims()); err == nil && hmac.Equal(v.Proof, t.Vouch(fingerprint).Proof) {
		return t.Claims
	}
	return nil
}
