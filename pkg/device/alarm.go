package device

import (
	"iter"
	"math/bits"
	"slices"
	"strings"
)

// Alarms is a set of alarms, each of which has the same name for every maker. Join sets with |.
type Alarms uint64

// The alarms. A set is stored as its bits, so new ones are only ever added at the end.
const (
	SOS Alarms = 1 << iota
	// Other is an alarm that has none of these names. Position.OtherCode says which.
	Other
	PowerCut
	PowerRestored
	LowBattery
	LowPower // of the vehicle's supply
	Overspeed
	Vibration
	Tamper
	Removed // from the vehicle, or from its wearer
	FenceEnter
	FenceExit
	Fence // a crossing whose direction the device does not give
	Accident
	HarshAcceleration
	HarshBraking
	HarshTurn
	Fall
	Jamming
	Towing
	Idling
	Door
	Fatigue
	Temperature
	Antenna // The satellite antenna is cut or shorted.
	Theft
	Movement // while the vehicle should stand still
	IllegalIgnition
	Fuel
	Rollover
	DeviceFault
)

var alarmNames = []string{
	"sos", "other", "power-cut", "power-restored", "low-battery", "low-power", "overspeed", "vibration", "tamper", "removed",
	"fence-enter", "fence-exit", "fence", "accident", "harsh-acceleration", "harsh-braking", "harsh-turn", "fall", "jamming",
	"towing", "idling", "door", "fatigue", "temperature", "antenna", "theft", "movement", "illegal-ignition", "fuel", "rollover", "device-fault",
}

// AlarmNamed returns the alarm with a name such as "power-cut", or 0 if there is none.
func AlarmNamed(name string) Alarms {
	if i := slices.Index(alarmNames, name); i >= 0 {
		return 1 << i
	}
	return 0
}

// Each yields the set's alarms one by one. It leaves out bits that have no name.
func (a Alarms) Each() iter.Seq[Alarms] {
	return func(yield func(Alarms) bool) {
		for rest := a & (1<<len(alarmNames) - 1); rest != 0; rest &= rest - 1 {
			if !yield(rest & -rest) {
				return
			}
		}
	}
}

// Names returns the names of the set's alarms.
func (a Alarms) Names() (names []string) {
	for one := range a.Each() {
		names = append(names, alarmNames[bits.TrailingZeros64(uint64(one))])
	}
	return names
}

// String returns the names of the set's alarms, with commas between them.
func (a Alarms) String() string { return strings.Join(a.Names(), ",") }

// An AlarmState is the alarms that a device has reported, and has not since reported as over. The zero value has none.
type AlarmState struct {
	Active    Alarms
	OtherCode int64 // of the Other in Active
}

// Apply returns the alarms that a position raises as events, and the state after it.
// An alarm that the position gives as lasting raises an event only if it was not active before.
func (s AlarmState) Apply(p Position) (raised Alarms, next AlarmState) {
	continuing := s.Active & p.Lasting
	if p.OtherCode&^s.OtherCode != 0 { // The code has a bit that is new.
		continuing &^= Other
	}
	next = AlarmState{Active: s.Active&^p.Lasting | p.Alarms, OtherCode: s.OtherCode}
	if (p.Alarms|p.Lasting)&Other != 0 {
		next.OtherCode = p.OtherCode
	}
	return p.Alarms &^ continuing, next
}

// Ignition is the state of a vehicle's ignition. The zero value means that the frame does not say.
type Ignition uint8

// The states of the ignition.
const (
	IgnitionUnknown Ignition = iota
	IgnitionOff
	IgnitionOn
)

// IgnitionOf returns IgnitionOn or IgnitionOff.
func IgnitionOf(on bool) Ignition {
	if on {
		return IgnitionOn
	}
	return IgnitionOff
}
