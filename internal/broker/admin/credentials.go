package admin

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/pkg/wire"
)

// issuePassword gives a name a generated password. If the name has one that still works, it revokes the name
// first. That closes the old password's connections on every gateway, also those that are just logging in.
func (s Service) issuePassword(c call) *wire.Failure {
	held, claims, failure := s.readCredential(c)
	if failure != nil {
		return failure
	}
	return c.await(func() (proto.Message, *wire.Failure) {
		old, failure := s.prepareCredential(claims.Name)
		if failure != nil {
			return nil, failure
		}
		if old != nil {
			if failure := s.revokeUntil(claims.Name, max(time.Now().UnixMilli(), old.Issued)); failure != nil {
				return nil, failure
			}
			c.Audit("revoked", claims.Name, "its password is replaced")
		}
		claims.Issued = s.issueTime(claims.Name).UnixMilli()
		password, hash := auth.NewPassword()
		if failure := s.Broker.Directory().Take(claims.Name, &registrypb.Credential{Claims: claims, PasswordHash: hash}); failure != nil {
			return nil, failure
		}
		c.Audit("issued", claims.Name, "a password; "+describeClaims(claims))
		return seal(held, password)
	})
}

// allowCertificate sets the grants of a name's certificate, and drops its password. A revocation would end the
// certificate too, so the name is only disconnected. Its client then comes back under the new grants.
func (s Service) allowCertificate(c call) *wire.Failure {
	held, claims, failure := s.readCredential(c)
	if failure != nil {
		return failure
	}
	return c.await(func() (proto.Message, *wire.Failure) {
		old, failure := s.prepareCredential(claims.Name)
		if failure != nil {
			return nil, failure
		}
		if old.GetShared() { // Its connections have instance names, which disconnecting the name would miss.
			return nil, wire.Fail(wire.Code_CODE_INVALID,
				"%q has a shared password, whose connections only a revocation ends; run `mooring revoke`, and then issue the certificate", claims.Name)
		}
		if failure := s.Broker.Directory().Take(claims.Name, &registrypb.Credential{Claims: claims}); failure != nil {
			return nil, failure
		}
		if !s.Broker.Disconnect(claims.Name) {
			s.Broker.Mesh().Disconnect(claims.Name)
		}
		c.Audit("issued", claims.Name, "a certificate's grants; "+describeClaims(claims))
		return seal(held, "")
	})
}

// readCredential is readIssue for a credential that the registry stores. It returns the claims to store.
func (s Service) readCredential(c call) (held *token.Token, claims *wire.Claims, _ *wire.Failure) {
	held, issued, failure := s.readIssue(c)
	if failure != nil {
		return nil, nil, failure
	}
	claims = issued.Claims
	if claims.Admin || claims.Bridge || !token.IsTerminal(claims) || claims.Lease != 0 {
		return nil, nil, wire.Fail(wire.Code_CODE_INVALID,
			"a password or a certificate cannot be an admin's or a bridge's, have a role, enrol or be renewed; issue a token for that")
	}
	claims.KeyId = 0 // It does not depend on a cluster key, and so outlasts a rotation.
	return held, claims, nil
}

// prepareCredential checks that the registry has room for a name. It returns the claims of the name's password, if that still works.
func (s Service) prepareCredential(holder string) (password *wire.Claims, _ *wire.Failure) {
	entry, failure := s.Broker.Directory().LookUp(holder)
	if failure != nil {
		return nil, failure
	}
	if entry == nil {
		return nil, s.checkRegistryRoom(1)
	}
	stored := entry.Credential
	if len(stored.GetPasswordHash()) == 0 || s.Broker.Auth().CheckStillValid(stored.Claims, stored.Claims.Expires, time.Now()) != nil {
		return nil, nil
	}
	return stored.Claims, nil
}
