package token

import (
	"bytes"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

func FuzzToken(f *testing.F) {
	key := newKey(make([]byte, keySize))
	issued, err := key.Issue(&wire.Claims{Name: "door", Send: []string{"queue:*"}, Expires: 5000, Lease: 2000}, time.UnixMilli(1))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(issued.Text(), issued.Public)
	f.Add("\ufeff "+issued.Text()+"\r\n", []byte{})
	f.Fuzz(func(t *testing.T, text string, public []byte) {
		if shown, err := key.Open(public); err == nil {
			MaySend(shown.Claims, text)
			MayReceive(shown.Claims, shown.Name(1), text)
			if bytes.Equal(shown.Secret, issued.Secret) != bytes.Equal(public, issued.Public) {
				t.Errorf("the claims %v go with the secret of others", shown.Claims)
			}
		}
		if named, err := key.Issue(&wire.Claims{Name: text}, time.Now()); err == nil && Redact(named.Text()) != tokenPrefix+".(hidden)" {
			t.Errorf("Redact leaves some of the token of %q", text)
		}
		parsed, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(parsed.Text()); err != nil || again.Text() != parsed.Text() {
			t.Errorf("its own text does not read back: %v", err)
		}
	})
}
