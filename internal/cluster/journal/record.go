package journal

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/cluster"
)

const (
	latestFormat = queue.Format
	headerSize   = 2 + cluster.IDSize + 8
	// maxFragment leaves space within max_payload for the record's header and NATS's headers.
	maxFragment = cluster.MinPayload - 4<<10
)

// A commit consists of the fragments from a record with flagFirst to a record with flagLast.
const (
	flagFirst = 1 << iota
	flagLast
	flagRelease // The writer gives up the log.
	flagBodies  // The commit writes a body that several copies of a message share.
	flagModel2  // The commit writes a retained value, a will or the replica of a pattern.
	flagSession // The commit writes a session, or a session's queue.
)

// formatOf returns the lowest format that can hold a record. So an earlier release can still
// take a partition over during an upgrade, and refuses only a log that it would misread.
func formatOf(flags byte) byte {
	switch {
	case flags&flagSession != 0:
		return 4
	case flags&flagModel2 != 0:
		return 3
	case flags&flagBodies != 0:
		return 2
	}
	return 1
}

// flagsFor returns the flags that a commit needs because of one of its writes.
func flagsFor(w queue.Write) byte {
	if w.Delete {
		return 0
	}
	return [...]byte{2: flagBodies, 3: flagModel2, 4: flagSession}[queue.FormatOf(w.Key)]
}

var (
	errDamaged = errors.New("it is damaged")
	errFormat  = errors.New("it has a format that this release cannot read; run the newer release that wrote it")
)

// A record is one message of the stream.
type record struct {
	flags    byte
	writer   string // a Node's ID
	base     uint64 // the records from this number on hold all live data
	fragment []byte
}

func (r record) append(b []byte) []byte {
	b = append(append(b, formatOf(r.flags), r.flags), r.writer...)
	return append(binary.BigEndian.AppendUint64(b, r.base), r.fragment...)
}

func parseRecord(b []byte) (record, error) {
	switch {
	case len(b) > 0 && b[0] > latestFormat:
		return record{}, errFormat
	case len(b) < headerSize || b[0] != formatOf(b[1]):
		return record{}, errDamaged
	}
	const baseAt = 2 + cluster.IDSize
	return record{flags: b[1], writer: string(b[2:baseAt]), base: binary.BigEndian.Uint64(b[baseAt:]), fragment: b[headerSize:]}, nil
}

// appendWrite encodes a write: its key, and then either 1 and the value, or 0 for a deletion.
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
