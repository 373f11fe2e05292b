package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"regexp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// passwordLength gives 100 random bits. Nobody can search those, so a stored hash needs no salt and need not be slow.
	passwordLength = 20
	// maxLookUps limits the passwords that are being looked up at once, since anyone can cause a look-up.
	// A further client waits for its turn, for up to lookUpWait.
	maxLookUps = 128
	lookUpWait = 2 * time.Second
)

var (
	// errWrongPassword is the same whether or not the name exists.
	errWrongPassword = refusal("the user name or the password is wrong; check both, or issue a new password with `mooring password`")
	errNoUser        = refusal("this password goes with a user name; give the name that it was issued to")
	errUnknownForm   = refusal(fmt.Sprintf("%v or password: want the line that `mooring token` prints, "+
		"or the %d letters and digits that `mooring password` prints", token.ErrMalformed, passwordLength))
)

// isGenerated reports whether a text has the form of a generated password. A mistyped one still has.
var isGenerated = regexp.MustCompile(fmt.Sprintf(`^[A-Za-z0-9]{%d}$`, passwordLength)).MatchString

// NewPassword returns a random password, and the hash that is stored in its place.
func NewPassword() (password string, hash []byte) {
	password = rand.Text()[:passwordLength]
	return password, hashPassword(password)
}

func hashPassword(password string) []byte {
	hash := sha256.Sum256([]byte(password))
	return hash[:]
}

// checkPassword tells the client the real cause of a refusal only if the password is right.
func (a *Authenticator) checkPassword(user, password string) (*wire.Claims, *wire.Failure) {
	if user == "" {
		return nil, errNoUser
	}
	if a.checkHolder(user) != nil {
		return nil, errWrongPassword
	}
	entry, failure := a.lookUpInTurn(user)
	if failure != nil {
		return nil, errUnavailable
	}
	stored := entry.GetCredential()
	if subtle.ConstantTimeCompare(hashPassword(password), stored.GetPasswordHash()) != 1 {
		cause := "the password is wrong; copy it again, or issue a new one with `mooring password`"
		if len(stored.GetPasswordHash()) == 0 {
			cause = "a client gave a password, and the name has none; issue one with `mooring password`"
		}
		a.OnRefusal(user, cause)
		return nil, errWrongPassword
	}
	claims := proto.CloneOf(stored.Claims)
	if failure := a.CheckStillValid(claims, claims.Expires, time.Now()); failure != nil {
		return nil, a.refuse(user, failure)
	}
	return claims, nil
}

// lookUpInTurn asks the Registry once fewer than maxLookUps other calls do. Callers are served in the order of their arrival.
func (a *Authenticator) lookUpInTurn(name string) (*registrypb.RegistryEntry, *wire.Failure) {
	select {
	case a.lookUps <- struct{}{}:
	case <-time.After(lookUpWait):
		return nil, errUnavailable
	}
	defer func() { <-a.lookUps }()
	return a.Registry.LookUp(name)
}
