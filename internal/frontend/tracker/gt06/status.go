package gt06

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mooring/mooring/pkg/device"
)

// statusSize is the size of a status: state (1), battery (1), signal (1), alarm code (1) and language (1).
const statusSize = 5

const everyAlarm = ^device.Alarms(0)

// codeAlarms holds the meaning of each alarm code on most models. The last two say that the ignition was switched, which is no alarm.
var codeAlarms = map[byte]device.Alarms{
	0x01: device.SOS, 0x02: device.PowerCut, 0x03: device.Vibration, 0x09: device.Vibration,
	0x04: device.FenceEnter, 0x05: device.FenceExit, 0x06: device.Overspeed,
	0x0e: device.LowBattery, 0x0f: device.LowBattery, 0x19: device.LowBattery,
	0x0c: device.Tamper, 0x13: device.Tamper, 0x25: device.Tamper, 0x32: device.Tamper,
	0x11: device.Other, 0x14: device.Door, 0x18: device.Removed, 0x23: device.Fall, 0x30: device.Jamming,
	0x1a: device.HarshBraking, 0x27: device.HarshBraking, 0x28: device.HarshBraking, 0xf1: device.HarshBraking,
	0x26: device.HarshAcceleration, 0x29: device.HarshAcceleration, 0xf0: device.HarshAcceleration,
	0x1b: device.HarshTurn, 0x2a: device.HarshTurn, 0x2b: device.HarshTurn, 0x2e: device.HarshTurn,
	0x2c: device.Accident, 0xf2: device.Accident,
	0xfe: 0, 0xff: 0,
}

// ambiguousCodes mean something else on some models, so each has an option.
var ambiguousCodes = []byte{0x09, 0x18, 0x19, 0x28, 0x29, 0x30}

func alarmOption(code byte) string { return fmt.Sprintf("alarm_%02x", code) }

// stateAlarms holds, for each value of bits 3 to 5 of the state, its alarm and the alarm code that means the same.
var stateAlarms = [8]struct {
	alarm device.Alarms
	code  byte
}{
	1: {device.Vibration, 0x03}, 2: {device.PowerCut, 0x02}, 3: {device.LowBattery, 0x0e}, 4: {device.SOS, 0x01},
	6: {alarm: device.Fence}, 7: {alarm: device.Removed},
}

// alarmNames holds the words of details.alarms, which are older than the names of device.Alarms.
var alarmNames = map[int64]string{
	1: "sos", 2: "power-cut", 3: "vibration", 4: "fence-entered", 5: "fence-left", 6: "overspeed", 9: "moved",
	0x0e: "power-low", 0x0f: "power-low", 0x11: "switched-off", 0x13: "tampering", 0x14: "door",
}

// health is what a status says. Battery and Signal are passed on as sent, because their scale differs between models.
type health struct {
	Armed    bool `json:"armed"`
	Ignition bool `json:"ignition"`
	Charging bool `json:"charging"`
	Tracking bool `json:"tracking"`
	RelayCut bool `json:"relay_cut"`
	Battery  *int `json:"battery,omitempty"`
	Signal   *int `json:"signal,omitempty"`

	Alarm int64 `json:"alarm,omitempty"`
}

// An occasion is why a tracker has sent its status. It decides whether an alarm in that status is news.
type occasion int

const (
	// periodic is a heartbeat or a position, which repeats an alarm for as long as it lasts.
	periodic occasion = iota
	// alarmed is an alarm frame, which announces its alarm once.
	alarmed
	// cardOrAlarm is like alarmed, but the tracker also sends such a frame, with a code of its own, when a card is presented.
	cardOrAlarm
)

// readStatus reads the fields of a status that b has, and returns what follows them.
func (r *report) readStatus(b []byte, why occasion) []byte {
	if len(b) == 0 {
		return nil
	}
	var code byte
	if len(b) > 3 {
		code = b[3]
	}
	r.readState(b[0], code, why)
	if len(b) > 2 {
		r.extra.Battery = new(int(b[1]))
		r.extra.Signal = new(int(b[2]))
		r.extra.BatteryPercent = batteryPercent(int(b[1]))
	}
	return b[min(len(b), statusSize):]
}

// batteryPercent converts a battery level, which is a step from 0 to 6 on most models and a percentage on others.
func batteryPercent(level int) *int {
	switch {
	case level <= 6:
		return new(level * 100 / 6)
	case level <= 100:
		return &level
	}
	return nil
}

