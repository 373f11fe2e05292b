package kv

import (
	"math"
	"time"

	"github.com/hashicorp/go-memdb"
)

const (
	rows  = "rows" // the name of the only table in the database
	never = math.MaxInt64
	// sweepStep bounds the expired rows that one write removes.
	sweepStep = 16
)

// A row is never changed once it is in the table.
type row struct {
	ID      string // a slash and then the key, because go-memdb cannot index an empty string
	Value   [valueSize]byte
	Expires int64 // Unix milliseconds
}

// A table holds the keys and values. It is safe for concurrent use. It needs no timer, because
// reads ignore expired rows and each write removes a few.
type table struct {
	db    *memdb.MemDB
	limit int
	size  int // guarded by the write transaction
}

func newTable(limit int) *table {
	db, err := memdb.NewMemDB(&memdb.DBSchema{Tables: map[string]*memdb.TableSchema{rows: {
		Name: rows,
		Indexes: map[string]*memdb.IndexSchema{
			"id":      {Name: "id", Unique: true, Indexer: &memdb.StringFieldIndex{Field: "ID"}},
			"expires": {Name: "expires", Indexer: &memdb.IntFieldIndex{Field: "Expires"}},
		},
	}}})
	check(err)
	return &table{db: db, limit: limit}
}

// check panics on an error from go-memdb. Those arise only from misuse of the schema, which is constant.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// ifValid returns r, or nil if r is nil or has expired.
func (r *row) ifValid(now time.Time) *row {
	if r == nil || r.Expires <= now.UnixMilli() {
		return nil
	}
	return r
}

func first(txn *memdb.Txn, index string, args ...any) *row {
	found, err := txn.First(rows, index, args...)
	check(err)
	r, _ := found.(*row)
	return r
}

// get returns nil for a key that is absent or has expired.
func (t *table) get(now time.Time, key string) *row {
	return first(t.db.Txn(false), "id", "/"+key).ifValid(now)
}

// add inserts a key unless it is already present. A life of 0 means that the key never expires.
func (t *table) add(now time.Time, key string, value [valueSize]byte, life time.Duration) error {
	return t.write(now, key, func(old *row) *row {
		switch {
		case old != nil:
			return old
		case life == 0:
			return &row{ID: "/" + key, Value: value, Expires: never}
		}
		return &row{ID: "/" + key, Value: value, Expires: now.Add(life).UnixMilli()}
	})
}

// set changes the value of a key if it is present, and leaves its expiry as it is.
func (t *table) set(now time.Time, key string, value [valueSize]byte) error {
	return t.write(now, key, func(old *row) *row {
		if old == nil {
			return nil
		}
		return &row{ID: old.ID, Value: value, Expires: old.Expires}
	})
}

func (t *table) delete(now time.Time, key string) error {
	return t.write(now, key, func(*row) *row { return nil })
}

// write replaces a key's row with the result of change. The argument of change is nil if the key
// is absent or has expired, and a nil result deletes the key.
func (t *table) write(now time.Time, key string, change func(old *row) *row) error {
	txn := t.db.Txn(true)
	defer txn.Commit()
	t.sweep(txn, now)
	stored := first(txn, "id", "/"+key)
	switch next := change(stored.ifValid(now)); {
	case next == stored:
	case next == nil:
		t.size--
		check(txn.Delete(rows, stored))
	case stored != nil:
		check(txn.Insert(rows, next))
	case t.size >= t.limit:
		return Full
	default:
		t.size++
		check(txn.Insert(rows, next))
	}
	return nil
}

// sweep deletes up to sweepStep expired rows.
func (t *table) sweep(txn *memdb.Txn, now time.Time) {
	for range sweepStep {
		r := first(txn, "expires")
		if r == nil || r.ifValid(now) != nil {
			return
		}
		t.size--
		check(txn.Delete(rows, r))
	}
}
