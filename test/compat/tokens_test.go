package compat

import (
	"bytes"
	"crypto/x509"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const issued = 1_600_000_000_000

var claims = map[string]*wire.Claims{
	"cam":      {Name: "cam"},
	"door":     {Name: "door", Send: []string{"cam", "queue:door-*"}, Receive: []string{"topic:news"}},
	"billing":  {Name: "billing", Shared: true},
	"admin":    {Name: "admin", Admin: true},
	"server":   {Name: "mooring/login", Server: true, Shared: true},
	"visitor":  {Name: "visitor", Temporary: true},
	"leased":   {Name: "leased", Expires: issued + century.Milliseconds(), Lease: century.Milliseconds()},
	"expired":  {Name: "expired", Expires: issued + 1000},
	"revoked":  {Name: "revoked"},
	"old":      {Name: "on-the-old-key"},
	"next":     {Name: "on-the-next-key"},
	"operator": {Name: "ops", Role: wire.Role_ROLE_OPERATOR, Scope: []string{"acme/*"}},
	"console":  {Name: "mooring/console", Temporary: true, Role: wire.Role_ROLE_VIEWER, OnBehalfOf: "ops"},
	"bridge":   {Name: "other", Bridge: true},
	"factory": {
		Name: "factory", Send: []string{"topic:{name}/*"},
		Enrolment: &wire.Enrolment{Names: []string{"acme/*"}, Limit: 2, Lease: century.Milliseconds()},
	},
}

var (
	nonce       = bytes.Repeat([]byte{1}, 16)
	otherNonce  = bytes.Repeat([]byte{2}, 16)
	fingerprint = bytes.Repeat([]byte{3}, 32)
)

// freezeTokens makes a key in the middle of its second rotation, which has a line of every kind.
func freezeTokens(t *testing.T, r release) {
	key := rig.Must(rig.Must(rig.Must(token.NewKey().Add()).Promote()).Add())
	rig.Check(t, os.Mkdir(r.path("data"), 0o755))
	rig.Check(t, os.WriteFile(r.path("data/cluster.key"), []byte(key.Text()+"\n"), 0o600))
	var tokens, derived sheet
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		tokens = append(tokens, line{name, rig.Must(maker(key, name).Issue(claims[name], time.UnixMilli(issued))).Text()})
	}
	r.save(t, "tokens.txt", tokens)

	cam := r.token("cam")
	mine, theirs := cam.Proofs(nonce, otherNonce)
	derived.add("proofs", append(mine, theirs...))
	derived.add("voucher", rig.Must(proto.Marshal(cam.Vouch(fingerprint))))
	derived.add("renewal", rig.Must(cam.Seal(r.token("leased"))))
	derived.add("authority", rig.Must(key.CACertificate()).Raw)
	derived.add("devices", rig.Must(token.ParseKey(key.All()[2].Text())).DeviceSecret())
	r.save(t, "derived.txt", derived)
}

func maker(key *token.Key, name string) *token.Key {
	return key.All()[map[string]int{"next": 1, "old": 2}[name]]
}

func TestTokensOpenTheGateway(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		s := newFixture(t, r).withData().start()
		for _, l := range r.sheet("tokens.txt") {
			want := proto.CloneOf(claims[l.label])
			want.KeyId, want.Issued = maker(r.key(), l.label).ID(), issued
			if got := r.token(l.label).Claims; !proto.Equal(got, want) {
				t.Errorf("the token %s holds %v, want %v", l.label, got, want)
			}
			if want.Enrolment != nil { // It cannot connect, and expectFleet enrols with it.
				continue
			}
			a, err := agent.Connect(s.Ctx, s.config(l.label))
			if l.label == "expired" || l.label == "revoked" {
				if !errors.Is(err, agent.ErrRefused) || !strings.Contains(err.Error(), l.label) {
					t.Errorf("the %s token: %v", l.label, err)
				}
				continue
			}
			rig.Check(t, err)
			if !strings.HasPrefix(a.Name(), want.Name) || (a.Name() != want.Name) != (want.Shared || want.Temporary || token.HasRole(want)) {
				t.Errorf("the token %s gives the name %s", l.label, a.Name())
			}
			a.Close()
		}
	})
}

func TestWhatFollowsFromAKeyStays(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		key, cam, derived := r.key(), r.token("cam"), r.sheet("derived.txt")
		if mine, theirs := cam.Proofs(nonce, otherNonce); !bytes.Equal(append(mine, theirs...), derived.get("proofs").bytes()) {
			t.Error("the proofs of a link have changed")
		}
		var voucher wire.Voucher
		rig.Check(t, proto.Unmarshal(derived.get("voucher").bytes(), &voucher))
		if key.CheckVoucher(&voucher, fingerprint).GetName() != "cam" {
			t.Error("a peer's voucher is not believed")
		}
		if renewed, err := cam.Unseal(derived.get("renewal").bytes()); err != nil || renewed.Claims.Name != "leased" {
			t.Errorf("a renewal gives %v, %v", renewed, err)
		}
		alone := rig.Must(token.ParseKey(key.All()[2].Text())) // as before any rotation
		if want := derived.get("devices").bytes(); !bytes.Equal(key.DeviceSecret(), want) || !bytes.Equal(alone.DeviceSecret(), want) {
			t.Error("the secret behind devices' codes has changed")
		}
		trusted := x509.NewCertPool() // as by a STOMP client or a browser
		trusted.AddCert(rig.Must(x509.ParseCertificate(derived.get("authority").bytes())))
		shown := rig.Must(key.Certify([]string{"mq.example.com"}, time.Now().Add(-time.Hour), time.Now().Add(time.Hour)))
		_, err := rig.Must(x509.ParseCertificate(shown.Certificate[0])).Verify(x509.VerifyOptions{Roots: trusted, DNSName: "mq.example.com"})
		rig.Check(t, err)
	})
}

func TestEveryClaimIsFrozen(t *testing.T) {
	frozen := make(map[protoreflect.Name]bool)
	for _, r := range releases(t) {
		for _, l := range r.sheet("tokens.txt") {
			for f := range r.token(l.label).Claims.ProtoReflect().Range {
				frozen[f.Name()] = true
			}
		}
	}
	expectEveryField(t, new(wire.Claims), frozen)
}

func expectEveryField(t *testing.T, m proto.Message, frozen map[protoreflect.Name]bool) {
	fields := m.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if f := fields.Get(i); !frozen[f.Name()] {
			t.Errorf("no fixture has %s; %s", f.FullName(), addASet)
		}
	}
}

const addASet = "have TestFreeze write one, and add a set as docs/compatibility.md says"
