package simulator

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/mooring/mooring/pkg/device"
)

const (
	kmhPerKnot = 1.852
	// maxResponse is how much of a response is read. It holds one command, or the reason for a refusal.
	maxResponse = 4096
)

// request makes an OsmAnd request for a vehicle that uses HTTP. A vehicle that is online reports its unsent position.
// Any other sends only its id, and is online once that has been accepted.
func (v *vehicle) request(ctx context.Context) {
	f := v.fleet
	v.mu.Lock()
	query := osmAndQuery(v.id, v.unsent)
	v.mu.Unlock()

	command, err := f.get(ctx, query)

	v.mu.Lock()
	defer v.mu.Unlock()
	v.unsent = nil
	switch {
	case ctx.Err() != nil:
	case err != nil:
		v.failIfRefused(err)
		v.lose(err)
	case !v.online:
		v.comeOnline()
	default:
		f.reported.Add(1)
	}
	if len(command) > 0 {
		f.answered.Add(1)
	}
}

func osmAndQuery(id string, p *device.Position) url.Values {
	query := url.Values{"id": {id}}
	if p == nil {
		return query
	}
	query.Set("timestamp", strconv.FormatInt(p.Time.UnixMilli(), 10))
	query.Set("lat", fmt.Sprintf("%.6f", p.Lat))
	query.Set("lon", fmt.Sprintf("%.6f", p.Lon))
	query.Set("speed", fmt.Sprintf("%.2f", p.Speed/kmhPerKnot))
	query.Set("bearing", strconv.Itoa(p.Course))
	query.Set("valid", strconv.FormatBool(p.Valid))
	if p.Alarms&device.SOS != 0 {
		query.Set("alarm", "sos")
	}
	return query
}

// get makes one request, and returns the body of a response that accepts it.
func (f *VehicleFleet) get(ctx context.Context, query url.Values) ([]byte, error) {
	address := url.URL{Scheme: "http", Host: f.config.Address, Path: "/", RawQuery: query.Encode()}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := f.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponse))
	switch {
	case response.StatusCode == http.StatusForbidden:
		return nil, device.ErrRefused
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the answer was %d, %.200q", response.StatusCode, body)
	}
	return body, err
}
