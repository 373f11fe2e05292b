package gt06

import (
	"cmp"
	"fmt"

	"github.com/mooring/mooring/pkg/device"
)

// The message types that most models share. The others belong to one maker or a few, and go by their numbers.
const (
	typeLogin       = 0x01
	typePosition    = 0x12
	typeHeartbeat   = 0x13
	typeAnswer      = 0x15
	typeAlarm       = 0x16
	typeLongAnswer  = 0x21
	typeNewPosition = 0x22
	typeNewAlarm    = 0x26
	typeCommand     = 0x80
	typeTime        = 0x8a
)

// typeNames maps the types that trackers send to the names of their handlers. See handlerOf for the exceptions.
var typeNames = map[byte]string{
	typeLogin: "login", typeTime: "time", typeAnswer: "command", typeLongAnswer: "command",
	typeHeartbeat: "heartbeat", 0x23: "heartbeat", 0x36: "heartbeat",

	typePosition: "position", typeNewPosition: "position",
	0x10: "position", 0x11: "position", 0x1a: "position", 0x1e: "position", 0x25: "position", 0x2d: "position", 0x31: "position",
	0x34: "position", 0x37: "position", 0x38: "position", 0x61: "position", 0xa0: "position", 0xa3: "position",

	typeAlarm: "alarm", typeNewAlarm: "alarm", 0x27: "alarm", 0x32: "alarm", 0x39: "alarm", 0xa4: "alarm",
	0x19: "cell-alarm", 0xa5: "cell-alarm",

	0x24: "cells", 0xa2: "cells", 0x70: "modules", 0x95: "camera",
}

// A layout is a type and the value of the frame's length field. Makers reuse types, so it takes both to read a body.
type layout struct {
	kind   byte
	length int
}

func layoutOf(f device.Frame) layout { return layout{f.Header[0], len(f.Body) + overhead} }

// layoutNames holds the layouts whose handler is not that of their type.
var layoutNames = map[layout]string{
	{0x17, 0x28}: "position", {0x24, 0x2e}: "position", {0x36, 0x35}: "position", {0xa2, 0x40}: "position",
	{0xa3, 0x0c}: "heartbeat", {0xa3, 0x18}: "heartbeat",
	{0x34, 0x37}: "cells",
}

// handlerOf returns the name of a frame's handler. If it has none, that is the type in hex, under which the gateway lists it as unknown.
func handlerOf(kind byte, length int, long bool) string {
	name := cmp.Or(layoutNames[layout{kind, length}], typeNames[kind])
	isPhoto := long && kind == 0x36
	isCellList := kind == 0x19 && length >= 0x17
	switch {
	case long && (kind == 0x32 || kind == 0x33):
		return "long-position"
	case name == "" || isPhoto || isCellList:
		return fmt.Sprintf("0x%02X", kind)
	}
	return name
}
