// Package serverpb holds the messages that only servers send: the types generated from
// servers.proto, and the answers that both the balancer and the login server give.
package serverpb

import (
	"net/netip"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mooring/mooring/pkg/wire"
)

// FitStrings returns the longest prefix of list that encodes, as a repeated field, in at most space bytes.
func FitStrings(list []string, space int) []string {
	for i, s := range list {
		space -= 1 + protowire.SizeBytes(len(s))
		if space < 0 {
			return list[:i]
		}
	}
	return list
}

// NewRefusal returns the datagram that refuses the request with the given id.
func NewRefusal(id uint64, reason wire.RefusalReason) []byte {
	return wire.NewDatagram(wire.DatagramRefusal, id, &wire.Refusal{Reason: reason}, 0)
}

// NewReflection returns the answer to a reflect request: the address that the request came from.
func NewReflection(id uint64, from netip.AddrPort) []byte {
	return wire.NewDatagram(wire.DatagramReflection, id, &wire.Reflection{Public: wire.AppendAddress(nil, from)}, 0)
}
