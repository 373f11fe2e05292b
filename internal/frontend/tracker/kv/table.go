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
	if err != nil {
		panic(err) // the schema is constant
	}
	return &table{db: db, limit: limit}
}

func (r *row) valid(now time.Time) bool { return r != nil && r.Expires > now.UnixMilli() }

func first(txn *memdb.Txn, index string, args ...any) (*row, error) {
	found, err := txn.First(rows, index, args...)
	r, _ := found.(*row)
	return r, err
}

// get returns nil for a key that is absent or has expired.
func (t *table) get(now time.Time, key string) (*row, error) {
	r, err := first(t.db.Txn(false), "id", "/"+key)
	if !r.valid(now) {
		return nil, err
	}
	return r, nil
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
	defer txn.Abort()
	swept, err := sweep(txn, now)
	if err != nil {
		return err
	}
	stored, err := first(txn, "id", "/"+key)
	if err != nil {
		return err
	}
	size := t.size - swept
	old := stored
	if !old.valid(now) {
		old = nil
	}
	switch next := change(old); {
	case next == stored:
	case next == nil:
		size--
		err = txn.Delete(rows, stored)
	case stored != nil:
		err = txn.Insert(rows, next)
	case size >= t.limit:
		return Full
	default:
		size++
		err = txn.Insert(rows, next)
	}
	if err == nil {
		t.size = size
		txn.Commit()
	}
	return err
}

// sweep deletes up to sweepStep expired rows, and returns how many it deleted.
func sweep(txn *memdb.Txn, now time.Time) (swept int, err error) {
	for ; swept < sweepStep; swept++ {
		r, err := first(txn, "expires")
		if r == nil || r.valid(now) {
			return swept, err
		}
		if err := txn.Delete(rows, r); err != nil {
			return swept, err
		}
	}
	return swept, nil
}
