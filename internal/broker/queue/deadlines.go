package queue

import "github.com/google/btree"

// deadlines holds values by the time at which each is due. Its zero value is empty.
type deadlines[T any] struct {
	tree *btree.BTreeG[deadline[T]]
}

type deadline[T any] struct {
	at    int64
	id    uint64 // tells the values with the same time apart
	value T
}

func (d *deadlines[T]) add(at int64, id uint64, value T) {
	if d.tree == nil {
		d.tree = btree.NewG(treeDegree, func(a, b deadline[T]) bool { return a.at < b.at || a.at == b.at && a.id < b.id })
	}
	d.tree.ReplaceOrInsert(deadline[T]{at: at, id: id, value: value})
}

// remove does nothing if no value has this time and id.
func (d *deadlines[T]) remove(at int64, id uint64) {
	if d.tree != nil {
		d.tree.Delete(deadline[T]{at: at, id: id})
	}
}

// first returns the earliest deadline, if there is any.
func (d *deadlines[T]) first() (_ deadline[T], ok bool) {
	if d.tree == nil {
		return deadline[T]{}, false
	}
	return d.tree.Min()
}

func (d *deadlines[T]) count() int {
	if d.tree == nil {
		return 0
	}
	return d.tree.Len()
}

// wait returns the milliseconds from now to the first deadline, but no more than most.
func (d *deadlines[T]) wait(now, most int64) int64 {
	if first, ok := d.first(); ok {
		return min(first.at-now, most)
	}
	return most
}

// fire calls handle for the first value while that is due and more allows it. The call must remove the value, or use up what more allows.
func (d *deadlines[T]) fire(now int64, more func() bool, handle func(T)) {
	for first, ok := d.first(); ok && first.at <= now && more(); first, ok = d.first() {
		handle(first.value)
	}
}
