package jt808

import (
	"slices"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

const (
	// maxPieces bounds one message to 64 KiB, and maxAssemblies a connection to four of those.
	maxPieces     = 64
	maxAssemblies = 4
	// A message that gets no piece for piecePatience has the rest asked for, and
	// after maxSilences of those waits is given up.
	piecePatience = 5 * time.Second
	maxSilences   = 12
)

// An assembly is a message that comes in pieces. It stays for a while once whole:
// the terminal repeats only the piece that went unanswered.
type assembly struct {
	address  address
	id       uint16
	first    uint16 // the serial of piece 1
	pieces   [][]byte
	progress bool // since the last look
	silences int
	asked    bool
}

// assemble files a piece. If that makes its message whole, f becomes the message.
func assemble(d *device.Device, f *device.Frame) error {
	h, s := header(f.Header), sessionOf(d)
	number, count := h.piece()
	if number < 1 || number > count || count > maxPieces {
		return reject(d, *f, malformed, device.Malformed)
	}
	a := s.assemblyFor(d, h)
	a.progress = a.progress || a.pieces[number-1] == nil
	a.pieces[number-1] = append([]byte{}, f.Body...)
	if len(a.missing()) == 0 {
		f.Serial, f.Body = int(a.first), slices.Concat(a.pieces...)
		return nil
	}
	d.Write(answer(d, *f, success))
	if number == count {
		a.ask(d)
	}
	return device.ErrHandled
}

func (s *session) assemblyFor(d *device.Device, h header) *assembly {
	number, count := h.piece()
	first := h.serial() - uint16(number-1)
	var asked *assembly // a piece that was asked for may come under a new serial
	for _, a := range s.assemblies {
		switch {
		case a.id != h.id() || len(a.pieces) != count || string(a.address) != string(h.phone()):
		case a.first == first:
			return a
		case a.asked && a.pieces[number-1] == nil:
			asked = a
		}
	}
	if asked != nil {
		return asked
	}
	if len(s.assemblies) == maxAssemblies {
		s.drop(d, s.assemblies[0])
	}
	a := &assembly{address: address(h.phone()), id: h.id(), first: first, pieces: make([][]byte, count)}
	s.assemblies = append(s.assemblies, a)
	if !s.watching {
		s.watch(d)
	}
	return a
}

func (s *session) drop(d *device.Device, a *assembly) {
	if len(a.missing()) > 0 {
		d.Count(device.Unfinished)
	}
	s.assemblies = slices.DeleteFunc(s.assemblies, func(other *assembly) bool { return other == a })
}

// watch looks at the assemblies now and then, for as long as there are any.
func (s *session) watch(d *device.Device) {
	s.watching = len(s.assemblies) > 0
	if !s.watching {
		return
	}
	d.After(piecePatience, func() {
		for _, a := range slices.Clone(s.assemblies) {
			if a.progress {
				a.progress = false
			} else if a.silences++; a.silences == maxSilences {
				s.drop(d, a)
			} else if a.silences%4 == 1 && len(a.missing()) > 0 {
				a.ask(d)
			}
		}
		s.watch(d)
	})
}

func (a *assembly) missing() (numbers []uint16) {
	for i, piece := range a.pieces {
		if piece == nil {
			numbers = append(numbers, uint16(i+1))
		}
	}
	return numbers
}

func (a *assembly) ask(d *device.Device) {
	missing, body := a.missing(), be.AppendUint16(nil, a.first)
	if a.address.is2019() {
		body = append(body, 0)
	}
	body = append(body, byte(len(missing)))
	for _, number := range missing {
		body = be.AppendUint16(body, number)
	}
	frame, _ := sessionOf(d).encode(a.address, idMissing, body)
	d.Write(frame)
	a.asked = true
}
