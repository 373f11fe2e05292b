// Package codec holds all the protobuf that Mooring reads or writes by hand. It does that only on the
// paths that every message takes, where it saves allocations and copies. numbers.go lists the field
// numbers, and the tests hold the results to what the protobuf library does.
//
// The packages below this one are the generated types that only Mooring's own programs use:
//
//   - meshpb and partitionpb go between gateways.
//   - serverpb goes between login servers, balancers and gateways.
//   - peerpb goes between two Agents.
//   - storepb is what the queues store.
//
// protofield is a quick reader of short fields, which this package shares with pkg/wire.
package codec

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
)

// As in protobuf, these functions leave out a field that is empty or zero.

func sizeBytes(length int) int {
	if length == 0 {
		return 0
	}
	return 1 + protowire.SizeBytes(length)
}

func sizeNumber(v uint64) int {
	if v == 0 {
		return 0
	}
	return 1 + protowire.SizeVarint(v)
}

func appendBytes[T string | []byte](b []byte, field protowire.Number, v T) []byte {
	return append(appendLength(b, field, len(v)), v...)
}

func appendLength(b []byte, field protowire.Number, length int) []byte {
	if length == 0 {
		return b
	}
	return binary.AppendUvarint(append(b, byte(field)<<3|byte(protowire.BytesType)), uint64(length))
}

func appendNumber(b []byte, field protowire.Number, v uint64) []byte {
	if v == 0 {
		return b
	}
	return binary.AppendUvarint(append(b, byte(field)<<3|byte(protowire.VarintType)), v)
}
