package socket

import (
	"encoding/binary"
	"fmt"
	"io"
)

// WriteDatagram sends a datagram over a stream, prefixed with its length in two bytes.
func WriteDatagram(w io.Writer, b []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(b))), b...))
	return err
}

// ReadDatagram reads what WriteDatagram wrote.
func ReadDatagram(r io.Reader) ([]byte, error) {
	var size uint16
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > BufferSize {
		return nil, fmt.Errorf("datagram of %d bytes, limit %d", size, BufferSize)
	}
	b := make([]byte, size)
	_, err := io.ReadFull(r, b)
	return b, err
}
