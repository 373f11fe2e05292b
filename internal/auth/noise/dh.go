package noise

import (
	"crypto/ecdh"
	"io"

	"github.com/flynn/noise"
)

// A cachedKeyDH is noise.DH25519 for a handshake that has one key pair. It caches the parsed
// private key, because parsing a key takes as long as the key exchange itself.
type cachedKeyDH struct {
	noise.DHFunc
	own *ecdh.PrivateKey
}

func (x *cachedKeyDH) GenerateKeypair(random io.Reader) (pair noise.DHKey, err error) {
	pair.Private = make([]byte, x.DHLen())
	if _, err := io.ReadFull(random, pair.Private); err != nil {
		return pair, err
	}
	x.own, err = ecdh.X25519().NewPrivateKey(pair.Private)
	if err != nil {
		return pair, err
	}
	pair.Public = x.own.PublicKey().Bytes()
	return pair, nil
}

func (x *cachedKeyDH) DH(_, public []byte) ([]byte, error) {
	other, err := ecdh.X25519().NewPublicKey(public)
	if err != nil {
		return nil, err
	}
	return x.own.ECDH(other)
}
