package token

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mooring/mooring/pkg/wire"
)

func TestWhatANewerReleaseMadeIsRefusedAsSuch(t *testing.T) {
	key := NewKey()
	tok := issue(t, key, &wire.Claims{Name: "cam"})
	laterToken, laterKey := strings.Replace(tok.Text(), "1.", "2.", 1), strings.Replace(key.Text(), "1.", "10.", 1)
	_, ofToken := Parse(laterToken)
	_, ofKey := ParseKey(key.Text() + "\nnext:" + laterKey)
	tok.Public = protowire.AppendVarint(protowire.AppendTag(tok.Public, 99, protowire.VarintType), 1)
	_, ofClaim := key.Open(tok.Public)
	for what, err := range map[string]error{"token": ofToken, "key": ofKey, "claim": ofClaim} {
		if !strings.Contains(fmt.Sprint(err), "newer release") || what != "key" && !errors.Is(err, ErrMalformed) {
			t.Errorf("a later %s: %v", what, err)
		}
	}
	if _, err := Parse(tok.Text()); err != nil {
		t.Errorf("an Agent only passes claims on, yet refuses a new one: %v", err)
	}
	if got := Redact(laterToken + " " + laterKey); got != "mooring2.(hidden) mooring-key10.(hidden)" {
		t.Errorf("redacted as %s", got)
	}
}
