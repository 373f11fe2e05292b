package certificate

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/common/text"
)

// maxClientChain limits the bytes in a client's certificates. TLS keeps those for as long as the connection lasts.
const maxClientChain = 16 << 10

func (s Settings) validateClients() error {
	switch {
	case s.ClientCA == "" && len(s.ClientSend)+len(s.ClientReceive) > 0:
		return errors.New("certificate: client-send and client-receive are the grants of client certificates; set client-ca too")
	case (len(s.ClientSend) == 0) != (len(s.ClientReceive) == 0):
		return errors.New("certificate: client-send and client-receive go together; set both, with '*' for all destinations, or neither")
	}
	for _, pattern := range slices.Concat(s.ClientSend, s.ClientReceive) {
		if err := name.CheckPattern(pattern); err != nil {
			return fmt.Errorf("certificate: a grant in client-send or client-receive: %w", err)
		}
	}
	_, err := s.ClientAuthorities()
	return err
}

// ClientAuthorities reads the authorities that issue clients' certificates. It returns nil if the settings name none.
func (s Settings) ClientAuthorities() (*x509.CertPool, error) {
	if s.ClientCA == "" {
		return nil, nil
	}
	encoded, err := text.ReadFile(s.ClientCA, maxFile)
	if err != nil {
		return nil, fmt.Errorf("certificate.client-ca: %w; name a file that this user can read", err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM([]byte(encoded)) {
		return nil, fmt.Errorf("certificate.client-ca: %s holds no certificate; give the authority's certificate, in PEM", s.ClientCA)
	}
	return authorities, nil
}

// AskClients returns TLS settings that also ask for a certificate from one of the authorities. A client may give none.
// The handshake does not verify the certificate. Package auth does, so that a refusal can give its cause in the client's protocol.
//
// Browsers are not asked. One would prompt its user or give up, and would show the certificate on behalf of any page.
// They are told from other clients by offering HTTP in the handshake (ALPN).
func AskClients(server *tls.Config, authorities *x509.CertPool) *tls.Config {
	asking := server.Clone()
	asking.ClientAuth = tls.RequestClientCert
	asking.ClientCAs = authorities
	asking.VerifyConnection = checkChainSize
	asking.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.Contains(hello.SupportedProtos, "http/1.1") {
			return server, nil
		}
		return nil, nil
	}
	return asking
}

func checkChainSize(state tls.ConnectionState) error {
	size := 0
	for _, certificate := range state.PeerCertificates {
		size += len(certificate.Raw)
	}
	if size > maxClientChain {
		return fmt.Errorf("the client's certificates have %d bytes, limit %d; send a shorter chain", size, maxClientChain)
	}
	return nil
}
