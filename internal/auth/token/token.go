package token

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const tokenPrefix = "mooring1"

// MaxClaims bounds the encoded claims, so that a login fits one unfragmented datagram.
const MaxClaims = 900

// The reasons for which a token is rejected.
var (
	ErrMalformed = errors.New("malformed token")
	ErrForeign   = errors.New("the token is from another cluster")
	ErrExpired   = errors.New("the token has expired")
	ErrRevoked   = errors.New("the token has been revoked")
)

// A Token lets its holder act under one name.
type Token struct {
	Claims *wire.Claims
	Public []byte // the encoded claims, which the client presents to servers
	Pin    []byte // the hash of the public key of the gateways' certificate authority
	Secret []byte // never sent; servers derive it from Public
}

// Issue makes a token with the given claims, to which it adds the key's id and the time of issue.
func (k *Key) Issue(claims *wire.Claims, now time.Time) (*Token, error) {
	if err := checkClaims(claims); err != nil {
		return nil, err
	}
	claims = proto.CloneOf(claims)
	claims.KeyId = k.id
	claims.Issued = now.UnixMilli()
	public, err := proto.Marshal(claims)
	if err != nil {
		return nil, err
	}
	if len(public) > MaxClaims {
		return nil, fmt.Errorf("name and grants take %d bytes, limit %d; use * to cover several destinations",
			len(public), MaxClaims)
	}
	return &Token{Claims: claims, Public: public, Pin: k.pin(), Secret: MAC(k.tokenKey, public)}, nil
}

// SetLifetime makes claims expire after ttl, unless that is 0. With renew, each renewal lasts as long again.
func SetLifetime(claims *wire.Claims, now time.Time, ttl time.Duration, renew bool) {
	if ttl > 0 {
		claims.Expires = now.Add(ttl).UnixMilli()
	}
	if renew {
		claims.Lease = max(ttl.Milliseconds(), 1)
	}
}

func checkClaims(claims *wire.Claims) error {
	if err := name.Check(claims.Name); err != nil {
		return err
	}
	if prefix, ok := name.Reserved(claims.Name); ok && !claims.Server && !claims.Temporary {
		return fmt.Errorf("%w: the prefix %q is reserved; choose another", name.ErrInvalid, prefix)
	}
	if claims.Lease != 0 && claims.Lease < MinLease.Milliseconds() {
		return fmt.Errorf("a token that is renewed must last at least %v; give a longer --ttl", MinLease)
	}
	for _, pattern := range slices.Concat(claims.Send, claims.Receive) {
		if err := name.CheckPattern(pattern); err != nil {
			return fmt.Errorf("grant: %w", err)
		}
	}
	return cmp.Or(checkRole(claims), checkEnrolment(claims))
}

// Open decodes the claims that a client presents, and derives their secret. It does not authenticate
// the client: the caller must not trust the claims until the client has proved that it knows the
// secret, and should report the result of CheckExpiry only after that.
func (k *Key) Open(public []byte) (*Token, error) {
	claims, err := decodeClaims(public)
	if err != nil {
		return nil, err
	}
	issuer := k.find(claims.KeyId)
	if issuer == nil {
		return nil, fmt.Errorf("%w: made with key %08x, but this server has %v; issue a token from this cluster's key",
			ErrForeign, claims.KeyId, k)
	}
	// An unknown claim may be a restriction, so ignoring it could grant too much.
	if len(claims.ProtoReflect().GetUnknown())+len(claims.Enrolment.ProtoReflect().GetUnknown()) > 0 || !isKnownRole(claims.Role) {
		return nil, fmt.Errorf("%w: it has a claim that this server does not know; "+
			"if a newer release made it, upgrade the server, or else copy the line again", ErrMalformed)
	}
	return &Token{Claims: claims, Public: public, Secret: MAC(issuer.tokenKey, public)}, nil
}

// Parse reads the text that Text wrote. It ignores surrounding space.
func Parse(text string) (*Token, error) {
	if newerVersion.MatchString(trim(text)) {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, errNewerVersion)
	}
	parts := strings.Split(trim(text), ".")
	if parts[0] != tokenPrefix || len(parts) != 4 {
		return nil, fmt.Errorf("%w: want the one line starting %s. that `mooring token` prints", ErrMalformed, tokenPrefix)
	}
	public, err1 := encoding.DecodeString(parts[1])
	pin, err2 := encoding.DecodeString(parts[2])
	secret, err3 := encoding.DecodeString(parts[3])
	if errors.Join(err1, err2, err3) != nil || len(pin) != sha256.Size || len(secret) != sha256.Size {
		return nil, fmt.Errorf("%w: it is cut short or altered; copy the whole line again", ErrMalformed)
	}
	claims, err := decodeClaims(public)
	if err != nil {
		return nil, err
	}
	return &Token{Claims: claims, Public: public, Pin: pin, Secret: secret}, nil
}

func decodeClaims(public []byte) (*wire.Claims, error) {
	claims := new(wire.Claims)
	if len(public) > MaxClaims || proto.Unmarshal(public, claims) != nil || name.Check(claims.Name) != nil {
		return nil, fmt.Errorf("%w: its claims are unreadable; copy the whole line again", ErrMalformed)
	}
	return claims, nil
}

// Text returns the token as one line, secret included.
func (t *Token) Text() string {
	return strings.Join([]string{
		tokenPrefix, encoding.EncodeToString(t.Public), encoding.EncodeToString(t.Pin), encoding.EncodeToString(t.Secret),
	}, ".")
}

// String identifies the token without revealing it, so a Token is safe to log.
func (t *Token) String() string { return fmt.Sprintf("token of %q", t.Claims.Name) }

// CheckExpiry returns ErrExpired, with the date, if the token has expired.
func (t *Token) CheckExpiry(now time.Time) error { return CheckExpiry(t.Claims.Expires, now) }

// CheckExpiry is [Token.CheckExpiry] for a server that has retained only the expiry time,
// in Unix milliseconds. Zero means never.
func CheckExpiry(expires int64, now time.Time) error {
	if expires != 0 && now.UnixMilli() >= expires {
		return fmt.Errorf("%w: it was valid until %s; issue a new one with `mooring token`",
			ErrExpired, time.UnixMilli(expires).UTC().Format(time.RFC3339))
	}
	return nil
}

// Name returns the name under which one Agent process connects. That is the token's name or,
// if several processes may use the token at once, an instance name under it.
func (t *Token) Name(instance uint64) string {
	if NamesInstances(t.Claims) {
		return name.Instance(t.Claims.Name, instance)
	}
	return t.Claims.Name
}

// NamesInstances reports whether each connection under these claims is reached by its instance name, and not by the token's.
func NamesInstances(c *wire.Claims) bool { return c.Shared || c.Temporary || !IsTerminal(c) }

// IsTerminal reports whether the holder of these claims is part of the fleet, and so has a presence, a login session and a mailbox.
func IsTerminal(c *wire.Claims) bool { return !HasRole(c) && c.Enrolment == nil }

// Proofs returns the MACs by which the two sides of a connection prove that they know the token's secret.
func (t *Token) Proofs(agentNonce, gatewayNonce []byte) (agent, gateway []byte) {
	return MAC(t.Secret, []byte("mooring agent"), agentNonce, gatewayNonce),
		MAC(t.Secret, []byte("mooring gateway"), agentNonce, gatewayNonce)
}
