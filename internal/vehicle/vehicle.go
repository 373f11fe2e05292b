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

	"github.com/mooring/mooring/internal/stream"
	"github.com/mooring/mooring/pkg/device"
)

const (
	loginPatience = 10 * time.Second
	kmPerDegree   = 111.2
)

type vehicle struct {
	fleet *Fleet
	id    string

	mu       sync.Mutex
	at       device.Position
	terminal terminal
	conn     net.Conn // nil unless it is logged in
}

func (v *vehicle) run(ctx context.Context) error {
	f := v.fleet
	for f.dials.Wait(ctx) == nil {
		switch err := v.connect(ctx); {
		case ctx.Err() != nil:
		case errors.Is(err, device.ErrRefused):
			return fmt.Errorf("%w: %s; add it to the listener's allow list", err, v.id)
		case !f.reached.Load():
			return fmt.Errorf("%s could not log in at %s (%w); check that the setting devices has a %s listener there, and that it allows this id",
				v.id, f.config.Address, err, f.model.protocol.Name)
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second + rand.N(2*time.Second)):
		}
	}
	<-ctx.Done()
	return nil
}

// connect serves one connection, until it fails.
func (v *vehicle) connect(ctx context.Context) error {
	f := v.fleet
	conn, err := (&net.Dialer{Timeout: loginPatience, KeepAlive: -1}).DialContext(ctx, "tcp", f.config.Address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	defer v.goOffline(ctx)

	v.terminal, _ = f.model.terminal(v.id) // New has checked the id
	if err := conn.SetReadDeadline(time.Now().Add(loginPatience)); err != nil {
		return err
	}
	if _, err := conn.Write(v.terminal.Hello()); err != nil {
		return err
	}
	var partial []byte
	err = stream.Read(conn, func(data []byte) error {
		if len(partial) > 0 {
			data = append(partial, data...)
		}
		for len(data) > 0 {
			frame, n, err := f.model.protocol.Split(data)
			if err == nil && n > 0 {
				err = v.take(conn, frame)
			}
			if err != nil {
				return err
			} else if n == 0 {
				break
			}
			data = data[n:]
		}
		partial = append([]byte(nil), data...)
		return nil
	})
	if errors.Is(err, io.EOF) {
		return errors.New("the gateway closed the connection")
	}
	return err
}

func (v *vehicle) take(conn net.Conn, frame device.Frame) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	answer, online, err := v.terminal.Take(frame, v.at)
	switch f := v.fleet; {
	case online && v.conn == nil:
		v.conn = conn
		f.reached.Store(true)
		f.online.Add(1)
		return conn.SetReadDeadline(time.Time{})
	case answer != nil:
		if _, err = conn.Write(answer); v.conn != nil {
			f.answered.Add(1)
		}
	}
	return err
}

func (v *vehicle) goOffline(ctx context.Context) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.conn == nil {
		return
	}
	v.conn = nil
	if v.fleet.online.Add(-1); ctx.Err() == nil {
		v.fleet.cut.Add(1)
	}
}

func (v *vehicle) report(n int, due time.Time) {
	f := v.fleet
	v.mu.Lock()
	v.drive(f.config.Every)
	v.at.Time = due
	conn, frame := v.conn, []byte(nil)
	if p := v.at; conn != nil && (f.config.Reporting == nil || f.config.Reporting(n, &p)) {
		frame = v.terminal.Report(p)
	}
	v.mu.Unlock() // its reader must go on while this write waits
	if frame != nil {
		if _, err := conn.Write(frame); err == nil { // its reader learns of a failure too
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
