package queue

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/mooring/mooring/internal/common/name"
)

// A Store is an ordered map that survives a crash.
type Store interface {
	// Get returns nil for a key that is absent.
	Get(key []byte) ([]byte, error)
	// Scan visits the keys with the prefix in order, from start if that is not nil, until
	// visit returns false. The key and the value are valid only during the call of visit.
	Scan(prefix, start []byte, visit func(key, value []byte) (more bool)) error
	// Commit makes all the writes, in order, or none of them. With sync, it returns only
	// once they and all earlier ones would survive a loss of power.
	Commit(writes []Write, sync bool) error
	// CheckSpace returns an error if no new message should be stored. Commits still succeed then.
	CheckSpace() error
}

// A Write sets a key or, with Delete, removes it.
type Write struct {
	Key, Value []byte
	Delete     bool
	Frees      int // about how many bytes it makes reclaimable
}

// The first byte of a key tells the kind of record. Each comment gives the rest of the key, and the value.
const (
	bodyPrefix     = "b" // + number → an envelope that the copies of a topic's message share
	entryPrefix    = "e" // + number → storepb.Page
	receivedPrefix = "i" // + partition → storepb.Mark with the last outbox entry received from there
	sessionPrefix  = "j" // + instance name → storepb.SessionRecord
	packetIDPrefix = "k" // + instance name, 0, packet id in 2 bytes → nothing; its client has yet to release that id
	messagePrefix  = "m" // + number → the page's envelopes, each after its offset and its length
	counterKey     = "n" // → Engine.counter, in 8 bytes
	outboxPrefix   = "o" // + partition, number → storepb.Letter, an outbox entry
	replicaPrefix  = "p" // + name → storepb.QueueRecord with the binding of another partition's queue
	queuePrefix    = "q" // + name → storepb.QueueRecord
	revokedPrefix  = "r" // + time, name → nothing; with the time in the key, no record can undo a later one
	dedupPrefix    = "s" // + instance name, 0, chain → storepb.Mark, a deduplication record
	retainedPrefix = "u" // + topic → storepb.RetainedRecord
	valuePrefix    = "v" // + topic → the envelope of its retained value
	willPrefix     = "w" // + the name by which a client is reached → storepb.WillRecord
)

// The Engine leaves the keys with these prefixes to package fleet. The large ones are outside the range of
// the messages' keys, so that reclaiming the space of consumed messages does not rewrite them.
const (
	TrackerPrefix   = "T" // + name → registrypb.TrackerUpdate
	RegistryPrefix  = "a" // + name → registrypb.RegistryEntry
	EnrolmentPrefix = "l" // + an enrolment token's name, 0, its time of issue → its count; then + a name → nothing
	RecordPrefix    = "t" // + name → wire.Terminal, through WriteRecord
	SegmentPrefix   = "y" // See package history for this and the next.
	ChunkPrefix     = "z"
)

// Format is the version of the keys and records that an Engine writes. A store of an earlier format is a valid one of this.
const Format = 5

// FormatOf returns the first format whose releases can serve a partition that has a key's kind of record.
// The records that format 5 adds need none, because an earlier release leaves them as they are.
func FormatOf(key []byte) int {
	prefix := string(key[:min(len(key), 1)])
	if (prefix == queuePrefix || prefix == replicaPrefix) && name.IsSessionQueue(string(key[1:])) {
		return 4
	}
	switch prefix {
	case bodyPrefix:
		return 2
	case replicaPrefix, retainedPrefix, valuePrefix, willPrefix:
		return 3
	case sessionPrefix, packetIDPrefix:
		return 4
	}
	return 1
}

// numberSize is the length of a number in a key.
const numberSize = 8

// numberKey returns the prefix followed by the number, big-endian so that keys sort by number.
func numberKey(prefix string, number uint64) []byte {
	key := append(make([]byte, 0, 1+numberSize), prefix...)
	return binary.BigEndian.AppendUint64(key, number)
}

var errDamaged = errors.New("it is damaged")

// ReadAll calls read with each record that has the prefix, until read fails. It passes the key without the prefix.
func ReadAll(store Store, prefix string, read func(key, value []byte) error) error {
	var readErr error
	err := store.Scan([]byte(prefix), nil, func(key, value []byte) bool {
		readErr = read(key[len(prefix):], value)
		if readErr != nil {
			readErr = fmt.Errorf("record %q: %w", key, readErr)
		}
		return readErr == nil
	})
	return errors.Join(err, readErr)
}
