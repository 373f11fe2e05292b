package journal

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/cluster"
)

const (
	latestFormat = 2
	headerSize   = 2 + cluster.IDSize + 8
	// maxPiece leaves room within max_payload for our header and NATS's.
	maxPiece = cluster.MinPayload - 4<<10
)

// A commit is the pieces from one record with flagFirst to one with flagLast.
const (
	flagFirst = 1 << iota
	flagLast
	flagRelease // its writer owns the log no longer
	flagBodies  // its commit writes a body that several copies of a message share
)

// formatOf returns the lowest format that can hold a record. So an earlier release can still
// take a partition over during an upgrade, and refuses only a log that it would misread.
func formatOf(flags byte) byte {
	if flags&flagBodies != 0 {
		return 2
	}
	return 1
}

// flagsFor returns the flags that a commit needs because of one of its writes.
func flagsFor(w queue.Write) byte {
	if queue.IsBody(w.Key) && !w.Delete {
		return flagBodies
	}
	return 0
}

var (
	errDamaged = errors.New("it is damaged")
	errFormat  = errors.New("it has a format that this release cannot read; run the newer release that wrote it")
)

// A record is one message of the stream.
type record struct {
	flags  byte
	writer string // a Node's ID
	base   uint64 // the records from this one on hold all of the state
	piece  []byte
}

func (r record) append(b []byte) []byte {
	b = append(append(b, formatOf(r.flags), r.flags), r.writer...)
	return append(binary.BigEndian.AppendUint64(b, r.base), r.piece...)
}

func parseRecord(b []byte) (record, error) {
	switch {
	case len(b) > 0 && b[0] > latestFormat:
		return record{}, errFormat
	case len(b) < headerSize || b[0] != formatOf(b[1]):
		return record{}, errDamaged
	}
	return record{b[1], string(b[2 : 2+cluster.IDSize]), binary.BigEndian.Uint64(b[2+cluster.IDSize:]), b[headerSize:]}, nil
}

// appendWrite adds a key, 1 and a value, or a key and 0 to delete it.
func appendWrite(b []byte, w queue.Write) []byte {
	b = protowire.AppendBytes(b, w.Key)
	if w.Delete {
		return append(b, 0)
	}
	return protowire.AppendBytes(append(b, 1), w.Value)
}

// parseWrites returns writes that point into b.
func parseWrites(b []byte) (writes []queue.Write, err error) {
	for len(b) > 0 {
		key, n := protowire.ConsumeBytes(b)
		if n < 0 || n == len(b) || b[n] > 1 {
			return nil, errDamaged
		}
		w := queue.Write{Key: key, Delete: b[n] == 0}
		b = b[n+1:]
		if !w.Delete {
			w.Value, n = protowire.ConsumeBytes(b)
			if n < 0 {
				return nil, errDamaged
			}
			b = b[n:]
		}
		writes = append(writes, w)
	}
	return writes, nil
}
