// Package session provides the table in which a login server keeps its logged-in terminals. The
// table is indexed by name with go-memdb, so a reader can take a snapshot without blocking writers.
//
// A write to the table costs many times more than answering a heartbeat. A login server therefore
// writes a row only when a terminal logs in or out, or its address or NAT changes, and keeps the
// deadlines that every heartbeat moves elsewhere.
package session

import (
	"iter"
	"net/netip"
	"time"

	"github.com/hashicorp/go-memdb"

	"github.com/mooring/mooring/pkg/wire"
)

// A Session is one terminal's login session, and one row of a [Table]. Do not change a Session
// that is in a Table, since snapshots share it. Put a changed copy instead.
type Session struct {
	Name   string         // the token's name, or an instance name if the token is shared
	ID     uint64         // the session id that the terminal's datagrams carry
	Serial uint64         // rises with each login to one server, so it tells the newer of two sessions
	Since  time.Time      // when the terminal logged in
	Public netip.AddrPort // where its datagrams come from
	RTT    time.Duration  // the round-trip time when the row was written

	// What the terminal has found out about its NAT.
	Kind               wire.NatKind
	Mapping, Filtering wire.NatBehavior
}

const (
	table  = "sessions"
	byName = "id" // go-memdb's name for the primary index
)

// A Table holds at most one Session for each name. It is safe for concurrent use.
type Table struct{ db *memdb.MemDB }

// NewTable returns an empty Table.
func NewTable() *Table {
	return &Table{must(memdb.NewMemDB(&memdb.DBSchema{Tables: map[string]*memdb.TableSchema{
		table: {Name: table, Indexes: map[string]*memdb.IndexSchema{
			byName: {Name: byName, Unique: true, Indexer: nameIndex{}},
		}},
	}}))}
}

// Get returns the session with the given name, or nil.
func (t *Table) Get(name string) *Session {
	s, _ := must(t.db.Txn(false).First(table, byName, name)).(*Session)
	return s
}

// Put adds s, in place of any session of the same name.
func (t *Table) Put(s *Session) {
	txn := t.db.Txn(true)
	must(s, txn.Insert(table, s))
	txn.Commit()
}

// Remove deletes the session with s's name, unless that has another Serial. The end of an old
// session thus does not remove the one that replaced it.
func (t *Table) Remove(s *Session) {
	txn := t.db.Txn(true)
	if held, _ := must(txn.First(table, byName, s.Name)).(*Session); held != nil && held.Serial == s.Serial {
		must(s, txn.Delete(table, held))
	}
	txn.Commit()
}

// Snapshot returns the sessions as they are at this call, in name order.
// It copies nothing, and iterating over it blocks no writer.
func (t *Table) Snapshot() iter.Seq[*Session] {
	txn := t.db.Txn(false)
	return func(yield func(*Session) bool) {
		rows := must(txn.Get(table, byName))
		for row := rows.Next(); row != nil; row = rows.Next() {
			if !yield(row.(*Session)) {
				return
			}
		}
	}
}

// nameIndex is memdb.StringFieldIndex without its reflection.
type nameIndex struct{}

func (nameIndex) FromObject(row any) (bool, []byte, error) {
	return true, []byte(row.(*Session).Name + "\x00"), nil
}

func (nameIndex) FromArgs(args ...any) ([]byte, error) {
	return []byte(args[0].(string) + "\x00"), nil
}

// must panics on an error from go-memdb. Those arise only from misuse of the schema.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
