package teltonika

import (
	"encoding/hex"
	"strconv"

	"github.com/mooring/mooring/pkg/device"
)

// The ids of the I/O elements that all product families share.
const (
	idFirstInput   = 1
	idLastInput    = 4
	idOdometer     = 16
	idSignal       = 21
	idSupply       = 66
	idBattery      = 67
	idDriver       = 78
	idFirstOutput  = 179
	idLastOutput   = 180
	idTrip         = 199
	idAlarm        = 236
	idIgnition     = 239
	idMoving       = 240
	idHarshDriving = 253
	idOverspeed    = 255
	idVIN          = 256
)

// These ids have other meanings outside the FMB family.
const (
	idBatteryPercent = 113
	idFence          = 175
	idTowing         = 246
	idCrash          = 247
	idJamming        = 249
	idIdling         = 251
	idUnplugged      = 252
)

// These are the elements of one byte that are an alarm while they are not zero.
var (
	sharedAlarms = map[int]device.Alarms{idAlarm: device.Other, idOverspeed: device.Overspeed}
	fmbAlarms    = map[int]device.Alarms{
		idTowing: device.Towing, idCrash: device.Accident, idJamming: device.Jamming, idIdling: device.Idling, idUnplugged: device.PowerCut,
	}
)

// harshDriving holds the alarm for each value of idHarshDriving.
var harshDriving = []device.Alarms{0, device.HarshAcceleration, device.HarshBraking, device.HarshTurn}

// details is what a record holds beside its place.
type details struct {
	Satellites     byte              `json:"satellites"`
	Altitude       int16             `json:"altitude"`
	Priority       byte              `json:"priority"`
	Cause          int               `json:"cause,omitempty"`
	Odometer       *float64          `json:"odometer,omitempty"`
	Trip           *float64          `json:"trip,omitempty"`
	SupplyVolts    *float64          `json:"supply_volts,omitempty"`
	BatteryVolts   *float64          `json:"battery_volts,omitempty"`
	BatteryPercent *uint64           `json:"battery_percent,omitempty"`
	Signal         *uint64           `json:"signal,omitempty"`
	Moving         *bool             `json:"moving,omitempty"`
	Inputs         map[int]bool      `json:"inputs,omitempty"`
	Outputs        map[int]bool      `json:"outputs,omitempty"`
	Driver         string            `json:"driver,omitempty"`
	VIN            string            `json:"vin,omitempty"`
	Unknown        map[string]string `json:"unknown,omitempty"`
}

// readElements adds the record's elements to its position and its details.
func (r record) readElements(d *device.Device, p *device.Position, more *details) {
	isFMB := d.Option(modelOption) == fmb
	for _, e := range r.elements {
		switch {
		case e.id == idIgnition && len(e.value) == 1:
			p.Ignition = device.IgnitionOf(e.value[0] != 0)
		case e.readAlarm(p, e.id == r.cause, isFMB):
		case more.read(e, isFMB):
		default:
			id := strconv.Itoa(e.id)
			set(&more.Unknown, id, d.Skip("element "+id, e.value))
		}
	}
}

// readAlarm adds the element's alarm to p, and reports whether it is an element of that kind.
//
// A tracker may repeat an element's value in every record. So only the element that caused a record announces
// something new. Any other gives a lasting state, which is an event only if that state was not known.
func (e element) readAlarm(p *device.Position, isCause, isFMB bool) bool {
	if len(e.value) != 1 {
		return false
	}
	value := int(e.value[0])
	var covered, active device.Alarms // the alarms that the element can give, and the one that it does give
	switch {
	case e.id == idHarshDriving && value < len(harshDriving):
		covered = device.HarshAcceleration | device.HarshBraking | device.HarshTurn
		active = harshDriving[value]
	case e.id == idFence && isFMB && isCause && value == 0:
		active = device.FenceExit
	case e.id == idFence && isFMB && isCause && value == 1:
		active = device.FenceEnter
	default:
		covered = sharedAlarms[e.id]
		if isFMB {
			covered |= fmbAlarms[e.id]
		}
		if value != 0 {
			active = covered
		}
	}
	p.Alarms |= active
	p.Lasting |= covered
	if isCause {
		p.Lasting &^= active
	}
	if active != 0 && (isCause || p.Alarm == 0) {
		p.Alarm = int64(e.id)
	}
	if active == device.Other {
		p.OtherCode = int64(e.id)
	}
	return covered|active != 0
}

// read adds a reading, and reports whether the element is one, by its id and its size.
func (m *details) read(e element, isFMB bool) bool {
	const vinSize = 17
	n := unsigned(e.value)
	thousandths := float64(n) / 1000 // Distances are in metres, and voltages in millivolts.
	switch size := len(e.value); {
	case size == 1 && e.id >= idFirstInput && e.id <= idLastInput:
		set(&m.Inputs, e.id-idFirstInput+1, n != 0)
	case size == 1 && e.id >= idFirstOutput && e.id <= idLastOutput:
		set(&m.Outputs, e.id-idFirstOutput+1, n != 0)
	case size == 1 && e.id == idMoving:
		m.Moving = new(n != 0)
	case size == 1 && e.id == idSignal:
		m.Signal = new(n)
	case size == 1 && e.id == idBatteryPercent && isFMB:
		m.BatteryPercent = new(n)
	case size == 2 && e.id == idSupply:
		m.SupplyVolts = new(thousandths)
	case size == 2 && e.id == idBattery:
		m.BatteryVolts = new(thousandths)
	case size == 4 && e.id == idOdometer:
		m.Odometer = new(thousandths)
	case size == 4 && e.id == idTrip:
		m.Trip = new(thousandths)
	case size == 8 && e.id == idDriver:
		m.Driver = hex.EncodeToString(e.value)
	case size == vinSize && e.id == idVIN && isPrintable(string(e.value)):
		m.VIN = string(e.value)
	default:
		return false
	}
	return true
}

// set stores a value in a map that may not exist yet.
func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = make(map[K]V)
	}
	(*m)[key] = value
}
