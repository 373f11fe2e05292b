package tracker

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const frameType = "frame"

// A frameView is the JSON body of a message on name.Unknown, or on a tracker's name.FramesOf.
type frameView struct {
	Terminal  string            `json:"terminal"`
	Direction string            `json:"direction"` // "up" from the tracker, or "down" to it
	Received  int64             `json:"received"`
	Hex       string            `json:"hex"`
	Type      string            `json:"type,omitempty"`
	Fault     device.Fault      `json:"fault,omitempty"`
	Skipped   []string          `json:"skipped,omitempty"`
	Decoded   []json.RawMessage `json:"decoded,omitempty"`
}

// Observe implements device.Observer.
func (c *connection) Observe(o device.Observation) {
	if c.publisher == nil { // Nothing of a stranger's is passed on, since anyone could fill the topics that way.
		return
	}
	notUnderstood := o.Fault == device.UnknownType || o.Fault == device.Malformed
	watched := c.isWatched()
	if !notUnderstood && !watched && len(o.Skipped) == 0 {
		return
	}
	now := time.Now()
	for _, part := range o.Skipped {
		c.publisher.noteUnknown(now, part)
	}
	view := frameView{Direction: "up", Type: validText(o.Frame.Type), Fault: o.Fault, Skipped: o.Skipped}
	if notUnderstood {
		c.publisher.noteUnknown(now, fmt.Sprintf("%s frame %.40s", string(o.Fault), o.Frame.Type))
		c.publishFrame(name.Unknown, view, o.Raw)
	}
	if watched {
		for _, r := range o.Reports {
			if decoded, err := r.AppendJSON(nil); err == nil { // The publisher reports the error.
				view.Decoded = append(view.Decoded, decoded)
			}
		}
		c.publishFrame(c.framesTopic, view, o.Raw)
	}
}

// observeWritten is Observe for frames to the device.
func (c *connection) observeWritten(frames []byte) {
	if c.publisher != nil && c.isWatched() {
		c.publishFrame(c.framesTopic, frameView{Direction: "down"}, frames)
	}
}

func (c *connection) isWatched() bool { return c.listener.host.broker.HasSubscribers(c.framesTopic) }

// publishFrame does not make the device's answers wait. The device is still held up while the store is behind.
func (c *connection) publishFrame(topic string, view frameView, raw []byte) {
	now := time.Now()
	view.Terminal = c.name
	view.Received = now.UnixMilli()
	view.Hex = hex.EncodeToString(raw)
	body, _ := json.Marshal(view) // Its JSON comes from AppendJSON.
	m, failure := newMessage(c.name, topic, rand.Text(), frameType, body, map[string]any{"terminal": c.name, "protocol": c.protocol.Name}, now)
	host := c.listener.host
	warn := func(failure *wire.Failure) {
		if failure != nil {
			host.warnings.Do(func() {
				host.log.Warn("a device's frame was not passed on", "name", view.Terminal, "cause", failure.Text)
			})
		}
	}
	warn(failure)
	if failure == nil {
		c.output.hasReported = true
		host.broker.Report([]*queue.Message{m}, warn)
	}
}
