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

var errImpostor = errors.New("its certificate is not the one that the gateway vouched for")

// newIdentity makes a certificate that says nothing: only its fingerprint counts.
func newIdentity() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	blank := new(x509.Certificate)
	der, err := x509.CreateCertificate(rand.Reader, blank, blank, public, private)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
}

// pinned returns settings, for either side, that admit one certificate.
func pinned(identity tls.Certificate, fingerprint []byte) *tls.Config {
	return &tls.Config{
		Certificates:           []tls.Certificate{identity},
		NextProtos:             []string{protocol},
		ServerName:             "peer.mooring",
		SessionTicketsDisabled: true,
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true, // VerifyConnection checks the fingerprint instead
		VerifyConnection: func(state tls.ConnectionState) error {
			if sum := sha256.Sum256(state.PeerCertificates[0].Raw); !bytes.Equal(sum[:], fingerprint) {
				return errImpostor
			}
			return nil
		},
	}
}

// finderConfig takes the probes' keys from the TLS session, so not even the gateway has them.
func finderConfig(state tls.ConnectionState, peer path.ID, caller bool) (path.Config, error) {
	keys, err := state.ExportKeyingMaterial("EXPORTER-mooring-peer-probes", nil, 64)
	if err != nil {
		return path.Config{}, err
	}
	config := path.Config{Peer: peer, SendKey: keys[:32], OpenKey: keys[32:]}
	if !caller {
		config.SendKey, config.OpenKey = config.OpenKey, config.SendKey
	}
	rand.Read(config.Seed[:])
	return config, nil
}
