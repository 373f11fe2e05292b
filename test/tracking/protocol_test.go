package tracking

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

// lineProtocol returns a protocol whose frames are lines of a type, a space and a body. With it, a test can say exactly what is reported.
func lineProtocol(name string) *device.Protocol {
	return &device.Protocol{
		Name:     name,
		MaxFrame: 1000,
		Split: func(data []byte) (device.Frame, int, error) {
			line, _, whole := bytes.Cut(data, []byte("\n"))
			if !whole {
				return device.Frame{}, 0, nil
			}
			frameType, body, _ := bytes.Cut(line, []byte(" "))
			return device.Frame{Type: string(frameType), Body: body}, len(line) + 1, nil
		},
		Options: map[string]device.Option{"model": {Values: []string{"old", "new"}}},
		Handlers: map[string]device.Handler{
			"login":  {Up: handleLogin},
			"report": {Up: handleReport},
			"extra": {Up: func(d *device.Device, f device.Frame) error {
				return d.Report(f, []byte("ok\n"), device.Position{Absent: true, Details: map[string]string{"extra": d.Skip("item 7", f.Body)}})
			}},
			"options": {Up: func(d *device.Device, _ device.Frame) error {
				d.Write([]byte(d.Option("model") + time.Unix(0, 0).In(d.Zone()).Format(" -07\n")))
				return nil
			}},
			"twice": {Up: func(d *device.Device, f device.Frame) error {
				d.Write([]byte(strings.Repeat(string(f.Body), 2) + "\n"))
				return nil
			}},
			"beep": {Down: func(c *device.Command) error {
				c.Device.Write([]byte("beep\n"))
				c.Reply(device.Message{})
				return nil
			}},
		},
	}
}

func handleLogin(d *device.Device, f device.Frame) error {
	err := d.Login(string(f.Body))
	if err == nil {
		d.Write([]byte("ok\n"))
	}
	return err
}

func handleReport(d *device.Device, f device.Frame) error {
	var p device.Position
	if json.Unmarshal(f.Body, &p) != nil {
		return device.Malformed
	}
	return d.Report(f, []byte("ok\n"), p)
}

// webProtocol is lineProtocol over HTTP. The path is the frame's type.
func webProtocol() *device.Protocol {
	p := lineProtocol("web")
	p.Split = nil
	p.Request = func(r *device.Request) (string, device.Frame, error) {
		switch {
		case r.Path == "/panic":
			panic("as asked")
		case !r.Query.Has("id"):
			return "", device.Frame{}, errors.New("there is no id")
		}
		return r.Query.Get("id"), device.Frame{Type: r.Path[1:], Body: r.Body}, nil
	}
	return p
}
