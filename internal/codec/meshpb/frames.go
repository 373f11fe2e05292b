// Package meshpb defines the frames that gateways exchange over the mesh's trunks. Requests, replies,
// relayed datagrams and credit have the same kinds there as on a client's connection.
package meshpb

import (
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mooring/mooring/pkg/wire"
)

// These are the kinds of frame that only gateways exchange. mesh.proto defines all their payloads except Run.
const (
	KindRun         wire.Kind = 100 + iota // a batch of notifications
	KindFollow                             // A subscriber has been added or removed; see broker.Remote.
	KindHold                               // A name has connected to the sending gateway.
	KindRelease                            // That name has disconnected.
	KindBarrier                            // asks for KindPassed, once all earlier frames have been applied
	KindPassed                             // the answer to a Barrier, with the same payload
	KindKeeping                            // The sending gateway has started or stopped tracking a partition's presence.
	KindRemark                             // a fact about a name, for the gateway that tracks its presence
	KindQuestion                           // a query, such as who or status
	KindResult                             // the answer to a Question
	KindReservation                        // A connection has made a reservation, or given it up; see reservations.go in package broker.
)

// A Run is a batch of notifications from one sender to one destination. It names both only once,
// so that a small message costs little more than its content.
type Run struct {
	ExportID  uint64 // the ID of the Follow that asked for them, or 0 if they are for a name's connection
	CreditKey []byte // identifies the sender's credit that they use; empty for a topic
	To, From  []byte
	Extra     []byte // the envelope's other fields, still encoded
	Contents  [][]byte
}

// Append appends r as a whole frame: ExportID as a varint, and then each other field after its length.
func (r *Run) Append(b []byte) []byte {
	heads := [...][]byte{r.CreditKey, r.To, r.From, r.Extra}
	size := protowire.SizeVarint(r.ExportID)
	for _, fields := range [][][]byte{heads[:], r.Contents} {
		for _, field := range fields {
			size += protowire.SizeBytes(len(field))
		}
	}
	b = binary.AppendUvarint(wire.AppendHeader(b, KindRun, size), r.ExportID)
	for _, fields := range [][][]byte{heads[:], r.Contents} {
		for _, field := range fields {
			b = protowire.AppendBytes(b, field)
		}
	}
	return b
}

var errRun = fmt.Errorf("%w: not a valid Run", wire.ErrMalformed)

// Parse points r at the fields of a payload. It reuses Contents.
func (r *Run) Parse(b []byte) error {
	var n int
	r.ExportID, n = protowire.ConsumeVarint(b)
	if n < 0 {
		return errRun
	}
	for _, head := range [...]*[]byte{&r.CreditKey, &r.To, &r.From, &r.Extra} {
		b = b[n:]
		*head, n = protowire.ConsumeBytes(b)
		if n < 0 {
			return errRun
		}
	}
	r.Contents = r.Contents[:0]
	for b = b[n:]; len(b) > 0; b = b[n:] {
		var content []byte
		content, n = protowire.ConsumeBytes(b)
		if n < 0 {
			return errRun
		}
		r.Contents = append(r.Contents, content)
	}
	return nil
}
