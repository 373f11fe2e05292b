package device

import (
	"errors"
	"net/url"
	"time"
)

// A Network is how a device reaches its listener. TLS makes no difference to a protocol.
type Network string

// The networks.
const (
	TCP  Network = "tcp"
	UDP  Network = "udp"
	HTTP Network = "http"
)

// A Request is an HTTP request from a device.
type Request struct {
	Method      string
	Path        string
	Query       url.Values
	ContentType string
	Body        []byte
}

// ReadDatagram handles one datagram. Unless the Protocol has a Datagram function, it is split into
// frames like a stream, except that a frame which it leaves unfinished is a fault at once.
func (r *Driver) ReadDatagram(now time.Time, data []byte) error {
	return r.event(now, func(d *Device) error {
		if d.protocol.Datagram == nil {
			return r.split(data, true)
		}
		f, err := d.protocol.Datagram(data)
		if fault, skip := errors.AsType[Fault](err); skip {
			d.Count(fault)
			return nil
		} else if err != nil {
			return err
		}
		return d.handle(f, data)
	})
}

// ReadRequest logs the device in, and handles the frame that [Protocol.Request] has made of an HTTP request.
// What the protocol then writes is the body of the response. raw is the request as an [Observer] is to see it.
//
// It returns the Fault, if any, for which the request is to be refused. Only err closes the connection.
func (r *Driver) ReadRequest(now time.Time, id string, f Frame, raw []byte) (fault Fault, err error) {
	err = r.event(now, func(d *Device) error {
		if err := d.Login(id); err != nil {
			return err
		}
		var err error
		fault, err = d.handleFrame(f, raw)
		return err
	})
	return fault, err
}
