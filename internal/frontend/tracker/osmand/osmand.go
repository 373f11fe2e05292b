// Package osmand implements the HTTP protocol of OsmAnd, Traccar Client and other tracking apps. A request is one position:
//
//	GET /?id=1000001&lat=-35.0&lon=-58.5&timestamp=1735787045&speed=10
package osmand

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/mooring/mooring/internal/frontend/tracker/ascii"
	"github.com/mooring/mooring/internal/frontend/tracker/attribute"
	"github.com/mooring/mooring/pkg/device"
)

const maxRequest = 16 << 10

// The keys under which commands wait for the next request.
const (
	locateKey = iota
	commandKey
)

// Protocol returns the server's side of the OsmAnd protocol.
func Protocol() *device.Protocol {
	return &device.Protocol{
		Name: "osmand", Request: request, MaxFrame: maxRequest,
		Handlers: map[string]device.Handler{
			"query":   {Up: onQuery},
			"json":    {Up: onJSON},
			"locate":  {Down: locate},
			"command": {Down: command},
		},
		Options: map[string]device.Option{
			"speed": {Help: "The unit of the parameter speed.", Values: []string{"knots", "kmh", "mps", "mph"}},
		},
	}
}

func request(r *device.Request) (id string, f device.Frame, err error) {
	// Some apps give a JSON content type to a request that has all in its URL.
	if strings.HasPrefix(strings.ToLower(r.ContentType), "application/json") && len(r.Body) > 0 {
		id, err = idInJSON(r.Body)
		return id, device.Frame{Type: "json", Body: r.Body}, err
	}
	query := r.Query
	if len(query) == 0 {
		query, err = url.ParseQuery(strings.TrimSpace(string(r.Body)))
		if err != nil {
			return "", f, fmt.Errorf("the body is not a form: %w; escape its values, or send JSON as application/json", err)
		}
	}
	id = cmp.Or(query.Get("id"), query.Get("deviceid"))
	if id == "" {
		return "", f, errors.New("the request names no device; add the parameter id")
	}
	return id, device.Frame{Type: "query", Body: []byte(query.Encode())}, nil
}

// report publishes a position, and gives it to the callers of "locate".
func report(d *device.Device, f device.Frame, answer []byte, p device.Position, readable bool) error {
	if err := attribute.Report(d, f, answer, &p, readable); err != nil {
		return err
	}
	for c := d.Awaiting(locateKey); c != nil && !p.Absent; c = d.Awaiting(locateKey) {
		c.ReplyPosition(p)
	}
	return nil
}

// reportWithCommand is report, and puts the oldest waiting command in the response.
// If the position is refused, so is the request, and the command waits for the next one.
func reportWithCommand(d *device.Device, f device.Frame, p device.Position, readable bool) error {
	c := d.Awaiting(commandKey)
	if c == nil {
		return report(d, f, nil, p, readable)
	}
	if err := report(d, f, c.Body, p, readable); err != nil {
		return err
	}
	d.WhenStored(func() { c.Reply(ascii.Answer("sent")) })
	return nil
}

// locate waits for the next position, because an app cannot be asked for one.
func locate(c *device.Command) error {
	c.Hold(locateKey)
	return nil
}

func command(c *device.Command) error {
	if len(c.Body) == 0 || len(c.Body) > ascii.MaxCommand || !utf8.Valid(c.Body) {
		return fmt.Errorf("give the app's command as the body, in 1 to %d bytes of UTF-8", ascii.MaxCommand)
	}
	c.Hold(commandKey)
	return nil
}
