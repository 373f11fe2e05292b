package token

import (
	"crypto/hmac"

	"github.com/mooring/mooring/pkg/wire"
)

// Vouch returns a proof that the holder of t owns the peer certificate with this fingerprint.
// The proof does not reveal the token's secret, so it can be shown to a peer.
func (t *Token) Vouch(fingerprint []byte) *wire.Voucher {
	return &wire.Voucher{Claims: t.Public, Proof: MAC(t.Secret, []byte("mooring peer"), fingerprint)}
}

// CheckVoucher checks a result of Vouch against a certificate's fingerprint. It returns the token's claims, or nil if the check fails.
func (k *Key) CheckVoucher(v *wire.Voucher, fingerprint []byte) *wire.Claims {
	if t, err := k.Open(v.GetClaims()); err == nil && hmac.Equal(v.Proof, t.Vouch(fingerprint).Proof) {
		return t.Claims
	}
	return nil
}
