// Package h02 implements H02, the protocol of Tianqin trackers and their clones. One connection mixes
// binary frames, which start with $, and sentences such as this:
//
//	*HQ,1000000001,V1,030405,A,3500.0000,S,05830.0000,W,010.00,090,020125,FFFFFBFF#
package h02

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/frontend/tracker/ascii"
	"github.com/mooring/mooring/pkg/device"
)

var be = binary.BigEndian

// The layouts of times, for package time.
const (
	clockLayout = "150405"
	dateLayout  = "020106"
	fullLayout  = "20060102150405"
)

// Protocol returns the server's side of H02.
func Protocol() *device.Protocol {
	handlers := map[string]device.Handler{
		typeBinary: {Up: onBinary},
		"V0":       {Up: onHeartbeat},
		"HTBT":     {Up: onHeartbeat},
		"V4":       {Up: onAnswer},
		"SMS":      {Up: onText},

		"locate":        {Down: locate},
		"engine-stop":   fixed("S20", "1,1"),
		"engine-resume": fixed("S20", "1,0"),
		"arm":           fixed("SCF", "0,0"),
		"disarm":        fixed("SCF", "1,1"),
		"track":         {Down: track},
		"command":       {Down: command},
		"raw":           ascii.Raw("*"),
		"status":        {Down: ascii.Status},
	}
	for _, kind := range []string{"V1", "V2", "V5", "V6", "V8", "V19", "VI1", "VP1", "V3", "NBR", "LINK"} {
		handlers[kind] = device.Handler{Up: onSentence}
	}
	return &device.Protocol{
		Name: "h02", Split: split, Gap: gap, MaxFrame: maxFrame, Read: identify, Handlers: handlers,
		Accepted: func(d *device.Device) error {
			d.State = &session{Maker: "HQ"}
			return nil
		},
		Options: map[string]device.Option{
			"bit18":    {Help: "The alarm that status bit 18 stands for.", Values: []string{"other", "sos"}},
			"ack":      {Help: "Whether reports other than V1 and NBR are answered, with R12.", Values: []string{"false", "true"}},
			"interval": {Help: "The command with which track sets the interval.", Values: []string{"S71", "D1"}},
		},
	}
}

// A session is the state of one connection. Its exported fields are the answer to the "status" command.
type session struct {
	Maker string   `json:"maker"`
	Last  *details `json:"last,omitempty"` // the details of the last report

	binaryHeader []byte // of the last binary frame
	tail         int    // how many more bytes may belong to that frame
	skipped      []byte // those that did, until the next report takes them

	commandTime time.Time // in the last command
	commandKey  uint32    // of the last command
}

func sessionOf(d *device.Device) *session { return d.State.(*session) }

// identify logs the tracker in. H02 has no login, but every frame names its tracker.
func identify(d *device.Device, f *device.Frame) error {
	s := sessionOf(d)
	if f.Type != typeBinary {
		s.tail = 0
		s.Maker = string(f.Header[1:3])
		return d.Login(string(f.Header[sentenceStart:]))
	}
	s.tail = maxTail
	s.binaryHeader = append(s.binaryHeader[:0], f.Header...)
	const maxDigits = 15
	id := hex.EncodeToString(f.Header[1:])
	return d.Login(id[:min(len(id), maxDigits)])
}

// sentence returns a frame for the tracker.
func sentence(d *device.Device, fields ...string) []byte {
	return fmt.Appendf(nil, "*%s,%s,%s#", sessionOf(d).Maker, d.ID(), strings.Join(fields, ","))
}

// fieldsOf returns the fields after a sentence's type, without the spaces that pad some of them.
func fieldsOf(f device.Frame) []string {
	return strings.Split(strings.ReplaceAll(string(f.Body), " ", ""), ",")
}

func onHeartbeat(d *device.Device, f device.Frame) error {
	answer := sentence(d, f.Type)
	percent, err := strconv.Atoi(fieldsOf(f)[0])
	if f.Type != "HTBT" || err != nil {
		d.Write(answer)
		return nil
	}
	return d.Report(f, answer, device.Position{Absent: true, Details: &details{BatteryPercent: &percent}})
}

func onBinary(d *device.Device, f device.Frame) error { return report(d, f, readBinary(d, f.Body)) }

func onSentence(d *device.Device, f device.Frame) error {
	return report(d, f, readSentence(d, f.Type, fieldsOf(f)))
}

// report publishes what a frame says. If its place is unreadable, its status still counts, and the frame is then Malformed.
func report(d *device.Device, f device.Frame, r *reading) error {
	if r.unreadable || !r.Possible() {
		r.unreadable = true
		r.Position = device.Position{Time: r.Time, Absent: true}
	}
	if r.unreadable && r.details.Status == "" {
		return device.Malformed
	}
	r.applyStatus(d)
	// A tail ends only where the next frame begins, and a report cannot wait for that.
	if s := sessionOf(d); len(s.skipped) > 0 {
		r.details.PreviousTail = d.Skip("tail of a binary frame", s.skipped)
		s.skipped = s.skipped[:0]
	}
	r.Details = &r.details
	sessionOf(d).Last = &r.details
	if r.Time.IsZero() { // Without a time, an equal frame is no sign of a retransmission.
		f.Serial = int(d.Now().UnixNano())
	}
	if err := d.Report(f, answerTo(d, f), r.Position); err != nil {
		return err
	}
	if r.unreadable {
		return device.Malformed
	}
	for c := d.Awaiting(locateKey); c != nil && !r.Absent; c = d.Awaiting(locateKey) {
		c.ReplyPosition(r.Position)
	}
	return nil
}

func answerTo(d *device.Device, f device.Frame) []byte {
	now := d.Now().UTC()
	switch {
	case slices.Contains([]string{"V1", "NBR"}, f.Type):
		return sentence(d, "V4", f.Type, now.Format(fullLayout))
	case f.Type != "V4" && d.Option("ack") == "true":
		return sentence(d, "R12", now.Format(clockLayout))
	}
	return nil
}
