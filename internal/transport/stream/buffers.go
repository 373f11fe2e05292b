package stream

import (
	"slices"
	"sync"
	"unsafe"
)

const (
	// smallRead is the size of the buffer that a read starts with, and that a blocked read holds.
	smallRead = 4 << 10
	// largeRead is the size that a read goes on with when the small buffer fills up.
	largeRead = 64 << 10
	// largeWrite fits a large read after the gateway has added the sender's name to its frames.
	// The pooled buffer of 80 KiB fits that much under TLS.
	largeWrite = 76 << 10
)

// Buffers are pooled, so that an idle connection holds none. They come in several sizes,
// because one message to a topic takes a buffer for each of very many connections at once.
var (
	sizes = [...]int{512, 1 << 10, 2 << 10, smallRead, 8 << 10, 16 << 10, 32 << 10, 80 << 10, 160 << 10, 320 << 10}
	// The pools hold pointers to the first byte, since putting a slice in a pool allocates.
	pools [len(sizes)]sync.Pool
)

// GetBuffer returns an empty buffer with capacity for size bytes.
func GetBuffer(size int) []byte {
	class, _ := slices.BinarySearch(sizes[:], size)
	if class == len(sizes) {
		return make([]byte, 0, size)
	}
	if first, ok := pools[class].Get().(*byte); ok {
		return unsafe.Slice(first, sizes[class])[:0]
	}
	return make([]byte, 0, sizes[class])
}

// PutBuffer returns a buffer to its pool. It accepts any buffer that is no longer in use.
func PutBuffer(buf []byte) {
	if class, ok := slices.BinarySearch(sizes[:], cap(buf)); ok {
		pools[class].Put(unsafe.SliceData(buf))
	}
}

// enlarge moves the contents of buf to a buffer with capacity for size bytes.
func enlarge(buf []byte, size int) []byte {
	larger := append(GetBuffer(size), buf...)
	PutBuffer(buf)
	return larger
}
