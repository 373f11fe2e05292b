package queue

// A rotation is a ring of members that take turns. Adding and removing one takes constant
// time and allocates nothing, because each member brings its own links.
type rotation[T any] struct {
	first *member[T]
}

// A member is a value's place in at most one rotation.
type member[T any] struct {
	value      *T
	in         *rotation[T] // or nil
	prev, next *member[T]
}

// front returns the value whose turn it is, or nil if the rotation is empty.
func (r *rotation[T]) front() *T {
	if r.first == nil {
		return nil
	}
	return r.first.value
}

// advance passes the turn on.
func (r *rotation[T]) advance() { r.first = r.first.next }

// add gives m the last turn, and takes it out of any other rotation. If m is in r already, it keeps its place.
func (r *rotation[T]) add(m *member[T]) {
	if m.in == r {
		return
	}
	m.leave()
	m.in = r
	if r.first == nil {
		r.first, m.prev, m.next = m, m, m
		return
	}
	m.prev, m.next = r.first.prev, r.first
	m.prev.next = m
	m.next.prev = m
}

// leave takes m out of its rotation, if it is in one.
func (m *member[T]) leave() {
	r := m.in
	if r == nil {
		return
	}
	m.prev.next = m.next
	m.next.prev = m.prev
	switch {
	case m.next == m:
		r.first = nil
	case r.first == m:
		r.first = m.next
	}
	m.in, m.prev, m.next = nil, nil, nil
}
