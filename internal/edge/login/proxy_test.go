package login

import (
	"net/netip"
	"testing"

	"github.com/mooring/mooring/pkg/wire"
)

// Not every version of the terminal recognises a proxy, so the server checks the verdict too.
func TestNATReportedFromBehindAProxyIsRecordedAsUnknown(t *testing.T) {
	for reported, want := range map[wire.NatKind]wire.NatKind{
		wire.NatKind_NAT_KIND_SYMMETRIC: wire.NatKind_NAT_KIND_UNSPECIFIED,
		wire.NatKind_NAT_KIND_OPEN:      wire.NatKind_NAT_KIND_OPEN, // the address is the terminal's own
	} {
		b := newBench()
		b.path.Remote = netip.MustParseAddrPort("172.17.0.1:40000")
		channel := b.session(1)
		b.take(channel.Seal(nil, &wire.Pulse{Purpose: wire.Purpose_PURPOSE_HEARTBEAT, Kind: reported}, wire.EchoSize))
		if got := b.sessions.byID[1].row.Kind; got != want {
			t.Errorf("%v is recorded as %v, want %v", reported, got, want)
		}
	}
}
