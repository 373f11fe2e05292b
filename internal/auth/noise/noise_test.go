package noise

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/seeded"
	"github.com/mooring/mooring/pkg/wire"
)

func newToken() *token.Token {
	return rig.Must(token.NewKey().Issue(&wire.Claims{Name: "cam"}, time.Now()))
}

// handshake returns an Initiator, the second message for it, and the server's channel.
func handshake(t *testing.T) (*Initiator, []byte, *Channel) {
	tok := newToken()
	initiator := rig.Must(Initiate(7, tok, Ephemeral{1: 1}, nil))
	answer, server, err := rig.Must(Respond(7, tok, Ephemeral{1: 2}, initiator.First)).Finish(nil)
	if err != nil || len(answer) != AnswerOverhead {
		t.Fatalf("answer of %d bytes, %v", len(answer), err)
	}
	return initiator, answer[wire.DatagramHeaderSize:], server
}

func TestHandshakeIsBoundToSecretClaimsAndSession(t *testing.T) {
	tok, other := newToken(), newToken()
	first := rig.Must(Initiate(7, tok, Ephemeral{1: 1}, nil)).First
	_, secret := Respond(7, &token.Token{Public: tok.Public, Secret: other.Secret}, Ephemeral{}, first)
	_, claims := Respond(7, &token.Token{Public: other.Public, Secret: tok.Secret}, Ephemeral{}, first)
	_, session := Respond(8, tok, Ephemeral{}, first)
	for _, err := range []error{secret, claims, session} {
		if !errors.Is(err, ErrForged) {
			t.Errorf("secret: %v, claims: %v, session: %v", secret, claims, session)
		}
	}
}

func TestAHandshakeSurvivesForgedAnswers(t *testing.T) {
	initiator, second, _ := handshake(t)
	for _, forged := range [][]byte{nil, second[:40], make([]byte, len(second)), bytes.Repeat([]byte{9}, len(second))} {
		if _, _, err := initiator.Finish(forged); !errors.Is(err, ErrForged) {
			t.Errorf("Finish(%x) = %v", forged, err)
		}
	}
	if _, _, err := initiator.Finish(second); err != nil {
		t.Error(err)
	}
}

func TestDatagramOpensOnceAndOnlyUnaltered(t *testing.T) {
	initiator, second, server := handshake(t)
	_, client, _ := initiator.Finish(second)
	sealed := client.Seal(nil, &wire.Pulse{Try: 3}, wire.EchoSize)
	var got wire.Pulse
	for i := range sealed {
		altered := bytes.Clone(sealed)
		altered[i] ^= 1
		if _, err := server.Open(altered, &got); !errors.Is(err, ErrForged) {
			t.Errorf("with byte %d altered: %v", i, err)
		}
	}
	if _, err := client.Open(bytes.Clone(sealed), &got); !errors.Is(err, ErrForged) {
		t.Errorf("sent back to its sender: %v", err)
	}
	if _, err := server.Open(bytes.Clone(sealed), &got); err != nil || got.Try != 3 {
		t.Errorf("Open = %v, %v", &got, err)
	}
	if _, err := server.Open(sealed, &got); !errors.Is(err, ErrReplayed) {
		t.Errorf("a second time: %v", err)
	}
}

func TestWindowAgreesWithASet(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var w replayWindow
		seen, top := make(map[uint64]bool), uint64(0)
		for _, counter := range rapid.SliceOfN(rapid.Uint64Range(0, 200), 20, 200).Draw(t, "counters") {
			want := !seen[counter] && counter+64 > top
			if w.fresh(counter) != want {
				t.Fatalf("fresh(%d) = %v, with %d the highest", counter, !want, top)
			}
			if want {
				w.add(counter)
				seen[counter], top = true, max(top, counter)
			}
		}
	})
}

func TestSignatureHoldsForOneKeyAndPurpose(t *testing.T) {
	key := token.NewKey()
	signed := NewSigner(key, "a").Sign(wire.DatagramSigned, 1, &serverpb.LoadReport{Load: 5}, 100)
	var got serverpb.LoadReport
	if err := NewSigner(key, "a").Verify(signed, &got); err != nil || got.Load != 5 || len(signed) != 100 {
		t.Errorf("%d bytes verify as %v, %v", len(signed), &got, err)
	}
	if NewSigner(key, "b").Verify(signed, &got) == nil || NewSigner(token.NewKey(), "a").Verify(signed, &got) == nil ||
		NewSigner(key, "a").Verify(signed[:20], &got) == nil {
		t.Error("a wrong signature passes")
	}
}
