package h02

import (
	"strconv"

	"github.com/mooring/mooring/pkg/device"
)

// The bits of the status. A tracker sends each of them as 0 when it is active.
const (
	bitSOS         = 1 << 1
	bitsAntenna    = 1<<5 | 1<<6
	bitDoorOpen    = 1 << 8
	bitArmed       = 1 << 9
	bitIgnitionOff = 1 << 10
	bit17          = 1 << 17 // a shock or a low battery, by model
	bit18          = 1 << 18 // a tilt or an SOS, by model
	bitOnBattery   = 1 << 19
)

var alarmBits = []struct {
	bits  uint64
	alarm device.Alarms
}{
	{1 << 0, device.Vibration},
	{bitSOS, device.SOS},
	{1 << 2, device.Overspeed},
	{1 << 3, device.IllegalIgnition},
	{1 << 4, device.FenceEnter},
	{bitsAntenna, device.Antenna},
	{1 << 7, device.FenceExit},
	{bit17 | bit18, device.Other},
	{bitOnBattery, device.PowerCut},
}

// applyStatus sets the alarms and the states that the frame's status gives, if it has one.
func (r *reading) applyStatus(d *device.Device) {
	status, err := strconv.ParseUint(r.details.Status, 16, 32)
	if err != nil {
		return
	}
	active := ^status
	if active&bit18 != 0 && d.Option("bit18") == "sos" {
		active = active&^bit18 | bitSOS
	}
	if r.portable { // Such a model has been seen with these bits active beside a valid fix, so they are taken as its normal state.
		active &^= bitOnBattery | bitsAntenna
	}
	for _, a := range alarmBits {
		r.Lasting |= a.alarm
		if active&a.bits != 0 {
			r.Alarms |= a.alarm
			r.Alarm |= int64(active & a.bits)
		}
	}
	r.OtherCode = int64(active & (bit17 | bit18))
	r.Ignition = device.IgnitionOf(active&bitIgnitionOff == 0)
	r.details.Armed = new(active&bitArmed != 0)
	r.details.DoorOpen = new(active&bitDoorOpen != 0)
}
