package session

import (
	"slices"
	"testing"
)

func TestOldSessionsEndDoesNotRemoveItsSuccessor(t *testing.T) {
	table := NewTable()
	old, successor := &Session{Name: "cam", Serial: 1}, &Session{Name: "cam", Serial: 2}
	table.Put(old)
	table.Put(successor)
	table.Remove(old)
	if table.Get("cam") != successor {
		t.Errorf("Get = %v, want the successor", table.Get("cam"))
	}
	table.Remove(successor)
	if table.Get("cam") != nil {
		t.Error("the successor is still there")
	}
}

func TestNameIsNotFoundByItsPrefix(t *testing.T) {
	table := NewTable()
	table.Put(&Session{Name: "cam1"})
	if got := table.Get("cam"); got != nil {
		t.Errorf("Get = %v", got)
	}
}

func TestSnapshotIsOrderedAndFixed(t *testing.T) {
	table := NewTable()
	for _, name := range []string{"b", "ab", "a"} {
		table.Put(&Session{Name: name})
	}
	snapshot := table.Snapshot()
	table.Put(&Session{Name: "c"})
	table.Remove(table.Get("a"))
	var names []string
	for s := range snapshot {
		names = append(names, s.Name)
	}
	if !slices.Equal(names, []string{"a", "ab", "b"}) {
		t.Errorf("snapshot holds %q", names)
	}
}
