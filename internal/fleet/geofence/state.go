package geofence

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

// A State is what Update remembers of one tracker. The zero State means that its place is unknown.
// Copies share memory that nothing writes to.
type State struct {
	last      sample // the last fix that was used
	suspect   sample // a later fix that was too far from last to use, if any
	trusted   int64  // the time of the last used fix that was not dated in the future
	selection uint64 // the digest of the Selection that sides is for
	// sides has the fences that the tracker counts as inside, and any other that contains last, in the order of their names.
	// So a fence that contains last and is missing here must be new to the tracker.
	sides []side
}

// A sample is the time and place of a fix. The time is in Unix milliseconds.
type sample struct {
	Time     int64
	Lat, Lon float64
}

func (s sample) known() bool { return s.Time != 0 }

func (s sample) inRange() bool { return s.Time >= 0 && math.Abs(s.Lat) <= 90 && math.Abs(s.Lon) <= 180 }

// A side says whether a tracker counts as inside a fence.
type side struct {
	fence  string
	digest uint64
	inside bool
}

// Inside returns the names of the fences that the tracker is in, sorted.
func (s State) Inside() []string {
	var names []string
	for _, side := range s.sides {
		if side.inside {
			names = append(names, side.fence)
		}
	}
	return names
}

// A stored State is a storedHeader, then a storedSide and a name for each side, then a CRC-32 of all that.
// Numbers are big-endian. The zero State is stored as no bytes. Any change to this needs a new stateVersion.
const stateVersion = 1

type storedHeader struct {
	Version       uint8
	Last, Suspect sample
	Trusted       int64
	Selection     uint64
}

type storedSide struct {
	Digest   uint64
	Inside   bool
	NameSize uint8
}

var errDamagedState = errors.New("geofence: the stored state is damaged")

// AppendBinary appends the form in which a State is stored.
func (s State) AppendBinary(b []byte) ([]byte, error) {
	if !s.last.known() {
		return b, nil
	}
	start := len(b)
	header := storedHeader{Version: stateVersion, Last: s.last, Suspect: s.suspect, Trusted: s.trusted, Selection: s.selection}
	b, err := binary.Append(b, binary.BigEndian, header)
	if err != nil {
		return nil, err
	}
	for _, side := range s.sides {
		b, err = binary.Append(b, binary.BigEndian, storedSide{Digest: side.digest, Inside: side.inside, NameSize: uint8(len(side.fence))})
		if err != nil {
			return nil, err
		}
		b = append(b, side.fence...)
	}
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b[start:])), nil
}

// UnmarshalBinary reads what AppendBinary wrote. After an error, s is the zero State.
func (s *State) UnmarshalBinary(data []byte) error {
	*s = State{}
	if len(data) == 0 {
		return nil
	}
	end := len(data) - crc32.Size
	if end < 1 || binary.BigEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return errDamagedState
	}
	if data[0] != stateVersion {
		return fmt.Errorf("geofence: the stored state has version %d, and this release reads version %d", data[0], stateVersion)
	}
	var header storedHeader
	size, err := binary.Decode(data[:end], binary.BigEndian, &header)
	if err != nil || !header.Last.known() || !header.Last.inRange() || !header.Suspect.inRange() {
		return errDamagedState
	}
	var sides []side
	for rest := data[size:end]; len(rest) > 0; {
		var stored storedSide
		size, err = binary.Decode(rest, binary.BigEndian, &stored)
		nameEnd := size + int(stored.NameSize)
		if err != nil || nameEnd > len(rest) {
			return errDamagedState
		}
		sides = append(sides, side{fence: string(rest[size:nameEnd]), digest: stored.Digest, inside: stored.Inside})
		rest = rest[nameEnd:]
	}
	*s = State{last: header.Last, suspect: header.Suspect, trusted: header.Trusted, selection: header.Selection, sides: sides}
	return nil
}
