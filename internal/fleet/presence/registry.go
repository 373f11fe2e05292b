package presence

import (
	"iter"

	"github.com/hashicorp/go-memdb"

	"github.com/mooring/mooring/internal/fleet/label"
)

// A registration is what the registry says about a terminal. It is never changed, so it is also a row of the index.
type registration struct {
	terminal *terminal
	labels   label.Set
}

// These name the index's table and its indexes.
const (
	labelledTable = "labelled"
	byName        = "id" // go-memdb requires this name.
	byLabel       = "label"
)

// newIndex returns an empty index of the registrations that have labels.
func newIndex() *memdb.MemDB {
	index, err := memdb.NewMemDB(&memdb.DBSchema{Tables: map[string]*memdb.TableSchema{
		labelledTable: {Name: labelledTable, Indexes: map[string]*memdb.IndexSchema{
			byName:  {Name: byName, Unique: true, Indexer: nameIndexer{}},
			byLabel: {Name: byLabel, Indexer: labelIndexer{}},
		}},
	}})
	mustWork(err)
	return index
}

// mustWork takes an error of go-memdb, which fails only if the schema or an indexer is wrong.
func mustWork(err error) {
	if err != nil {
		panic(err)
	}
}

// These indexers take the place of go-memdb's own, which use reflection and need a map of labels.
type (
	nameIndexer  struct{}
	labelIndexer struct{}
)

func (nameIndexer) FromArgs(args ...any) ([]byte, error) { return []byte(args[0].(string)), nil }

func (nameIndexer) FromObject(row any) (bool, []byte, error) {
	return true, []byte(row.(*registration).terminal.name), nil
}

func (labelIndexer) FromArgs(args ...any) ([]byte, error) {
	return labelKey(args[0].(label.Label)), nil
}

func (labelIndexer) FromObject(row any) (bool, [][]byte, error) {
	var keys [][]byte
	for _, l := range row.(*registration).labels {
		keys = append(keys, labelKey(l))
	}
	return true, keys, nil
}

func labelKey(l label.Label) []byte { return []byte(l.Key + "\x00" + l.Value + "\x00") }

// Register marks names as registered, and replaces their labels. Calls of Register and Unregister must not overlap.
func (table *Table) Register(all map[string]label.Set) {
	txn := table.index.Txn(true)
	defer txn.Commit()
	for client, labels := range all {
		table.mu.Lock()
		t := table.findOrCreate(client)
		if t == nil {
			table.mu.Unlock()
			continue
		}
		before := t.registration
		if before == nil {
			table.registered++
		}
		t.registration = &registration{terminal: t, labels: labels}
		after := t.registration
		table.mu.Unlock()

		if len(labels) > 0 {
			mustWork(txn.Insert(labelledTable, after))
		} else if before != nil && len(before.labels) > 0 {
			mustWork(txn.Delete(labelledTable, before))
		}
	}
}

// Unregister takes a name out of the registry. Its presence stays, if it has ever been online.
func (table *Table) Unregister(client string) {
	table.mu.Lock()
	defer table.mu.Unlock()
	t := table.find(client)
	if t == nil || t.registration == nil {
		return
	}
	if len(t.registration.labels) > 0 {
		txn := table.index.Txn(true)
		mustWork(txn.Delete(labelledTable, t.registration))
		txn.Commit()
	}
	t.registration = nil
	table.registered--
	if !t.wasEverOnline() {
		table.terminals.Delete(t)
	}
}

// WasEverOnline reports whether the Table knows of a client that has used the name, alone or under a shared token.
func (table *Table) WasEverOnline(client string) bool {
	table.mu.Lock()
	defer table.mu.Unlock()
	return table.find(client).wasEverOnline() || table.shared[client] != nil
}

// labelled yields the terminals that have a label, in the order of their names. It holds the lock as all does.
func (table *Table) labelled(l label.Label) iter.Seq[*terminal] {
	return func(yield func(*terminal) bool) {
		rows, err := table.index.Txn(false).Get(labelledTable, byLabel, l)
		mustWork(err)
		for more := true; more; {
			table.mu.Lock()
			for i := 0; i < searchBatch && more; i++ {
				row, found := rows.Next().(*registration)
				more = found && yield(row.terminal)
			}
			table.mu.Unlock()
		}
	}
}
