package session_test

import (
	"fmt"
	"net/netip"

	"github.com/mooring/mooring/pkg/session"
)

// A terminal logs in again from a new address. The end of its old session leaves the new one alone.
func ExampleTable() {
	table := session.NewTable()
	old := &session.Session{Name: "door", Serial: 1, Public: netip.MustParseAddrPort("203.0.113.7:40000")}
	table.Put(old)
	table.Put(&session.Session{Name: "door", Serial: 2, Public: netip.MustParseAddrPort("198.51.100.9:50000")})
	table.Remove(old)

	fmt.Println(table.Get("door").Public)
	// Output:
	// 198.51.100.9:50000
}

// A snapshot does not show later changes.
func ExampleTable_Snapshot() {
	table := session.NewTable()
	table.Put(&session.Session{Name: "door", Serial: 1})
	table.Put(&session.Session{Name: "camera", Serial: 2})
	snapshot := table.Snapshot()
	table.Put(&session.Session{Name: "bell", Serial: 3})

	for s := range snapshot {
		fmt.Println(s.Name)
	}
	// Output:
	// camera
	// door
}
