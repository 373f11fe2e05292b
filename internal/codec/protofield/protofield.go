// Package protofield decodes the most common kind of protobuf field faster than protowire does.
// It is separate from package codec because pkg/wire uses it, and codec imports pkg/wire.
package protofield

import "google.golang.org/protobuf/encoding/protowire"

// Short decodes the first field of b, and returns its number, its value and its encoded size n.
// It handles only a complete length-delimited field with a one-byte tag and a value under 16 KiB.
// For any other input n is 0, and the caller falls back to protowire.
func Short(b []byte) (field protowire.Number, value []byte, n int) {
	// The mask 0x87 selects the tag's continuation bit and its wire type. A tag under 8 has the invalid field number 0.
	if len(b) < 3 || b[0]&0x87 != byte(protowire.BytesType) || b[0] < 8 {
		return 0, nil, 0
	}
	start, length := 2, int(b[1])
	if length >= 0x80 { // the length has a second byte
		start = 3
		length = length&0x7f | int(b[2])<<7
	}
	n = start + length
	if length >= 1<<14 || n > len(b) {
		return 0, nil, 0
	}
	return protowire.Number(b[0] >> 3), b[start:n:n], n
}
