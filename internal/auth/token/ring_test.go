package token_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// rotation returns a key before and after each step of two rotations, as servers would read it.
func rotation(t testing.TB) []*token.Key {
	keys := []*token.Key{token.NewKey()}
	for range 2 {
		for _, step := range []func(*token.Key) (*token.Key, error){(*token.Key).Add, (*token.Key).Promote, (*token.Key).Retire} {
			next, err := step(keys[len(keys)-1])
			rig.Check(t, err)
			next, err = token.ParseKey("\ufeff" + strings.ReplaceAll(next.Text(), "\n", " \r\n"))
			rig.Check(t, err)
			keys = append(keys, next)
		}
	}
	return keys
}

func TestServersOneStepApartAgree(t *testing.T) {
	keys, now := rotation(t), time.Now()
	for i, from := range keys {
		issued, err := from.Issue(&wire.Claims{Name: "a"}, now)
		rig.Check(t, err)
		signed := noise.NewSigner(from, "test").Sign(wire.DatagramSigned, 1, new(serverpb.LoadReport), 0)
		for j, to := range keys {
			opened, err := to.Open(issued.Public)
			accepted := err == nil && bytes.Equal(opened.Secret, issued.Secret)
			believed := noise.NewSigner(to, "test").Verify(signed, new(serverpb.LoadReport)) == nil
			if apart := max(i-j, j-i); believed != accepted || apart <= 1 && !accepted || apart > 4 && accepted {
				t.Errorf("from step %d to %d: accepted %v, believed %v", i, j, accepted, believed)
			}
			if j < i && to.RenewIn(issued.Claims, now) != nil {
				t.Errorf("step %d would renew a token of step %d backwards", j, i)
			}
		}
		if !bytes.Equal(from.DeviceSecret(), keys[0].DeviceSecret()) {
			t.Errorf("step %d has changed the devices' codes", i)
		}
	}
}

func TestARenewalIsReadOnlyByItsHolderAndNeverGoesBack(t *testing.T) {
	keys, now := rotation(t), time.Now()
	held, err := keys[2].Issue(&wire.Claims{Name: "a", Send: []string{"b"}, Expires: 1, Lease: 5000}, now.Add(-time.Hour))
	rig.Check(t, err)
	renewed, err := keys[1].Renew(held.Claims, now)
	rig.Check(t, err)
	if c := renewed.Claims; c.KeyId != keys[2].ID() || c.Issued != held.Claims.Issued || c.Expires != now.UnixMilli()+5000 || c.Send[0] != "b" {
		t.Errorf("renewed as %v", c)
	}
	sealed, err := held.Seal(renewed)
	rig.Check(t, err)
	if got, err := held.Unseal(sealed); err != nil || got.Text() != renewed.Text() || bytes.Contains(sealed, []byte("mooring1")) {
		t.Errorf("Unseal = %v, %v", got, err)
	}
	if _, err := renewed.Unseal(sealed); err == nil {
		t.Error("another token can read it")
	}
}

func TestUnclearKeysAndStepsOutOfTurnAreRefused(t *testing.T) {
	a, b, many := token.NewKey().Text(), token.NewKey().Text(), ""
	for range token.MaxKeys {
		many += ",old:" + token.NewKey().Text()
	}
	for text, want := range map[string]string{a + "\n" + b: "unclear", a + " new:" + b: "unclear", "old:" + a: "not a cluster key", a + " OLD:" + a: "twice", a + many: "limit"} {
		if _, err := token.ParseKey(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), a) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	keys := rotation(t)
	for i, step := range []func() (*token.Key, error){keys[0].Promote, keys[1].Add, keys[1].Retire} {
		if _, err := step(); err == nil {
			t.Errorf("step %d was taken", i)
		}
	}
}

func FuzzKeyRing(f *testing.F) {
	for _, key := range rotation(f) {
		f.Add(key.Text())
	}
	f.Add("\xaa: Ⱥ: İ:") // labels whose length changes with their letter case
	f.Fuzz(func(t *testing.T, text string) {
		if key, err := token.ParseKey(text); err == nil {
			if again, err := token.ParseKey(key.Text()); err != nil || again.Text() != key.Text() {
				t.Errorf("it does not read back: %v", err)
			}
		}
	})
}
