package tracker

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

// bridgeProtocol is what the metrics call all bridges.
const bridgeProtocol = "bridge"

// Bridge implements broker.Trackers.
func (h *Host) Bridge(bridge string, given *wire.BridgedPosition) *wire.Failure {
	r, failure := h.bridgedReport(bridge, given)
	if failure != nil {
		return failure
	}
	known, failure := h.lookUp(r.Terminal)
	if failure != nil {
		return failure
	}
	if h.broker.ReportsBacklogged() {
		return wire.Fail(wire.Code_CODE_BUSY, "too many positions are waiting for the store; try again later")
	}
	p := h.acquire(r.Terminal, known, h.bridgeMetrics)
	defer p.release()
	stored := false
	done := make(chan struct{})
	p.publish([]device.Report{r}, func(ok bool) {
		stored = ok
		close(done)
	})
	if !await.Receive(h.broker.Lifetime(), done) || !stored {
		return wire.Fail(wire.Code_CODE_BUSY, "the position has not been stored, and the gateway's log says why; try again later")
	}
	return nil
}

// bridgedReport checks what a bridge has sent, and returns it as its tracker's report.
func (h *Host) bridgedReport(bridge string, given *wire.BridgedPosition) (device.Report, *wire.Failure) {
	r := device.Report{Terminal: bridge + "/" + given.Id, Protocol: bridge, Received: time.Now(), ID: rand.Text()}
	invalid := func(format string, args ...any) (device.Report, *wire.Failure) {
		return r, wire.Fail(wire.Code_CODE_INVALID, format, args...)
	}
	var object map[string]json.RawMessage
	switch {
	case !isID(given.Id) || name.Check(r.Terminal) != nil:
		return invalid("%.64q cannot be a tracker's id; use up to %d letters, digits and . : _ -", given.Id, maxID)
	case h.broker.Auth().IsDevice(r.Terminal):
		return invalid("%q would be a name of one of the gateway's own protocols; issue the bridge's token for another name", r.Terminal)
	case given.Position == nil:
		return invalid("there is no position; give at least lat and lon")
	case len(given.Details) > maxDetails || len(given.Details) > 0 && json.Unmarshal(given.Details, &object) != nil:
		return invalid("the details must be one JSON object of at most %d bytes", maxDetails)
	}
	for _, alarm := range given.Position.Alarms {
		if device.AlarmNamed(alarm) == 0 {
			return invalid("there is no alarm %.40q; use other, or one of %s", alarm, strings.Join((^device.Other).Names(), ", "))
		}
	}
	r.Position = fromWire(given.Position)
	r.OtherCode = r.Alarm
	if !r.Possible() {
		return invalid("lat %v and lon %v are no place, or the speed is no number; give degrees and km/h", r.Lat, r.Lon)
	}
	if object != nil {
		r.Details = object
	}
	if !r.Time.IsZero() { // A position that is reported again then has the same id, like a frame that is sent again.
		sum := sha256.Sum256(append([]byte(r.Terminal+"\x00"), codec.Encode(given.Position)...))
		r.ID = hex.EncodeToString(sum[:16])
	}
	return r, nil
}
