package h02

import (
	"bytes"
	"math/bits"

	"github.com/mooring/mooring/internal/frontend/tracker/ascii"
	"github.com/mooring/mooring/pkg/device"
)

const (
	maxFrame = 2048
	// binarySize is the part of a binary frame that all models share. Up to maxTail bytes of the model's own may follow.
	// Nothing in the frame says how many.
	binarySize = 32
	maxTail    = 16

	typeBinary = "$"
)

// split finds a sentence or a binary frame. The Header of either is the start of the frame, up to the end of the id.
func split(data []byte) (device.Frame, int, error) {
	switch {
	case mayStartSentence(data):
		return splitSentence(data)
	case !mayStartBinary(data):
		return device.Frame{}, 1, device.Noise
	case len(data) < binarySize:
		return device.Frame{}, 0, nil
	}
	idEnd := 1 + idSize(data)
	return device.Frame{Type: typeBinary, Header: data[:idEnd], Body: data[idEnd:binarySize]}, binarySize, nil
}

// sentenceStart is the length of a start such as "*HQ,".
const sentenceStart = 4

// mayStartSentence reports whether data, as far as it goes, is a star, the two letters of a maker and a comma.
func mayStartSentence(data []byte) bool {
	if data[0] != '*' {
		return false
	}
	for _, c := range data[1:min(len(data), 3)] {
		if lower := c | 0x20; lower < 'a' || lower > 'z' {
			return false
		}
	}
	return len(data) < sentenceStart || data[3] == ','
}

func splitSentence(data []byte) (device.Frame, int, error) {
	text, _, finished := bytes.Cut(data[:min(len(data), maxFrame)], []byte("#"))
	for i := 1; i < len(text); i++ {
		// A sentence that was cut short must not swallow the next frame. No text holds 0xFF, and nearly every binary status does.
		if text[i] == 0xff || len(text)-i >= sentenceStart && mayStartSentence(text[i:]) {
			return device.Frame{}, 1, device.Unfinished
		}
	}
	if !finished {
		return device.Frame{}, 0, nil
	}
	parts := bytes.SplitN(text, []byte(","), 4) // the maker, the id, the type and the rest
	if len(parts) < 3 || !ascii.IsDigits(string(parts[1])) {
		return device.Frame{}, len(text) + 1, device.Malformed
	}
	f := device.Frame{Type: string(parts[2]), Header: text[:sentenceStart+len(parts[1])]}
	if len(parts) == 4 {
		f.Body = parts[3]
	}
	if f.Type == typeBinary {
		return device.Frame{}, len(text) + 1, device.Malformed
	}
	return f, len(text) + 1, nil
}

// The two sizes of a binary frame's id, in bytes.
const (
	shortID = 5
	longID  = 8
)

// The offsets in a binary frame, from the end of its id.
const (
	atTime      = 0
	atDate      = 3
	atLatitude  = 6
	atBattery   = 10
	atLongitude = 11
	atFlags     = 15 // the low half; the high half is the longitude's last digit
	atSpeed     = 16
	atStatus    = 19
)

func mayStartBinary(data []byte) bool {
	return data[0] == '$' && (fits(data, shortID) || fits(data, longID))
}

// fits reports whether data, as far as it goes, has decimal digits wherever a frame with such an id has them.
// There is no checksum, so this is all that tells a frame from noise.
func fits(data []byte, idSize int) bool {
	for i, b := range data[1:min(len(data), 1+idSize+atStatus)] {
		switch i - idSize {
		case atBattery:
			continue
		case atFlags:
			b &= 0xf0
		case -1:
			if idSize == longID { // its sixteenth digit is spare
				b &= 0xf0
			}
		}
		if b>>4 > 9 || b&0x0f > 9 {
			return false
		}
	}
	return true
}

// idSize returns the size of a whole binary frame's id. The status of one layout lies where the other has its speed.
// So both fit only if that status is all decimal digits, and then the real status is the one with fewer active bits.
func idSize(frame []byte) int {
	inactive := func(idSize int) int { return bits.OnesCount32(be.Uint32(frame[1+idSize+atStatus:])) }
	if !fits(frame, shortID) || fits(frame, longID) && inactive(longID) > inactive(shortID) {
		return longID
	}
	return shortID
}

// gap skips line ends, and the tail of a binary frame.
func gap(d *device.Device, data []byte) int {
	s := sessionOf(d)
	if s.tail == 0 {
		return ascii.LineEnds(data)
	}
	// A $ in the tail can look like the start of a frame. It is none if the tracker's next frame begins before the tail must end.
	rest := data[1:min(len(data), s.tail+len(s.binaryHeader))]
	ownFrame := bytes.HasPrefix(data, s.binaryHeader)
	if ownFrame || mayStartSentence(data) || mayStartBinary(data) && !bytes.Contains(rest, s.binaryHeader) {
		return 0
	}
	s.tail--
	s.skipped = append(s.skipped, data[0])
	return 1
}
