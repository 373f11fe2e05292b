package stun

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/pion/stun/v3"
)

var (
	client = netip.MustParseAddrPort("203.0.113.7:40000")
	asked  = netip.MustParseAddrPort("192.0.2.1:3478")
	other  = netip.MustParseAddrPort("192.0.2.2:3479")
)

func binding(attrs ...stun.Setter) *stun.Message {
	return stun.MustBuild(append([]stun.Setter{stun.TransactionID, stun.BindingRequest}, attrs...)...)
}

func change(flags byte) stun.Setter {
	return stun.RawAttribute{Type: stun.AttrChangeRequest, Value: []byte{0, 0, 0, flags}}
}

func respond(t *testing.T, request *stun.Message, client, other netip.AddrPort) (Answer, *stun.Message) {
	t.Helper()
	answer, err := Respond(request.Raw, client, asked, other)
	response := &stun.Message{Raw: answer.Data}
	if err != nil || response.Decode() != nil || response.TransactionID != request.TransactionID {
		t.Fatalf("Respond = %v, %v", response, err)
	}
	return answer, response
}

func TestBindingTellsTheClientsAddress(t *testing.T) {
	for _, client := range []netip.AddrPort{client, netip.MustParseAddrPort("[2001:db8::7]:40000")} {
		_, response := respond(t, binding(stun.NewSoftware("x"), stun.NewUsername("u"), stun.Fingerprint), client, netip.AddrPort{})
		var got stun.XORMappedAddress
		if err := got.GetFrom(response); err != nil || got.String() != client.String() || stun.Fingerprint.Check(response) != nil {
			t.Errorf("%v is told %v, %v", client, got, err)
		}
	}
}

func TestBareRequestGetsTheFewestBytes(t *testing.T) {
	for other, want := range map[netip.AddrPort]int{{}: 32, other: 44} {
		if answer, _ := respond(t, binding(), client, other); len(answer.Data) != want {
			t.Errorf("with other address %v: %d bytes, want %d", other, len(answer.Data), want)
		}
	}
}

func TestChangeRequestChoosesTheOrigin(t *testing.T) {
	for flags, want := range map[byte]string{0: "192.0.2.1:3478", 2: "192.0.2.1:3479", 4: "192.0.2.2:3478", 6: "192.0.2.2:3479"} {
		answer, response := respond(t, binding(change(flags)), client, other)
		var origin stun.ResponseOrigin
		if err := origin.GetFrom(response); err != nil || origin.String() != want || answer.ChangeIP != (flags >= 4) || answer.ChangePort != (flags%4 == 2) {
			t.Errorf("flags %d: %+v from %v, %v; want %s", flags, answer, origin, err, want)
		}
	}
}

func TestWhatCannotBeDoneIsRefusedFromTheAddressAsked(t *testing.T) {
	responsePort := stun.RawAttribute{Type: stun.AttrResponsePort, Value: []byte{0, 80, 0, 0}}
	for attr, c := range map[stun.AttrType]struct {
		request *stun.Message
		other   netip.AddrPort
	}{
		stun.AttrChangeRequest: {binding(change(6)), netip.AddrPort{}},
		stun.AttrResponsePort:  {binding(change(6), responsePort), other},
	} {
		answer, response := respond(t, c.request, client, c.other)
		var code stun.ErrorCodeAttribute
		if err := code.GetFrom(response); err != nil || code.Code != 420 || answer.ChangeIP || answer.ChangePort {
			t.Errorf("%v: %+v, code %v, %v", attr, answer, code, err)
		}
		if listed, _ := response.Get(stun.AttrUnknownAttributes); !slices.Equal(listed, []byte{0, byte(attr)}) {
			t.Errorf("%v: it lists %x", attr, listed)
		}
	}
}

func TestAttributesThatRFC8489SaysToIgnore(t *testing.T) {
	for what, request := range map[string]*stun.Message{
		"known but unexpected":    binding(&stun.XORMappedAddress{IP: client.Addr().AsSlice()}, stun.CodeBadRequest),
		"after MESSAGE-INTEGRITY": binding(stun.NewShortTermIntegrity("p"), change(6), stun.RawAttribute{Type: 0x7fff}),
	} {
		if answer, response := respond(t, request, client, other); response.Type != stun.BindingSuccess || answer.ChangeIP {
			t.Errorf("%s: %v, %+v", what, response, answer)
		}
	}
}

func TestLengthMustMatchTheDatagram(t *testing.T) {
	if answer, err := Respond(append(binding().Raw, 0, 0, 0, 0), client, asked, other); err == nil {
		t.Errorf("got %x", answer.Data)
	}
}

func FuzzRespond(f *testing.F) {
	f.Add(binding().Raw)
	f.Add(binding(change(6), stun.Fingerprint).Raw)
	f.Add(stun.MustBuild(stun.TransactionID, stun.BindingSuccess).Raw)
	f.Fuzz(func(t *testing.T, request []byte) {
		answer, err := Respond(request, client, asked, other)
		if err != nil {
			return
		}
		if _, err := Respond(answer.Data, client, asked, other); err == nil || len(answer.Data) > len(request)+32 {
			t.Errorf("%x gets %x, which is too large or would be answered in turn", request, answer.Data)
		}
	})
}

func TestLimiterCountsASourceOrItsWholeSubnet(t *testing.T) {
	now := time.Unix(0, 0)
	l := NewLimiter(now, 10)
	allowed := func(after time.Duration, sources ...string) (n int) {
		for i := range 100 {
			if l.Allow(now.Add(after), netip.MustParseAddr(sources[i%len(sources)])) {
				n++
			}
		}
		return n
	}
	got := []int{allowed(0, "192.0.2.1"), allowed(time.Second/2, "192.0.2.1"), allowed(time.Hour, "2001:db8::1", "2001:db8::2")}
	if !slices.Equal(got, []int{10, 5, 10}) {
		t.Errorf("allowed %v", got)
	}
	if n := allowed(2*time.Hour, "192.0.2.1", "192.0.2.2", "192.0.2.3"); n <= 10 {
		t.Errorf("three sources together are allowed %d", n)
	}
}
