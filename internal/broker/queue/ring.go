package queue

// A ring is a circular list whose values are served round robin. Each value embeds its own
// ringNode, so adding and removing one takes constant time and allocates nothing.
type ring[T any] struct {
	head *ringNode[T]
}

// A ringNode is a value's position in at most one ring.
type ringNode[T any] struct {
	value      *T
	ring       *ring[T] // nil while it is in none
	prev, next *ringNode[T]
}

// front returns the value that is to be served next, or nil if the ring is empty.
func (r *ring[T]) front() *T {
	if r.head == nil {
		return nil
	}
	return r.head.value
}

// rotate moves the value at the front to the back.
func (r *ring[T]) rotate() { r.head = r.head.next }

// pushBack adds n at the back, and takes it out of any other ring. If n is in r already, it keeps its position.
func (r *ring[T]) pushBack(n *ringNode[T]) {
	if n.ring == r {
		return
	}
	n.unlink()
	n.ring = r
	if r.head == nil {
		r.head = n
		n.prev, n.next = n, n
		return
	}
	n.prev, n.next = r.head.prev, r.head
	n.prev.next = n
	n.next.prev = n
}

// unlink takes n out of its ring, if it is in one.
func (n *ringNode[T]) unlink() {
	r := n.ring
	if r == nil {
		return
	}
	n.prev.next = n.next
	n.next.prev = n.prev
	switch {
	case n.next == n:
		r.head = nil
	case r.head == n:
		r.head = n.next
	}
	*n = ringNode[T]{value: n.value}
}
