// Package jt808 implements JT/T 808, the Chinese standard for vehicle trackers, in its
// editions of 2011, 2013 and 2019. The standard calls the server "the platform".
package jt808

import (
	"time"

	"github.com/mooring/mooring/pkg/device"
)

// china is the time zone that the standard prescribes for a tracker's clock.
var china = time.FixedZone("+08:00", 8*60*60)

// Protocol returns the server's side of JT/T 808.
func Protocol() *device.Protocol {
	return &device.Protocol{
		Name: "jt808", Split: split, MaxFrame: maxFrame, Zone: china, Options: options(),
		Accepted: func(d *device.Device) error {
			d.State = new(session)
			return nil
		},
		Read:    filterFrame,
		Unknown: onUnknown,
		Handlers: map[string]device.Handler{
			"register":       {Up: onRegister},
			"authenticate":   {Up: onAuthenticate},
			"heartbeat":      {Up: acknowledge},
			"deregister":     {Up: acknowledge},
			"time":           {Up: onTime},
			"position":       {Up: onPosition},
			"batch":          {Up: onBatch},
			"maker-batch":    {Up: onMakerBatch},
			"passed-through": {Up: onPassedThrough},
			"jointech":       {Up: onJointech},
			"answer":         {Up: onAnswer},
			"controlled":     {Up: onLocated},

			"locate":        {Up: onLocated, Down: locate},
			"text":          {Up: onTextAnswer, Down: showText},
			"command":       {Down: command},
			"parameters":    {Down: setParameters},
			"track":         {Down: track},
			"engine-stop":   {Down: switchEngine(map[string]string{"f0": "\xf0", "64": "\x64", "text": "#0;1"})},
			"engine-resume": {Down: switchEngine(map[string]string{"f0": "\xf1", "64": "\x65", "text": "#0;0"})},
			"reboot":        {Down: reboot},
			"raw":           {Down: sendRaw},
			"status":        {Down: status},
		},
	}
}

// The keys of the options.
const (
	optionAuth    = "auth"
	optionShortID = "short_id"
	optionEngine  = "engine"
	optionModel   = "model"
)

func options() map[string]device.Option {
	return map[string]device.Option{
		optionAuth:    {Help: "Accept any authentication code from an allowed id, or only this server's own.", Values: []string{"own", "any"}},
		optionShortID: {Help: "Name a tracker by 12 digits if its 20 begin with eight zeros.", Values: []string{"true", "false"}},
		optionEngine:  {Help: "The terminal control command that stops the engine.", Values: []string{"f0", "64", "text"}},
		optionModel:   {Help: "The family of models whose alarms to read.", Values: []string{"standard", "padlock", "jc"}},
	}
}

// Results in a general answer.
const (
	success = iota
	failure
	malformed
	unsupported
)

// A session is the state of one connection.
type session struct {
	encoder
	address    address // empty until the tracker has authenticated
	identity   *identity
	assemblies []*assembly
	checking   bool // a check of the assemblies is scheduled

	shortIDs    *bool  // the option short_id, once it has been read
	rawKey      uint32 // of the latest raw command
	answeredKey uint32 // of the latest command that a text has ended, whose general answer may still follow
}

func sessionOf(d *device.Device) *session { return d.State.(*session) }

// answer returns the server's general answer to f.
func answer(d *device.Device, f device.Frame, result byte) []byte {
	h := header(f.Header)
	if h.isJointech() {
		return jointechAnswer(h, result)
	}
	return sessionOf(d).encode(address(h.phone()), idPlatformAnswer, answerBody(h, result))
}

func answerBody(h header, result byte) []byte {
	return append(be.AppendUint16(be.AppendUint16(make([]byte, 0, 5), h.serial()), h.id()), result)
}

// reject answers f with a result other than success, unless f is itself an answer. It returns fault.
func reject(d *device.Device, f device.Frame, result byte, fault device.Fault) error {
	if !header(f.Header).isAnswer() {
		d.Write(answer(d, f, result))
	}
	return fault
}

// filterFrame implements device.Protocol.Read. It rejects encrypted messages, and all but registration
// and authentication from a tracker that has not authenticated. It also reassembles fragments.
func filterFrame(d *device.Device, f *device.Frame) error {
	h := header(f.Header)
	isLogin := h.id() == idRegister || h.id() == idAuthenticate
	switch {
	case !isLogin && string(h.phone()) != string(sessionOf(d).address):
		return reject(d, *f, failure, device.Stranger)
	case h.isJointech(): // Its attributes have other meanings.
		return nil
	case h.attributes()&encryption != 0:
		return reject(d, *f, unsupported, device.UnknownType)
	case h.attributes()&fragmented != 0 && typeNames[h.id()] != "":
		return assemble(d, f)
	}
	return nil
}

func acknowledge(d *device.Device, f device.Frame) error {
	d.Write(answer(d, f, success))
	return nil
}

// onTime tells a tracker the time in UTC, in the layout of the 2019 edition or in that of the makers.
func onTime(d *device.Device, f device.Frame) error {
	s := sessionOf(d)
	now := d.Now().UTC()
	if header(f.Header).id() == idTimeRequest {
		d.Write(s.encode(s.address, idTime, appendTime(nil, now)))
		return nil
	}
	body := be.AppendUint16(nil, uint16(now.Year()))
	body = append(body, byte(now.Month()), byte(now.Day()), byte(now.Hour()), byte(now.Minute()), byte(now.Second()), success)
	d.Write(s.encode(s.address, idMakerTime, body))
	return nil
}
