package token

import (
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

// Why a token is not accepted.
var (
	ErrMalformed = errors.New("malformed token")
	ErrForeign   = errors.New("the token is from another cluster")
	ErrExpired   = errors.New("the token has expired")
	ErrRevoked   = errors.New("the token has been revoked")
)

// A Token lets its holder act under one name.
type Token struct {
	Claims *wire.Claims
	Public []byte // the encoded claims, which servers are shown
	Pin    []byte // the hash of the gateways' certificate authority
	Secret []byte // never sent; servers derive it from Public
}

// Issue makes a token with the given claims, stamped with the key and now.
func (k *Key) Issue(claims *wire.Claims, now time.Time) (*Token, error) {
	if err := checkClaims(claims); err != nil {
		return nil, err
	}
	claims = proto.CloneOf(claims)
	claims.KeyId, claims.Issued = k.id, now.UnixMilli()
	public, err := proto.Marshal(claims)
	if err != nil {
		return nil, err
	}
	if len(public) > MaxClaims {
		return nil, fmt.Errorf("name and grants take %d bytes, limit %d; use * to cover several destinations", len(public), MaxClaims)
	}
	return &Token{Claims: claims, Public: public, Pin: k.pin(), Secret: mac(k.tokens, public)}, nil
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
	return nil
}

// Open decodes the claims that a client shows and derives the secret that goes
// with them. The claims are mere assertions until the client proves that secret,
// and only then is it worth telling it the result of CheckExpiry.
func (k *Key) Open(public []byte) (*Token, error) {
	claims, err := decodeClaims(public)
	if err != nil {
		return nil, err
	}
	maker := k.find(claims.KeyId)
	if maker == nil {
		return nil, fmt.Errorf("%w: made with key %08x, but this server has %v; issue a token from this cluster's key", ErrForeign, claims.KeyId, k)
	}
	if len(claims.ProtoReflect().GetUnknown()) > 0 { // a server that skipped a claim might grant what that forbids
		return nil, fmt.Errorf("%w: it has a claim that this server does not know; if a newer release made it, upgrade the server, or else copy the line again", ErrMalformed)
	}
	return &Token{Claims: claims, Public: public, Secret: mac(maker.tokens, public)}, nil
}

// Parse reads the text that Text wrote. It ignores surrounding space.
func Parse(text string) (*Token, error) {
	if later.MatchString(trim(text)) {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, errLater)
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

// String names the token without giving it away.
func (t *Token) String() string { return fmt.Sprintf("token of %q", t.Claims.Name) }

// CheckExpiry returns ErrExpired, with the date, once the token's time is up.
func (t *Token) CheckExpiry(now time.Time) error { return CheckExpiry(t.Claims.Expires, now) }

// CheckExpiry is for a server that has kept only the time.
func CheckExpiry(expires int64, now time.Time) error {
	if expires != 0 && now.UnixMilli() >= expires {
		return fmt.Errorf("%w: it was valid until %s; issue a new one with `mooring token`",
			ErrExpired, time.UnixMilli(expires).UTC().Format(time.RFC3339))
	}
	return nil
}

// Name returns what one run of an Agent is called: the token's name, or an
// instance name under it if the token serves many at once.
func (t *Token) Name(instance uint64) string {
	if t.Claims.Shared || t.Claims.Temporary {
		return name.Instance(t.Claims.Name, instance)
	}
	return t.Claims.Name
}

// Proofs returns what each side of a link shows to prove that it knows the secret.
func (t *Token) Proofs(agentNonce, gatewayNonce []byte) (agent, gateway []byte) {
	return mac(t.Secret, []byte("mooring agent"), agentNonce, gatewayNonce),
		mac(t.Secret, []byte("mooring gateway"), agentNonce, gatewayNonce)
}
