package vehicle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/device"
)

const (
	loginPatience = 10 * time.Second
	kmPerDegree   = 111.2
)

// A vehicle has no goroutine: the Fleet's dial, pace and read for all.
type vehicle struct {
	fleet *Fleet
	id    string

	mu       sync.Mutex
	at       device.Position
	retired  bool
	timer    *time.Timer // for its login, or its next try
	conn     net.Conn    // nil between connections
	watch    *stream.Watch
	terminal terminal
	partial  []byte
	online   bool
}

func (v *vehicle) connect(ctx context.Context) {
	f := v.fleet
	conn, err := (&net.Dialer{Timeout: loginPatience, KeepAlive: -1}).DialContext(ctx, "tcp", f.config.Address)
	v.mu.Lock()
	defer v.mu.Unlock()
	if err == nil {
		v.conn = conn
		v.terminal, _ = f.model.terminal(v.id) // New has checked the id
		v.watch = stream.NewWatch(f.lot, &f.readers, conn, v)
		_, err = conn.Write(v.terminal.Hello())
	}
	if err != nil || v.retired {
		v.hangUp(err)
		return
	}
	v.timer = time.AfterFunc(loginPatience, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.conn == conn && !v.online {
			v.hangUp(errors.New("no answer came"))
		}
	})
}

// Wake takes what the gateway has sent.
func (v *vehicle) Wake() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for more := true; more && v.conn != nil; {
		var err error
		more, err = v.watch.Read(v.split)
		if errors.Is(err, io.EOF) {
			v.hangUp(errors.New("the gateway closed the connection"))
		} else if err != nil {
			v.hangUp(err)
		}
	}
}

func (v *vehicle) split(data []byte) error {
	if len(v.partial) > 0 {
		data = append(v.partial, data...)
	}
	for len(data) > 0 {
		frame, n, err := v.fleet.model.protocol.Split(data)
		if err == nil && n > 0 {
			err = v.take(frame)
		}
		if err != nil {
			return err
		} else if n == 0 {
			break
		}
		data = data[n:]
	}
	v.partial = append([]byte(nil), data...)
	return nil
}

func (v *vehicle) take(frame device.Frame) error {
	answer, online, err := v.terminal.Take(frame, v.at)
	switch f := v.fleet; {
	case online && !v.online:
		v.online = true
		v.timer.Stop()
		f.reached.Store(true)
		f.online.Add(1)
	case answer != nil:
		_, err = v.conn.Write(answer)
		if v.online {
			f.answered.Add(1)
		}
	}
	return err
}

// hangUp ends the connection, if there is one, and sees to the next. The caller holds v.mu.
func (v *vehicle) hangUp(cause error) {
	f := v.fleet
	if v.timer != nil {
		v.timer.Stop()
	}
	if v.watch != nil {
		v.watch.Close()
	}
	if v.online {
		f.online.Add(-1)
		if !v.retired {
			f.cut.Add(1)
		}
	}
	v.conn, v.watch, v.partial, v.online = nil, nil, nil, false
	switch {
	case v.retired:
	case errors.Is(cause, device.ErrRefused):
		f.fail(fmt.Errorf("%w: %s; add it to the listener's allow list", cause, v.id))
	case !f.reached.Load():
		f.fail(fmt.Errorf("%s could not log in at %s (%w); check that the setting devices has a %s listener there, and that it allows this id",
			v.id, f.config.Address, cause, f.model.protocol.Name))
	default:
		v.timer = time.AfterFunc(time.Second+rand.N(2*time.Second), func() { f.offline <- v })
	}
}

func (v *vehicle) retire() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.retired = true
	v.hangUp(nil)
}

func (v *vehicle) report(n int, due time.Time) {
	f := v.fleet
	v.mu.Lock()
	v.drive(f.config.Every)
	v.at.Time = due
	conn, frame := v.conn, []byte(nil)
	if p := v.at; v.online && (f.config.Reporting == nil || f.config.Reporting(n, &p)) {
		frame = v.terminal.Report(p)
	}
	v.mu.Unlock() // reading must go on while this write waits
	if frame != nil {
		if _, err := conn.Write(frame); err == nil { // a read will learn of a failure too
			f.reported.Add(1)
		}
	}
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
