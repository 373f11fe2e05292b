package peer

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"

	"github.com/mooring/mooring/internal/client/peer/path"
)

const protocol = "mooring-peer/1"

var errWrongCertificate = errors.New("its certificate is not the one that the gateway vouched for")

// newIdentity makes a blank, self-signed certificate. Only its fingerprint matters.
func newIdentity() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	blank := new(x509.Certificate)
	der, err := x509.CreateCertificate(rand.Reader, blank, blank, public, private)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
}

// pinnedTLS returns a configuration, for either side, that accepts only the certificate with the given fingerprint.
func pinnedTLS(identity tls.Certificate, fingerprint []byte) *tls.Config {
	return &tls.Config{
		Certificates:           []tls.Certificate{identity},
		NextProtos:             []string{protocol},
		ServerName:             "peer.mooring",
		SessionTicketsDisabled: true,
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true, // VerifyConnection checks the fingerprint instead
		VerifyConnection: func(state tls.ConnectionState) error {
			if sum := sha256.Sum256(state.PeerCertificates[0].Raw); !bytes.Equal(sum[:], fingerprint) {
				return errWrongCertificate
			}
			return nil
		},
	}
}

// finderConfig derives the keys that authenticate probes from the TLS session, so not even the
// gateway has them. Each direction has its own key.
func finderConfig(state tls.ConnectionState, peer path.ID, caller bool) (path.Config, error) {
	const keySize = 32
	keys, err := state.ExportKeyingMaterial("EXPORTER-mooring-peer-probes", nil, 2*keySize)
	if err != nil {
		return path.Config{}, err
	}
	config := path.Config{Peer: peer, SendKey: keys[:keySize], OpenKey: keys[keySize:]}
	if !caller {
		config.SendKey, config.OpenKey = config.OpenKey, config.SendKey
	}
	rand.Read(config.Seed[:])
	return config, nil
}
