// Package serverpb is the part of the protocol that only servers write: the types
// generated from servers.proto, and the answers that both UDP tiers give.
package serverpb

import (
	"net/netip"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mooring/mooring/pkg/wire"
)

// FitStrings returns as many of the first strings as a repeated field can hold in room bytes.
func FitStrings(list []string, room int) []string {
	for i, s := range list {
		room -= 1 + protowire.SizeBytes(len(s))
		if room < 0 {
			return list[:i]
		}
	}
	return list
}

// NewRefusal returns the datagram that turns down request id.
func NewRefusal(id uint64, reason wire.RefusalReason) []byte {
	return wire.NewDatagram(wire.DatagramRefusal, id, &wire.Refusal{Reason: reason}, 0)
}

// NewReflection returns the answer to reflect request id, which came from the given address.
func NewReflection(id uint64, from netip.AddrPort) []byte {
	return wire.NewDatagram(wire.DatagramReflection, id, &wire.Reflection{Public: wire.AppendAddress(nil, from)}, 0)
}
