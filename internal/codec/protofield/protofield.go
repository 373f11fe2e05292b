// Package protofield reads the commonest kind of protobuf field faster than protowire does.
package protofield

import "google.golang.org/protobuf/encoding/protowire"

// Short returns the first field of b if, like most, that has a one-byte tag,
// holds under 16 KiB of bytes, and is whole. Otherwise n is 0.
func Short(b []byte) (field protowire.Number, value []byte, n int) {
	if len(b) < 3 || b[0]&0x87 != byte(protowire.BytesType) || b[0] < 8 {
		return 0, nil, 0
	}
	start, length := 2, int(b[1])
	if length >= 0x80 {
		start, length = 3, length&0x7f|int(b[2])<<7
	}
	n = start + length
	if length >= 1<<14 || n > len(b) {
		return 0, nil, 0
	}
	return protowire.Number(b[0] >> 3), b[start:n:n], n
}
