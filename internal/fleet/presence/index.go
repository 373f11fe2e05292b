package presence

import (
	"slices"
	"strings"

	"github.com/hashicorp/go-memdb"

	"github.com/mooring/mooring/internal/fleet/label"
)

// A labelIndex finds the terminals that have a label. Readers take no lock, and see a change whole or not at all.
//
// It has one row for each label, and none for a terminal. go-memdb takes some 500 bytes for a key, and most labels are shared by many terminals.
type labelIndex struct{ db *memdb.MemDB }

// A posting is a row of the index. It is never changed, only replaced.
type posting struct {
	label     *label.Label
	terminals []*terminal // in the order of their names
}

const (
	postingTable = "postings"
	byLabel      = "id" // go-memdb requires this name.
)

func newLabelIndex() labelIndex {
	db, err := memdb.NewMemDB(&memdb.DBSchema{Tables: map[string]*memdb.TableSchema{
		postingTable: {Name: postingTable, Indexes: map[string]*memdb.IndexSchema{
			byLabel: {Name: byLabel, Unique: true, Indexer: labelIndexer{}},
		}},
	}})
	mustWork(err)
	return labelIndex{db: db}
}

// mustWork takes an error of go-memdb, which fails only if the schema or its indexer is wrong.
func mustWork(err error) {
	if err != nil {
		panic(err)
	}
}

// A labelIndexer gives go-memdb the key of a posting.
type labelIndexer struct{}

func (labelIndexer) FromArgs(args ...any) ([]byte, error) {
	return labelKey(args[0].(label.Label)), nil
}

func (labelIndexer) FromObject(row any) (bool, []byte, error) {
	return true, labelKey(*row.(*posting).label), nil
}

func labelKey(l label.Label) []byte { return []byte(l.Key + "\x00" + l.Value + "\x00") }

// find returns a label's posting, which is empty if no terminal has the label.
func (x labelIndex) find(l label.Label) *posting {
	row, err := x.db.Txn(false).First(postingTable, byLabel, l)
	mustWork(err)
	if row == nil {
		return &posting{label: new(l)}
	}
	return row.(*posting)
}

// An indexChange collects changes, so that each posting is replaced only once. The zero value is not usable; see newChange.
type indexChange struct {
	index    labelIndex
	postings map[label.Label]*postingChange
}

type postingChange struct {
	before  *posting
	added   []*terminal
	removed map[*terminal]bool
}

func (x labelIndex) newChange() indexChange {
	return indexChange{index: x, postings: make(map[label.Label]*postingChange)}
}

func (c indexChange) of(l label.Label) *postingChange {
	change := c.postings[l]
	if change == nil {
		change = &postingChange{before: c.index.find(l)}
		c.postings[l] = change
	}
	return change
}

// relabel notes that a terminal is to have other labels, and returns its new registration. Each terminal may change once in an indexChange.
func (c indexChange) relabel(t *terminal, labels map[string]string) *registration {
	for _, l := range t.registration.all() {
		if labels[l.Key] == l.Value {
			continue
		}
		change := c.of(*l)
		if change.removed == nil {
			change.removed = make(map[*terminal]bool)
		}
		change.removed[t] = true
	}
	r := new(registration)
	r.labels = r.few[:0]
	for key, value := range labels {
		change := c.of(label.Label{Key: key, Value: value})
		r.labels = append(r.labels, change.before.label)
		if t.registration.value(key) != value {
			change.added = append(change.added, t)
		}
	}
	return r
}

func (c indexChange) commit() {
	txn := c.index.db.Txn(true)
	defer txn.Commit()
	for _, change := range c.postings {
		if len(change.added)+len(change.removed) == 0 {
			continue
		}
		after := &posting{label: change.before.label, terminals: change.apply()}
		if len(after.terminals) > 0 {
			mustWork(txn.Insert(postingTable, after))
		} else {
			mustWork(txn.Delete(postingTable, after))
		}
	}
}

// apply returns the posting's terminals after the change.
func (c *postingChange) apply() []*terminal {
	byName := func(a, b *terminal) int { return strings.Compare(a.name, b.name) }
	slices.SortFunc(c.added, byName)
	rest := c.before.terminals
	merged := make([]*terminal, 0, len(rest)+len(c.added))
	for _, t := range c.added {
		n, _ := slices.BinarySearchFunc(rest, t, byName)
		merged = append(append(merged, rest[:n]...), t)
		rest = rest[n:]
	}
	return slices.DeleteFunc(append(merged, rest...), func(t *terminal) bool { return c.removed[t] })
}
