// Package meshpb defines the frames that gateways exchange over a trunk. Requests,
// replies, relayed datagrams and credit keep the kinds that they have on a link.
package meshpb

import (
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mooring/mooring/pkg/wire"
)

// The kinds of frame that only gateways exchange. mesh.proto has their payloads, but for Run.
const (
	KindRun wire.Kind = 100 + iota
	KindFollow
	KindHold
	KindRelease
	KindBarrier
	KindPassed // a Barrier on its way back
	KindKeeping
	KindRemark
	KindQuestion
	KindResult
)

// A Run is notifications from one sender to one destination. It names both once, so
// that a small message costs little more than its content.
type Run struct {
	Follow   uint64 // the number under which they were asked for, or 0 for a name's link
	Loan     []byte // names the sender's credit that they tie up; empty from a topic
	To, From []byte
	Extra    []byte // as in fastwire.Live
	Contents [][]byte
}

// Append appends r as a whole frame: Follow as a varint, then all else, each after its length.
func (r *Run) Append(b []byte) []byte {
	heads := [...][]byte{r.Loan, r.To, r.From, r.Extra}
	size := protowire.SizeVarint(r.Follow)
	for _, fields := range [][][]byte{heads[:], r.Contents} {
		for _, field := range fields {
			size += protowire.SizeBytes(len(field))
		}
	}
	b = binary.AppendUvarint(wire.AppendHeader(b, KindRun, size), r.Follow)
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
	r.Follow, n = protowire.ConsumeVarint(b)
	if n < 0 {
		return errRun
	}
	for _, head := range [...]*[]byte{&r.Loan, &r.To, &r.From, &r.Extra} {
		b = b[n:]
		*head, n = protowire.ConsumeBytes(b)
		if n < 0 {
			return errRun
		}
	}
	for r.Contents, b = r.Contents[:0], b[n:]; len(b) > 0; b = b[n:] {
		var content []byte
		content, n = protowire.ConsumeBytes(b)
		if n < 0 {
			return errRun
		}
		r.Contents = append(r.Contents, content)
	}
	return nil
}
