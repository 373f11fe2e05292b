package teltonika

import (
	"time"

	"github.com/mooring/mooring/pkg/device"
)

// A record starts with a part of fixed size, and goes on with its I/O elements.
//
//	Unix milliseconds (8)  priority (1)  longitude (4)  latitude (4)  altitude (2)  course (2)  satellites (1)  speed (2)
const (
	fixedSize     = 24
	perDegree     = 1e7
	panicPriority = 2
)

// A record is one position, with the I/O elements that the tracker has sampled there.
type record struct {
	fixed    []byte
	cause    int // the id of the element that caused the record, or 0
	elements []element
}

// An element is one input, output or reading.
type element struct {
	id    int
	value []byte
}

// A layout is how a codec arranges a record's elements. They come in groups, each of which starts with a count.
type layout struct {
	idSize, countSize int
	// generation says that a byte follows the cause, to tell what kind of change it was.
	generation bool
	// groups holds the size of the values in each group.
	groups []int
}

// ownSize marks a group in which each value follows its own length, of two bytes.
const ownSize = 0

// layouts holds each codec's layouts. Some firmware adds a group to codec 8, which shows only in the packet's length.
var layouts = map[byte][]layout{
	codec8: {
		{idSize: 1, countSize: 1, groups: []int{1, 2, 4, 8}},
		{idSize: 1, countSize: 1, groups: []int{1, 2, 4, 8, 16}},
	},
	codec8E: {{idSize: 2, countSize: 2, groups: []int{1, 2, 4, 8, ownSize}}},
	codec16: {{idSize: 2, countSize: 1, generation: true, groups: []int{1, 2, 4, 8}}},
}

// parseRecords returns a payload's records, and whether they fill it exactly. If they do not, it returns only the fixed
// part of the first. That is the one part whose place does not depend on the layout, so no alarm is made of stray bytes.
func parseRecords(payload []byte) (records []record, whole bool) {
	codec, count, content := payload[0], int(payload[1]), contentOf(payload)
	for _, l := range layouts[codec] {
		in := reader{rest: content}
		records = records[:0]
		for len(records) < count && !in.short {
			records = append(records, l.readRecord(&in))
		}
		if !in.short && len(in.rest) == 0 {
			return records, true
		}
	}
	if count == 0 || len(content) < fixedSize {
		return nil, false
	}
	return []record{{fixed: content[:fixedSize]}}, false
}

func (l layout) readRecord(in *reader) record {
	r := record{fixed: in.bytes(fixedSize)}
	r.cause = in.number(l.idSize)
	if l.generation {
		in.bytes(1)
	}
	in.bytes(l.countSize) // the total, which the groups' own counts repeat
	for _, groupSize := range l.groups {
		for left := in.number(l.countSize); left > 0 && !in.short; left-- {
			id := in.number(l.idSize)
			size := groupSize
			if size == ownSize {
				size = in.number(2)
			}
			r.elements = append(r.elements, element{id: id, value: in.bytes(size)})
		}
	}
	return r
}

// position returns all that the record says.
func (r record) position(d *device.Device) device.Position {
	b := r.fixed
	more := &details{Priority: b[8], Altitude: int16(be.Uint16(b[17:])), Satellites: b[21], Cause: r.cause}
	p := device.Position{
		Time:    timeOf(be.Uint64(b)),
		Lon:     float64(int32(be.Uint32(b[9:]))) / perDegree,
		Lat:     float64(int32(be.Uint32(b[13:]))) / perDegree,
		Course:  int(be.Uint16(b[19:])),
		Speed:   float64(be.Uint16(b[22:])),
		Valid:   more.Satellites > 0,
		Details: more,
	}
	if more.Priority == panicPriority {
		p.Alarms = device.SOS
	}
	r.readElements(d, &p, more)
	return p
}

// timeOf returns the zero time for a clock that has not been set, and for a year of more than four digits.
func timeOf(unixMilli uint64) time.Time {
	const year10000 = 253_402_300_800_000
	if unixMilli == 0 || unixMilli >= year10000 {
		return time.Time{}
	}
	return time.UnixMilli(int64(unixMilli)).UTC()
}

// A reader takes fields from the start of some bytes. Once it has run short, every field is empty.
type reader struct {
	rest  []byte
	short bool
}

func (r *reader) bytes(n int) []byte {
	if r.short || n > len(r.rest) {
		r.short = true
		return nil
	}
	field := r.rest[:n]
	r.rest = r.rest[n:]
	return field
}

func (r *reader) number(size int) int { return int(unsigned(r.bytes(size))) }

// unsigned returns the value of up to eight bytes.
func unsigned(b []byte) (n uint64) {
	for _, c := range b {
		n = n<<8 | uint64(c)
	}
	return n
}
