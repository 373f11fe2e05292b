// Package codec reads and writes the Envelope and the Content of package wire in
// place, for the paths that every message takes. Its tests hold it to what protobuf does.
package codec

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
)

// Every field number is under 16, so every tag takes one byte.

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
