// Package teltonika implements the codecs of Teltonika's trackers, over TCP and UDP.
package teltonika

import (
	"github.com/mooring/mooring/pkg/device"
)

// The option that names a tracker's product family, and the family whose own elements and parameters are known.
const (
	modelOption = "model"
	fmb         = "fmb"
)

// Protocol returns the server's side of Teltonika's codecs.
func Protocol() *device.Protocol {
	return &device.Protocol{
		Name: "teltonika", Split: split, Datagram: datagram, MaxFrame: maxFrame,
		Options: map[string]device.Option{
			modelOption: {
				Help:   "The product family. Some I/O elements, such as those of a power cut and a crash, are read only for fmb.",
				Values: []string{fmb, "generic"},
			},
		},
		Read: identify,
		Handlers: map[string]device.Handler{
			"login":      {Up: onLogin},
			"keep-alive": {Up: func(*device.Device, device.Frame) error { return nil }},
			"codec 8":    {Up: onRecords},
			"codec 8E":   {Up: onRecords},
			"codec 16":   {Up: onRecords},
			"codec 12":   {Up: onReply},
			"codec 13":   {Up: onTimedSerialData},

			"command":       {Down: command},
			"raw":           {Down: raw},
			"locate":        {Down: fixedCommand(locateText)},
			"status":        {Down: fixedCommand("getstatus")},
			"engine-stop":   {Down: fixedCommand("setdigout 1")},
			"engine-resume": {Down: fixedCommand("setdigout 0")},
			"reboot":        {Down: fixedCommand(rebootText)},
			"track":         {Down: track},
		},
	}
}

// identify logs in the sender of a datagram, and turns away the packets of a tracker that has not logged in.
func identify(d *device.Device, f *device.Frame) error {
	switch {
	case f.Type == "login":
		return nil
	case f.Header != nil:
		return d.Login(string(imeiOf(f.Header)))
	case d.ID() == "":
		return device.Stranger
	}
	return nil
}

// The answers to a login.
const (
	refused  = 0
	accepted = 1
)

func onLogin(d *device.Device, f device.Frame) error {
	if err := d.Login(string(imeiOf(f.Header))); err != nil {
		d.Write([]byte{refused})
		return err
	}
	d.Write([]byte{accepted})
	return nil
}

// onRecords reports a packet's records. It acknowledges even a packet that it can read only in part. The tracker
// would otherwise send the same bytes for ever, and none of its later records. The gateway passes such a packet on.
func onRecords(d *device.Device, f device.Frame) error {
	records, whole := parseRecords(f.Body)
	positions := make([]device.Position, len(records))
	for i, r := range records {
		p := r.position(d)
		if !p.Possible() { // Its alarms and readings still count.
			p.Lat, p.Lon = 0, 0
			p.Absent = true
			whole = false
		}
		positions[i] = p
	}
	if err := d.Report(f, acknowledgement(f), positions...); err != nil {
		return err
	}
	if !whole {
		return device.Malformed
	}
	return nil
}
