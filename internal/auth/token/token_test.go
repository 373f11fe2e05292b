package token

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func issue(t *testing.T, k *Key, claims *wire.Claims) *Token {
	t.Helper()
	tok, err := k.Issue(claims, epoch)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

func TestAnyTierDerivesTheSecretFromTheKeyAlone(t *testing.T) {
	key := NewKey()
	tok, err := Parse("\ufeff " + issue(t, key, &wire.Claims{Name: "cam"}).Text() + " \r\n")
	if err != nil {
		t.Fatal(err)
	}
	same, err := ParseKey("\ufeff" + key.Text() + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	opened, err := same.Open(tok.Public)
	if err != nil || !bytes.Equal(opened.Secret, tok.Secret) {
		t.Fatalf("Open = %v, %v; want the token's secret", opened, err)
	}
	forged, err := same.Open(bytes.Replace(tok.Public, []byte("cam"), []byte("dam"), 1))
	if err != nil || bytes.Equal(forged.Secret, tok.Secret) {
		t.Fatalf("altered claims kept their secret (%v)", err)
	}
	if _, err := NewKey().Open(tok.Public); !errors.Is(err, ErrForeign) {
		t.Fatalf("another key: %v, want ErrForeign", err)
	}
}

func TestEveryTruncationIsMalformed(t *testing.T) {
	text := issue(t, NewKey(), &wire.Claims{Name: "cam"}).Text()
	for n := range len(text) {
		if _, err := Parse(text[:n]); !errors.Is(err, ErrMalformed) {
			t.Fatalf("%d bytes: %v, want ErrMalformed", n, err)
		}
	}
}

func TestExpiry(t *testing.T) {
	tok := issue(t, NewKey(), &wire.Claims{Name: "cam", Expires: epoch.Add(time.Hour).UnixMilli()})
	if err := tok.CheckExpiry(epoch.Add(time.Hour - time.Millisecond)); err != nil {
		t.Error(err)
	}
	if err := tok.CheckExpiry(epoch.Add(time.Hour)); !errors.Is(err, ErrExpired) {
		t.Errorf("at the hour: %v, want ErrExpired", err)
	}
}

func TestReservedNamesAreNotIssued(t *testing.T) {
	for _, reserved := range []string{"mooring/gateway", "jt808/1", "topic:x"} {
		if _, err := NewKey().Issue(&wire.Claims{Name: reserved}, epoch); !errors.Is(err, name.ErrInvalid) {
			t.Errorf("Issue(%q) = %v, want ErrInvalid", reserved, err)
		}
	}
}

func TestPrintingHidesSecrets(t *testing.T) {
	key := NewKey()
	got := fmt.Sprintf("%v, %+v", key, issue(t, key, &wire.Claims{Name: "cam"}))
	if want := fmt.Sprintf(`key %08x, token of "cam"`, key.ID()); got != want {
		t.Errorf("printed %s, want %s", got, want)
	}
}

func TestGrants(t *testing.T) {
	open := &wire.Claims{Name: "cam"}
	narrow := &wire.Claims{Name: "cam", Send: []string{"billing", "queue:bill*"}, Receive: []string{"topic:news"}}
	admin := &wire.Claims{Name: "root", Admin: true}
	self, other := name.Instance("cam", 1), name.Instance("billing", 2)
	for _, c := range []struct {
		claims *wire.Claims
		dest   string
		want   string
	}{
		{open, "door", "send"},
		{open, "queue:jobs", "send receive"},
		{open, name.Presence, "receive"},
		{open, name.DeadLetters, ""},
		{open, name.Subscription("door", "d"), ""},
		{narrow, "cam", "send receive"},
		{narrow, "billing2", ""},
		{narrow, other, "send"},
		{narrow, "queue:bills", "send"},
		{narrow, "topic:news", "receive"},
		{narrow, name.Temporary(name.Queue, self, 1), "send receive"},
		{narrow, name.Temporary(name.Queue, other, 1), "send"},
		{admin, "cam", "send receive"},
		{admin, name.Presence, "receive"},
	} {
		var got []string
		if MaySend(c.claims, c.dest) {
			got = append(got, "send")
		}
		if MayReceive(c.claims, self, c.dest) {
			got = append(got, "receive")
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%v on %s: may %v, want %q", c.claims, c.dest, got, c.want)
		}
	}
}

func TestTLSTrustsThePinnedAuthorityAlone(t *testing.T) {
	key := NewKey()
	tok := issue(t, key, &wire.Claims{Name: "cam"})
	serverTLS := func(k *Key) *tls.Config {
		config, err := k.ServerTLS()
		if err != nil {
			t.Fatal(err)
		}
		return config
	}
	handshake := func(config *tls.Config) error {
		near, far := net.Pipe()
		defer near.Close()
		go func() {
			defer far.Close()
			_ = tls.Server(far, config).Handshake()
		}()
		return tls.Client(near, tok.ClientTLS()).Handshake()
	}
	if err := handshake(serverTLS(key)); err != nil {
		t.Errorf("own gateway: %v", err)
	}
	impostor := serverTLS(NewKey())
	if err := handshake(impostor); !errors.Is(err, ErrForeign) {
		t.Errorf("foreign gateway: %v, want ErrForeign", err)
	}
	impostor.Certificates[0].Certificate[1] = serverTLS(key).Certificates[0].Certificate[1]
	if err := handshake(impostor); !errors.Is(err, ErrForeign) {
		t.Errorf("foreign certificate beside a copy of the authority's: %v, want ErrForeign", err)
	}
}
