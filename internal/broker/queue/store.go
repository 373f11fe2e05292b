package queue

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// A Store is an ordered map that survives a crash.
type Store interface {
	// Get returns nil for a key that is absent.
	Get(key []byte) ([]byte, error)
	// Scan visits the keys with the prefix, in order from start if that is not nil,
	// until visit says no. Its arguments are valid only during the call.
	Scan(prefix, start []byte, visit func(key, value []byte) (more bool)) error
	// Commit makes all the writes or none, in order. With sync, it returns only
	// once they and all earlier ones would survive a loss of power.
	Commit(writes []Write, sync bool) error
	// CheckSpace says why no new message should be stored, if so. Commits still succeed.
	CheckSpace() error
}

// A Write sets a key or, with Delete, removes it.
type Write struct {
	Key, Value []byte
	Delete     bool
	Frees      int // about how many bytes it makes reclaimable
}

// The first byte of each key.
const (
	bodyPrefix     = "b" // + number → an envelope that the copies of a topic's message share
	entryPrefix    = "e" // + number → record.Page
	receivedPrefix = "i" // + partition → record.Mark of its last letter
	messagePrefix  = "m" // + number → the page's envelopes, each after its offset and its length
	counterKey     = "n" // → 8 bytes
	outboxPrefix   = "o" // + partition, number → record.Letter
	queuePrefix    = "q" // + name → record.QueueRecord
	revokedPrefix  = "r" // + time, name → nothing; with the time in the key, no record can undo a later one
	markPrefix     = "s" // + instance name, 0, destination → record.Mark
	// RecordPrefix starts the keys that the Engine leaves to its callers.
	RecordPrefix = "t"
)

func numberKey(prefix string, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), prefix...), number)
}

var errDamaged = errors.New("it is damaged")

// ReadAll calls read with each record of a kind, whose key it gives without the prefix, until that fails.
func ReadAll(store Store, prefix string, read func(key, value []byte) error) error {
	var failed error
	err := store.Scan([]byte(prefix), nil, func(key, value []byte) bool {
		failed = read(key[len(prefix):], value)
		if failed != nil {
			failed = fmt.Errorf("record %q: %w", key, failed)
		}
		return failed == nil
	})
	return errors.Join(err, failed)
}
