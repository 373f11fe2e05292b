package auth

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/pkg/wire"
)

var errNoGrants = refusal("the certificate is good, and its name has no grants; " +
	"give it some with `mooring allow-certificate`, or set certificate.client-send and certificate.client-receive")

// A CertificatePolicy says which client certificates count, and what they allow.
type CertificatePolicy struct {
	// Authorities is nil if no certificate counts.
	Authorities *x509.CertPool
	// Send and Receive are the grants of a name that has none in the Registry, with {name} for that name.
	// If both are empty, such a name is refused.
	Send, Receive []string
}

// checkCertificate returns the claims of a certificate's common name. They count as issued at the start of its validity.
func (a *Authenticator) checkCertificate(chain []*x509.Certificate) (*wire.Claims, *wire.Failure) {
	now := time.Now()
	leaf := chain[0]
	if err := a.Certificates.verify(chain, now); err != nil {
		return nil, refusal(fmt.Sprintf("the certificate is not accepted (%.200v); "+
			"give one for client authentication, from an authority in certificate.client-ca", err))
	}
	holder := leaf.Subject.CommonName
	if err := a.checkHolder(holder); err != nil {
		return nil, refusal(fmt.Sprintf("the certificate's common name: %v", err))
	}
	if now.Before(leaf.NotBefore) || !now.Before(leaf.NotAfter) {
		return nil, a.refuse(holder, refusal(fmt.Sprintf("the certificate is valid only from %s until %s; issue a new one, or set the clocks",
			leaf.NotBefore.UTC().Format(time.RFC3339), leaf.NotAfter.UTC().Format(time.RFC3339))))
	}

	// This client is no stranger, so it does not queue behind those that may be guessing passwords.
	entry, failure := a.Registry.LookUp(holder)
	if failure != nil {
		return nil, errUnavailable
	}
	claims := a.Certificates.claims(leaf, entry.GetCredential())
	if claims == nil {
		return nil, a.refuse(holder, errNoGrants)
	}
	if failure := a.CheckStillValid(claims, claims.Expires, now); failure != nil {
		return nil, a.refuse(holder, failure)
	}
	return claims, nil
}

// verify checks that one of the authorities has issued the chain's first certificate. It leaves that
// certificate's own dates to the caller, which can then trust the name in one that has expired.
func (p CertificatePolicy) verify(chain []*x509.Certificate, now time.Time) error {
	if p.Authorities == nil { // Package x509 would trust the system's authorities.
		return x509.UnknownAuthorityError{}
	}
	leaf := chain[0]
	options := x509.VerifyOptions{
		Roots: p.Authorities, Intermediates: x509.NewCertPool(), CurrentTime: now,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if now.Before(leaf.NotBefore) {
		options.CurrentTime = leaf.NotBefore
	} else if now.After(leaf.NotAfter) {
		options.CurrentTime = leaf.NotAfter
	}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := leaf.Verify(options)
	return err
}

// claims returns what a certificate allows, or nil if it allows nothing. The stored credential may be nil.
func (p CertificatePolicy) claims(leaf *x509.Certificate, stored *registrypb.Credential) *wire.Claims {
	claims := &wire.Claims{Name: leaf.Subject.CommonName, Issued: leaf.NotBefore.UnixMilli(), Expires: leaf.NotAfter.UnixMilli()}
	granted := stored.GetClaims()
	if granted == nil {
		if len(p.Send)+len(p.Receive) == 0 {
			return nil
		}
		claims.Send = token.ForName(p.Send, claims.Name)
		claims.Receive = token.ForName(p.Receive, claims.Name)
		return claims
	}
	claims.Send = slices.Clone(granted.Send)
	claims.Receive = slices.Clone(granted.Receive)
	claims.Shared = granted.Shared
	if granted.Expires != 0 && len(stored.PasswordHash) == 0 { // A password's expiry ends only the password.
		claims.Expires = min(claims.Expires, granted.Expires)
	}
	return claims
}
