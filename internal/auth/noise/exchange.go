package noise

import (
	"crypto/ecdh"
	"io"

	"github.com/flynn/noise"
)

// An exchange is noise.DH25519 for a handshake with one key pair. It holds on to
// the parsed key, since parsing one takes as long as the exchange itself.
type exchange struct {
	noise.DHFunc
	own *ecdh.PrivateKey
}

func (x *exchange) GenerateKeypair(random io.Reader) (pair noise.DHKey, err error) {
	pair.Private = make([]byte, x.DHLen())
	if _, err := io.ReadFull(random, pair.Private); err != nil {
		return pair, err
	}
	if x.own, err = ecdh.X25519().NewPrivateKey(pair.Private); err == nil {
		pair.Public = x.own.PublicKey().Bytes()
	}
	return pair, err
}

func (x *exchange) DH(_, public []byte) ([]byte, error) {
	other, err := ecdh.X25519().NewPublicKey(public)
	if err != nil {
		return nil, err
	}
	return x.own.ECDH(other)
}