// readSupplyStatus reads the state (1), supply (2) and signal (1), and in frames of length 0x2B an alarm code (1). It returns the rest.
func (r *report) readSupplyStatus(l layout, b []byte) []byte {
	var code byte
	rest := b[4:]
	if l.length == 0x2b {
		code, rest = rest[0], rest[1:]
	}
	why := periodic
	if l.kind == typeAlarm {
		why = alarmed
	}
	r.readState(b[0], code, why)
	r.extra.SupplyVolts = volts(b[1:])
	r.extra.Signal = new(int(b[3]))
	return rest
}

// readState reads the state and the alarm code. Each may hold an alarm, and the two may differ.
func (r *report) readState(state, code byte, why occasion) {
	inState := stateAlarms[state>>3&7]
	if l := layoutOf(r.frame); inState.alarm == device.Removed && (l == layout{typePosition, 0x24} || l == layout{typeAlarm, 0x24}) {
		inState.alarm = device.Overspeed
	}
	inCode := r.alarmOfCode(code, why)
	r.raise(inState.alarm|inCode, code)
	r.setAlarmCode(int64(cmp.Or(code, inState.code)))
	switch {
	case why == periodic:
		r.Lasting = everyAlarm
	case code != 0: // The code is what the frame announces. The state may still show an earlier alarm.
		r.Lasting = inState.alarm &^ inCode
	}

	bit := func(n int) bool { return state>>n&1 != 0 }
	r.extra.health = &health{Armed: bit(0), Ignition: bit(1), Charging: bit(2), Tracking: bit(6), RelayCut: bit(7), Alarm: r.Alarm}
	r.setIgnition(bit(1))
	s := sessionOf(r.device)
	s.health = r.extra.health
	s.lastAlarm = r.Alarm
}

// alarmOfCode returns what an alarm code means for this tracker.
func (r *report) alarmOfCode(code byte, why occasion) device.Alarms {
	if slices.Contains(ambiguousCodes, code) {
		if name := r.device.Option(alarmOption(code)); name != "" {
			return device.AlarmNamed(name)
		}
	}
	alarm, known := codeAlarms[code]
	switch {
	case known || code == 0:
		return alarm
	case why == alarmed:
		return device.Other
	}
	r.keep("code", []byte{code}) // Outside an alarm frame, nothing says that it is an alarm.
	return 0
}

// raise adds alarms to the report. The code is the maker's, in case one of them is Other.
func (r *report) raise(alarms device.Alarms, code byte) {
	r.Alarms |= alarms
	if alarms&device.Other != 0 {
		r.OtherCode = int64(code)
	}
}

// announce raises the alarm of an event code. Trackers also have codes for what is no alarm, so it keeps the others as unknown.
func (r *report) announce(alarms map[byte]device.Alarms, code byte) {
	if alarms[code] == 0 {
		r.keep("event", []byte{code})
		return
	}
	r.raise(alarms[code], code)
	r.Alarm = int64(code)
}

func (r *report) setAlarmCode(code int64) {
	r.Alarm = code
	if name, ok := alarmNames[code]; ok {
		r.extra.Alarms = []string{name}
	}
}

func onHeartbeat(d *device.Device, f device.Frame) error {
	b := f.Body
	if len(b) == 0 {
		d.Write(ack(f))
		return nil
	}
	s := sessionOf(d)
	previous := s.lastAlarm
	r := newReport(d, f)
	switch l := layoutOf(f); {
	case l.kind == 0x23 && len(b) >= 4: // state (1), battery voltage (2), signal (1) and language (2)
		r.readState(b[0], 0, periodic)
		r.extra.BatteryVolts = volts(b[1:])
		r.extra.Signal = new(int(b[3]))
		b = b[min(len(b), 6):]
	case l.kind == 0x23 || l == layout{0xa3, 0x18}:
		r.readState(b[0], 0, periodic)
		b = b[1:]
	case len(b) > 3 && d.Option(optionHeartbeat) == "voltage":
		r.readStatus(b[:3], periodic)
		r.keep("voltage", b[3:min(len(b), statusSize)]) // Its size and its unit differ between models.
		b = b[min(len(b), statusSize):]
	default:
		b = r.readStatus(b, periodic)
	}
	r.keep("end", b)
	if r.Alarms == 0 {
		// The answer keeps the tracker connected, so it is sent even if the readings cannot be stored.
		d.Write(ack(f))
		return r.send(nil)
	}
	if r.Alarm != previous {
		s.heartbeatAlarm = r.Alarm
	}
	return r.send(ack(f))
}
