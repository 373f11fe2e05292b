package token

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"net"
	"strconv"
	"time"
)

// caKey derives the private key of the cluster's certificate authority.
// The curve is P-256 because every embedded TLS library has it.
func (k *Key) caKey() *ecdsa.PrivateKey {
	for try := 0; ; try++ { // one scalar in 2^32 is out of range
		key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), k.Derive("authority "+strconv.Itoa(try)))
		if err == nil {
			return key
		}
	}
}

// pin returns the hash of the certificate authority's public key, which every token carries.
func (k *Key) pin() []byte {
	spki, err := x509.MarshalPKIXPublicKey(k.caKey().Public())
	if err != nil {
		panic(err) // a P-256 key always encodes
	}
	sum := sha256.Sum256(spki)
	return sum[:]
}

// serverName returns the TLS server name that a client sends. It tells the gateway which key issued the client's token.
func serverName(keyID uint32) string { return fmt.Sprintf("%08x.mooring", keyID) }

// The certificates that Agents see are valid at all times, because many terminals do not know the date.
var (
	always  = time.Unix(0, 0)
	forever = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
)

// CACertificate returns the certificate of the key's certificate authority. Every call returns the same bytes.
func (k *Key) CACertificate() (*x509.Certificate, error) {
	root := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: "Mooring " + k.String()},
		NotBefore:             always,
		NotAfter:              forever,
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	private := k.caKey()
	// Without a source of randomness the signature is deterministic (RFC 6979).
	der, err := x509.CreateCertificate(nil, root, root, private.Public(), private)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// Certify returns a new server certificate for host names and IP addresses, signed by the key's certificate authority.
func (k *Key) Certify(hosts []string, from, until time.Time) (tls.Certificate, error) {
	root, err := k.CACertificate()
	if err != nil {
		return tls.Certificate{}, err
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Mooring gateway"},
		NotBefore:   from,
		NotAfter:    until,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, root, private.Public(), k.caKey())
	return tls.Certificate{Certificate: [][]byte{der, root.Raw}, PrivateKey: private}, err
}

// ServerTLS returns a gateway's TLS settings, with a new certificate for each accepted key.
// The server name that a client sends selects one of them.
func (k *Key) ServerTLS() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true}
	for _, one := range k.All() {
		certificate, err := one.Certify([]string{serverName(one.id)}, always, forever)
		if err != nil {
			return nil, err
		}
		// Without a parsed Leaf, crypto/tls would parse the certificate in every handshake.
		certificate.Leaf, err = x509.ParseCertificate(certificate.Certificate[0])
		if err != nil {
			return nil, err
		}
		config.Certificates = append(config.Certificates, certificate)
	}
	return config, nil
}

// ClientTLS returns TLS settings that trust only the certificate authority pinned in the token.
func (t *Token) ClientTLS() *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		ServerName:         serverName(t.Claims.KeyId),
		InsecureSkipVerify: true, // VerifyConnection checks the pin instead
		VerifyConnection: func(state tls.ConnectionState) error {
			if chain := state.PeerCertificates; len(chain) == 2 {
				pin := sha256.Sum256(chain[1].RawSubjectPublicKeyInfo)
				if bytes.Equal(pin[:], t.Pin) && chain[0].CheckSignatureFrom(chain[1]) == nil {
					return nil
				}
			}
			return fmt.Errorf("%w: the gateway's certificate does not match its pin; "+
				"check the server's address, or issue a token from this cluster's key", ErrForeign)
		},
	}
}
