package auth

import (
	"crypto/x509"
	"strings"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/pkg/wire"
)

// ErrNoCredentials refuses a client that has given neither a password nor a certificate.
var ErrNoCredentials = refusal("the client needs a password; give the token that `mooring token` prints")

// errUnavailable says nothing about the credentials, so a client may try the same ones again.
var errUnavailable = wire.Fail(wire.Code_CODE_BUSY, "the gateway cannot check the credentials just now; try again")

// Credentials are what a client of MQTT, STOMP or OpenWire has given. Any of them may be empty.
type Credentials struct {
	// User counts only with a generated password.
	User string
	// Password is a whole token, or one from NewPassword.
	Password string
	// Certificate is the client's chain, its own certificate first. TLS has proved that the
	// client has that certificate's private key, and has checked nothing else.
	Certificate []*x509.Certificate
}

// A Registry stores the credentials of the names that log in without a token.
type Registry interface {
	// LookUp returns nil for a name that is not registered. It may block, for a limited time.
	LookUp(name string) (*registrypb.RegistryEntry, *wire.Failure)
}

// Authenticate returns the claims of a client. It may block while it asks the Registry. A failure with
// CODE_BUSY means that the Registry could not be asked, and any other that the credentials are refused.
//
// A token or a generated password comes before a certificate. Any other password beside a certificate
// is ignored, because some clients cannot leave the field empty.
func (a *Authenticator) Authenticate(given Credentials) (*wire.Claims, *wire.Failure) {
	password := strings.TrimSpace(given.Password)
	switch {
	case isGenerated(password):
		return a.checkPassword(given.User, password)
	case len(given.Certificate) > 0 && !isToken(password):
		return a.checkCertificate(given.Certificate)
	case password == "":
		return nil, ErrNoCredentials
	case !strings.Contains(password, "."): // Even a damaged token has one.
		return nil, errUnknownForm
	}
	tok, failure := a.CheckToken(password)
	if failure != nil {
		return nil, failure
	}
	return tok.Claims, nil
}

func isToken(password string) bool {
	_, err := token.Parse(password)
	return err == nil
}

// refuse notes for `mooring who` why a name is refused, and returns the failure.
func (a *Authenticator) refuse(name string, failure *wire.Failure) *wire.Failure {
	a.OnRefusal(name, failure.Text)
	return failure
}
