package simulator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	loginTimeout = 10 * time.Second
	writeTimeout = time.Minute
	kmPerDegree  = 111.2
)

// A vehicle is one simulated tracker. It has no goroutine: its fleet dials, reads and reports for all.
type vehicle struct {
	fleet *VehicleFleet
	id    string

	mu        sync.Mutex
	at        device.Position
	retired   bool
	timer     *time.Timer     // for its login, or for its next try
	conn      *transport.Conn // nil between connections
	datagrams net.Conn        // the socket below conn, if that is UDP
	terminal  Terminal
	partial   []byte           // the start of a frame
	unsent    *device.Position // the report that waits for its HTTP request to end
	online    bool
}

func (v *vehicle) connect(ctx context.Context) {
	f := v.fleet
	socket, err := (&net.Dialer{Timeout: loginTimeout, KeepAlive: -1}).DialContext(ctx, string(f.config.Network), f.config.Address)
	v.mu.Lock()
	defer v.mu.Unlock()
	if err != nil {
		v.reconnect(err)
		return
	}
	conn := f.runtime.Adopt(socket, v, writeTimeout)
	v.conn = conn
	if f.config.Network == device.UDP {
		v.datagrams = socket
	}
	v.terminal, _ = f.model.terminal(v.id, f.config.Network) // NewVehicleFleet has checked the id.
	v.write(v.terminal.Hello())
	v.timer = time.AfterFunc(loginTimeout, func() { conn.Close(wire.Fail(wire.Code_CODE_IDLE, "no answer came")) })
}

// write sends a frame. The caller holds v.mu.
func (v *vehicle) write(frame []byte) {
	if v.datagrams != nil { // A write through conn could join two frames in one datagram.
		_, err := v.datagrams.Write(frame)
		v.conn.Fail(err)
		return
	}
	v.conn.Write(len(frame), func(b []byte) []byte { return append(b, frame...) })
	v.conn.FlushInline()
}

// Ready and Tick implement transport.Handler.
func (v *vehicle) Ready() bool { return true }
func (v *vehicle) Tick() error { return nil }

// Read implements transport.Handler.
func (v *vehicle) Read(data []byte) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.partial) > 0 {
		data = append(v.partial, data...)
	}
	for len(data) > 0 {
		frame, n, err := v.terminal.Split(data)
		if err == nil && n > 0 {
			err = v.handle(frame)
		}
		v.failIfRefused(err)
		if err != nil {
			return err
		}
		if n == 0 {
			break
		}
		data = data[n:]
	}
	v.partial = append([]byte(nil), data...)
	return nil
}

func (v *vehicle) handle(frame device.Frame) error {
	answer, online, err := v.terminal.Take(frame, v.at)
	switch {
	case online && !v.online:
		v.timer.Stop()
		v.comeOnline()
	case answer != nil:
		v.write(answer)
		if v.online {
			v.fleet.answered.Add(1)
		}
	}
	return err
}

// comeOnline counts a login. The caller holds v.mu.
func (v *vehicle) comeOnline() {
	v.online = true
	v.fleet.reached.Store(true)
	v.fleet.online.Add(1)
}

// failIfRefused fails the fleet if err says that the listener does not allow the vehicle.
func (v *vehicle) failIfRefused(err error) {
	if errors.Is(err, device.ErrRefused) {
		v.fleet.fail(fmt.Errorf("%w: %s; add it to the listener's allow list", err, v.id))
	}
}

// Closed implements transport.Handler.
func (v *vehicle) Closed(reason *wire.Failure) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.timer.Stop()
	v.conn = nil
	v.datagrams = nil
	v.partial = nil
	v.lose(reason)
}

// lose takes the vehicle offline until its next try. The caller holds v.mu.
func (v *vehicle) lose(cause error) {
	if v.online {
		v.fleet.online.Add(-1)
		if !v.retired {
			v.fleet.cut.Add(1)
		}
	}
	v.online = false
	v.reconnect(cause)
}

// reconnect schedules the next try. If no vehicle has ever logged in, it fails the fleet instead. The caller holds v.mu.
func (v *vehicle) reconnect(cause error) {
	switch f := v.fleet; {
	case v.retired:
	case !f.reached.Load():
		f.fail(fmt.Errorf("%s could not log in at %s (%w); check that the setting devices has a %s listener there, and that it allows this id",
			v.id, f.config.Address, cause, f.config.Protocol))
	default:
		v.timer = time.AfterFunc(time.Second+rand.N(2*time.Second), func() { f.due <- v })
	}
}

// retire keeps the vehicle from connecting again.
func (v *vehicle) retire() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.retired = true
	if v.timer != nil {
		v.timer.Stop()
	}
}

// report moves the vehicle, which is the fleet's nth, and sends its position.
func (v *vehicle) report(n int, due time.Time) {
	f := v.fleet
	v.mu.Lock()
	defer v.mu.Unlock()
	v.drive(f.config.Every)
	v.at.Time = due
	// A vehicle whose last report is still on its way skips this one, so that no backlog builds up here.
	if !v.online || v.unsent != nil || v.conn != nil && v.conn.Backlog() > 0 {
		return
	}
	p := v.at
	if f.config.Reporting != nil && !f.config.Reporting(n, &p) {
		return
	}
	if f.config.Network == device.HTTP {
		v.unsent = &p
		f.due <- v
		return
	}
	v.write(v.terminal.Report(p))
	f.reported.Add(1)
}

// drive moves the vehicle along its course, and then varies that and its speed.
func (v *vehicle) drive(d time.Duration) {
	p := &v.at
	arc := p.Speed * d.Hours() / kmPerDegree
	east, north := math.Sincos(float64(p.Course) * math.Pi / 180)
	p.Lat = min(max(p.Lat+arc*north, -80), 80)
	p.Lon = math.Remainder(p.Lon+arc*east/math.Cos(p.Lat*math.Pi/180), 360)
	p.Course = (p.Course + 345 + rand.N(31)) % 360
	p.Speed = min(max(p.Speed+float64(rand.N(17)-8), 0), 130)
}
