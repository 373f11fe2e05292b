package stream

import (
	"slices"
	"sync"
	"unsafe"
)

const (
	smallRead = 4 << 10  // what a link waits on
	largeRead = 64 << 10 // what it goes on with while reads come back full
	// largeWrite takes a large read after the gateway has stamped its frames. The
	// largest buffer has room for that under TLS.
	largeWrite = 76 << 10
)

// Buffers are lent, so that an idle link holds none, and in several sizes, since a
// topic's message takes one for each of very many links at once.
var (
	sizes = [...]int{512, 1 << 10, 2 << 10, smallRead, 8 << 10, 16 << 10, 32 << 10, 80 << 10}
	pools [len(sizes)]sync.Pool // of pointers to the first byte, which unlike slices need no allocation
)

// Borrow returns an empty buffer with room for size bytes.
func Borrow(size int) []byte {
	class, _ := slices.BinarySearch(sizes[:], size)
	if class == len(sizes) {
		return make([]byte, 0, size)
	} else if first, ok := pools[class].Get().(*byte); ok {
		return unsafe.Slice(first, sizes[class])[:0]
	}
	return make([]byte, 0, sizes[class])
}

// GiveBack takes any buffer that nobody uses any more.
func GiveBack(buf []byte) {
	if class, ok := slices.BinarySearch(sizes[:], cap(buf)); ok {
		pools[class].Put(unsafe.SliceData(buf))
	}
}

// enlarge moves the contents of buf to a buffer with room for size bytes.
func enlarge(buf []byte, size int) []byte {
	larger := append(Borrow(size), buf...)
	GiveBack(buf)
	return larger
}
