package jt808

import "github.com/mooring/mooring/pkg/device"

// alarmNames holds the standard's name of each alarm bit, the lowest first, for details.alarms.
var alarmNames = [32]string{
	"sos", "overspeed", "fatigue", "danger", "gnss-fault", "antenna-cut", "antenna-short", "power-low",
	"power-cut", "display-fault", "speech-fault", "camera-fault",
	"card-fault", "overspeed-warning", "fatigue-warning", "violation",
	"tyre-pressure", "blind-spot", "driving-time", "parked-too-long", "area", "route", "section-time", "off-route",
	"speed-sensor-fault", "fuel", "theft", "illegal-ignition", "moved", "collision", "rollover", "door",
}

// bitAlarms gives the alarm of each bit. A bit that it lacks is device.Other.
var bitAlarms = map[int]device.Alarms{
	0: device.SOS, 1: device.Overspeed, 2: device.Fatigue, 5: device.Antenna, 6: device.Antenna, 7: device.LowBattery, 8: device.PowerCut,
	4: device.DeviceFault, 9: device.DeviceFault, 10: device.DeviceFault, 11: device.DeviceFault, 24: device.DeviceFault,
	20: device.Fence, 25: device.Fuel, 26: device.Theft, 27: device.IllegalIgnition, 28: device.Movement,
	29: device.Accident, 30: device.Rollover, 31: device.Door,

	12: 0, // Trackers that have no card reader set this bit, so it raises nothing.
}

// reservedBitAlarms gives the bits that were free before the 2019 edition, as makers have used them.
var reservedBitAlarms = map[int]device.Alarms{15: device.Vibration, 16: device.Tamper, 17: device.Tamper}

const (
	// confirmedBits stay set until the server confirms them.
	confirmedBits = 1<<0 | 1<<3 | 1<<20 | 1<<21 | 1<<22 | 1<<27 | 1<<28

	// switchedOffCode stands for a tracker that was switched off, in the code of device.Other. It lies above the alarm bits.
	switchedOffCode = 1 << 32

	everyAlarm = ^device.Alarms(0)
)

// readAlarms gives a position the alarms of its alarm bits and of its items.
func readAlarms(d *device.Device, p *device.Position, bits uint32, extra *details) {
	p.Alarm = int64(bits)
	p.Lasting = everyAlarm // Trackers leave out an item that has nothing to say, so a missing one also ends its alarms.
	for bit := 0; bits>>bit != 0; bit++ {
		if bits>>bit&1 == 0 {
			continue
		}
		extra.Alarms = append(extra.Alarms, alarmNames[bit])
		alarm := alarmOfBit(d, bit)
		p.Alarms |= alarm
		if alarm == device.Other {
			p.OtherCode |= 1 << bit
		}
	}
	found := extra.items
	if found == nil {
		return
	}
	if p.Alarms&device.Fence != 0 && found.Area != nil {
		crossing := device.FenceEnter
		if found.Area.Leaving {
			crossing = device.FenceExit
		}
		p.Alarms = p.Alarms&^device.Fence | crossing
	}
	p.Alarms |= found.lasting | found.announced
	p.Lasting &^= found.announced
	if found.switchedOff && p.Alarms&device.PowerCut == 0 { // A power cut sets this flag too, and is one alarm.
		p.Alarms |= device.Other
		p.OtherCode |= switchedOffCode
	}
}

// alarmOfBit returns what an alarm bit means for this tracker.
func alarmOfBit(d *device.Device, bit int) device.Alarms {
	model := d.Option(optionModel)
	if bit == 0 && model == "padlock" {
		return device.Removed
	}
	if alarm, ok := reservedBitAlarms[bit]; ok && model != "standard" && !sessionOf(d).address.is2019() {
		return alarm
	}
	if alarm, ok := bitAlarms[bit]; ok {
		return alarm
	}
	return device.Other
}

// appendConfirmation appends the message that confirms the alarm bits of f, if any of them needs that. Without it, the
// tracker would leave the bit set, and a second alarm would not show. Every report of such a bit is
// confirmed, so that a lost confirmation needs no timer.
func appendConfirmation(frames []byte, d *device.Device, f device.Frame, bits int64) []byte {
	if bits&confirmedBits == 0 {
		return frames
	}
	s := sessionOf(d)
	body := be.AppendUint32(be.AppendUint16(nil, uint16(f.Serial)), uint32(bits&confirmedBits))
	return append(frames, s.encode(s.address, idConfirm, body)...)
}
