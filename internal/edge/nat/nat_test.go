package nat

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/testkit/seeded"

	"github.com/mooring/mooring/pkg/wire"
)

func TestNumbersAreThoseOnTheWire(t *testing.T) {
	same := func(ours, prefix, theirs string) {
		want := strings.ToUpper(strings.NewReplacer("-", "_", "unknown", "unspecified").Replace(ours))
		if theirs != prefix+want {
			t.Errorf("%s is %s on the wire", ours, theirs)
		}
	}
	for k := range Kinds {
		same(k.String(), "NAT_KIND_", wire.NatKind(k).String())
	}
	for b := range Behaviors {
		same(b.String(), "NAT_BEHAVIOR_", wire.NatBehavior(b).String())
	}
}

func TestVerdictAsJSON(t *testing.T) {
	got, err := json.Marshal(Verdict{NAT: Yes, Mapping: AddressDependent})
	if want := `{"kind":"unknown","nat":true,"firewall":"unknown","mapping":"address-dependent","filtering":"unknown"}`; string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestExplanationNamesTheRemedyOnlyWhenSomethingIsUnknown(t *testing.T) {
	for k := Open; k < Kinds; k++ {
		if text := (Verdict{Kind: k, Mapping: EndpointIndependent, Filtering: AddressDependent}).Explain(); text == "" || strings.Contains(text, "alt-host") {
			t.Errorf("%v: %q", k, text)
		}
	}
	if text := (Verdict{NAT: Yes}).Explain(); !strings.Contains(text, "--alt-host") {
		t.Errorf("unknown: %q", text)
	}
}

func TestMissingEvidenceIsNeverGuessed(t *testing.T) {
	local, public, elsewhere := netip.MustParseAddrPort("10.0.0.2:5"), netip.MustParseAddrPort("192.0.2.1:5"), netip.MustParseAddrPort("192.0.2.1:6")
	for name, c := range map[string]struct {
		seen Evidence
		want Verdict
	}{
		"nothing":                {Evidence{}, Verdict{}},
		"no NAT, no filter test": {Evidence{Local: public, Public: public}, Verdict{NAT: No, Mapping: EndpointIndependent}},
		"a dead second address":  {Evidence{Local: local, Public: public, FromOtherPort: Yes, FromOtherAddress: No}, Verdict{NAT: Yes, Firewall: No}},
		"half a mapping test":    {Evidence{Local: local, Public: public, AtOtherAddress: elsewhere}, Verdict{Kind: Symmetric, NAT: Yes}},
	} {
		if got := c.seen.Verdict(); got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

func TestSearchSettlesJustBelowAnyTimeout(t *testing.T) {
	const usual, floor = 16 * time.Second, 2 * time.Second
	seeded.Check(t, func(t *rapid.T) {
		ceiling := time.Duration(rapid.IntRange(0, 600).Draw(t, "ceiling")) * time.Second
		s := NewSearch(usual, floor, ceiling)
		for _, seconds := range rapid.SliceOfN(rapid.IntRange(3, 1000), 1, 3).Draw(t, "timeouts") {
			timeout, safe := time.Duration(seconds)*time.Second, false
			for trials := 0; s.Silence() > 0; trials++ {
				s.Record(s.Silence() < timeout)
				if trials > 16 || safe && s.Heartbeat() >= timeout {
					t.Fatalf("at trial %d: %+v", trials, s)
				}
				safe = s.Heartbeat() < timeout
			}
			limit := max(ceiling, usual)
			if got := s.Heartbeat(); got >= timeout || got > limit || got < min(timeout*7/10, limit*4/5) && got != floor {
				t.Fatalf("settled on %v for a timeout of %v", got, timeout)
			}
			s.Reopen()
		}
	})
}
