package jt808

import (
	"slices"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

const (
	// maxFragments bounds one message to 64 KiB.
	maxFragments = 64
	// maxAssemblies bounds the fragmented messages that one connection may have in progress.
	maxAssemblies = 4

	// Assemblies are checked every checkInterval. A check is idle if no new fragment has arrived since
	// the one before. The missing fragments are requested at the first idle check and then at every
	// requestEvery idle checks, and the assembly is dropped at maxIdleChecks.
	checkInterval = 5 * time.Second
	requestEvery  = 4
	maxIdleChecks = 12
)

// An assembly collects the fragments of one message. It is retained for a while after the message is
// complete, because a tracker that misses the answer repeats only the unanswered fragment.
type assembly struct {
	address     address
	id          uint16
	firstSerial uint16   // the serial number of fragment 1
	fragments   [][]byte // nil for those that are missing
	progress    bool     // a new fragment has arrived since the last check
	idleChecks  int
	requested   bool // the missing fragments have been requested
}

// assemble stores the fragment f. If that completes its message, assemble turns f into the whole
// message and returns nil. Otherwise it answers the fragment and returns device.ErrHandled.
func assemble(d *device.Device, f *device.Frame) error {
	h := header(f.Header)
	s := sessionOf(d)
	number, count := h.fragment()
	if number < 1 || number > count || count > maxFragments {
		return reject(d, *f, malformed, device.Malformed)
	}
	a := s.assemblyFor(d, h)
	a.progress = a.progress || a.fragments[number-1] == nil
	a.fragments[number-1] = append([]byte{}, f.Body...)
	if len(a.missing()) == 0 {
		f.Serial = int(a.firstSerial)
		f.Body = slices.Concat(a.fragments...)
		return nil
	}
	d.Write(answer(d, *f, success))
	if number == count {
		a.requestMissing(d)
	}
	return device.ErrHandled
}

// assemblyFor returns the assembly that a fragment belongs to. It starts one if necessary,
// and drops the oldest if the connection has too many.
func (s *session) assemblyFor(d *device.Device, h header) *assembly {
	number, count := h.fragment()
	firstSerial := h.serial() - uint16(number-1)
	var requested *assembly // a fragment that was requested may be sent again under a new serial number
	for _, a := range s.assemblies {
		switch {
		case a.id != h.id() || len(a.fragments) != count || string(a.address) != string(h.phone()):
		case a.firstSerial == firstSerial:
			return a
		case a.requested && a.fragments[number-1] == nil:
			requested = a
		}
	}
	if requested != nil {
		return requested
	}
	if len(s.assemblies) == maxAssemblies {
		s.drop(d, s.assemblies[0])
	}
	a := &assembly{address: address(h.phone()), id: h.id(), firstSerial: firstSerial, fragments: make([][]byte, count)}
	s.assemblies = append(s.assemblies, a)
	if !s.checking {
		s.scheduleCheck(d)
	}
	return a
}

// drop removes an assembly, and counts a fault if its message was incomplete.
func (s *session) drop(d *device.Device, a *assembly) {
	if len(a.missing()) > 0 {
		d.Count(device.Unfinished)
	}
	s.assemblies = slices.DeleteFunc(s.assemblies, func(other *assembly) bool { return other == a })
}

// scheduleCheck checks the assemblies every checkInterval, for as long as there are any.
func (s *session) scheduleCheck(d *device.Device) {
	s.checking = len(s.assemblies) > 0
	if !s.checking {
		return
	}
	d.After(checkInterval, func() {
		for _, a := range slices.Clone(s.assemblies) {
			if a.progress {
				a.progress = false
				continue
			}
			a.idleChecks++
			if a.idleChecks == maxIdleChecks {
				s.drop(d, a)
			} else if a.idleChecks%requestEvery == 1 && len(a.missing()) > 0 {
				a.requestMissing(d)
			}
		}
		s.scheduleCheck(d)
	})
}

func (a *assembly) missing() (numbers []uint16) {
	for i, fragment := range a.fragments {
		if fragment == nil {
			numbers = append(numbers, uint16(i+1))
		}
	}
	return numbers
}

// requestMissing asks the tracker to send the missing fragments again.
func (a *assembly) requestMissing(d *device.Device) {
	missing := a.missing()
	body := be.AppendUint16(nil, a.firstSerial)
	if a.address.is2019() {
		body = append(body, 0) // the count takes two bytes in the 2019 edition
	}
	body = append(body, byte(len(missing)))
	for _, number := range missing {
		body = be.AppendUint16(body, number)
	}
	d.Write(sessionOf(d).encode(a.address, idMissing, body))
	a.requested = true
}
