package tracker

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// lookUpTimeout is how long a login waits for the registry. A tracker in the allow list then goes on without its labels and its state.
	lookUpTimeout = 2 * time.Second
	// lookUpLife is how long the registry's answer serves. A login may check its id several times.
	lookUpLife = time.Second
	// lookUpRetry is the wait before a tracker that has logged in without its labels and its state asks for them again.
	lookUpRetry = 10 * time.Second
	// optionPrefix starts the labels that set an option, or the zone, for one device.
	optionPrefix = "device_"
)

// A lookUp is what the registry has said about an id.
type lookUp struct {
	id      string
	at      time.Time
	answer  *registrypb.RegistryAnswer // nil after a failure
	failure *wire.Failure
}

func (h *Host) lookUp(tracker string) (*registrypb.RegistryAnswer, *wire.Failure) {
	ctx, cancel := context.WithTimeout(h.broker.Lifetime(), lookUpTimeout)
	defer cancel()
	return h.broker.Directory().Within(ctx).LookUpTracker(tracker)
}

// lookUp asks the registry about a valid id, unless it has just done so.
func (c *connection) lookUp(id string) *lookUp {
	if l := c.checked; l != nil && l.id == id && time.Since(l.at) < lookUpLife {
		return l
	}
	answer, failure := c.listener.host.lookUp(c.protocol.Name + "/" + id)
	c.checked = &lookUp{id: id, at: time.Now(), answer: answer, failure: failure}
	if c.session == nil {
		c.applyLabels(answer.GetEntry().GetLabels())
	}
	return c.checked
}

// Check implements device.Host.
func (c *connection) Check(id string) error {
	listed := c.listener.policy.Load().allowsID(id)
	if listed && c.protocol.Shared { // Its connections have no state and no labels.
		return nil
	}
	reason := "its id is not in allow, and is not registered"
	if isID(id) {
		l := c.lookUp(id)
		if listed || l.answer.GetEntry() != nil {
			return nil
		} else if l.failure != nil {
			reason = "its id is not in allow, and " + l.failure.Text
		}
		c.listener.host.broker.RecordRefusal(c.protocol.Name+"/"+id, reason)
	}
	c.recordRefusal(id, reason)
	return fmt.Errorf("%w: %.64q is not in allow", device.ErrRefused, id)
}

// recordRefusal lists the device for `mooring devices`.
func (c *connection) recordRefusal(id, reason string) {
	c.listener.recordRefusal(id, c.Addr().Addr(), reason)
}

// Login implements device.Host. A device that logs in again with another id gets a new session.
func (c *connection) Login(id string) {
	host := c.listener.host
	c.name = c.protocol.Name + "/" + id
	if c.session == nil {
		c.listener.metrics.connected.Inc()
	} else {
		c.session.Close(wire.Fail(wire.Code_CODE_BYE, "its connection went on as %q", c.name))
	}
	c.releasePublisher()
	// The allow list or the registry has vouched for the device. Open refuses only a will or a resumable session, and this has neither.
	claims := &wire.Claims{Name: c.name, Temporary: c.protocol.Shared}
	options := broker.SessionOptions{Inbox: true, IdleTimeout: c.listener.idleTimeout}
	c.session, _ = host.broker.Open(c.conn, claims, options, c)

	checked := c.checked
	c.checked = nil
	c.listener.remember(c, login{id: id, registered: checked != nil && checked.answer.GetEntry() != nil})
	if c.protocol.Shared {
		return
	}
	c.publisher = host.acquire(c.name, checked.answer, c.listener.metrics)
	c.framesTopic = name.FramesOf(c.name)
	c.applyLabels(checked.answer.GetEntry().GetLabels())
	if checked.failure != nil {
		c.relabelLater()
	}
	c.openMailbox()
}

// needPublisher returns the publisher of the device, which has logged in. A device with a shared id gets one only if it reports.
func (c *connection) needPublisher() *publisher {
	if c.publisher == nil {
		c.publisher = c.listener.host.acquire(c.name, new(registrypb.RegistryAnswer), c.listener.metrics)
		c.framesTopic = name.FramesOf(c.name)
	}
	return c.publisher
}

func (c *connection) releasePublisher() {
	if c.publisher != nil {
		c.publisher.release()
		c.publisher = nil
	}
}

// relabel applies the device's labels as they are now, and its stored state if that is still missing.
func (c *connection) relabel() {
	if c.publisher == nil {
		return
	}
	answer, failure := c.listener.host.lookUp(c.name)
	if failure != nil {
		c.relabelLater()
		return
	}
	c.publisher.learn(answer)
	c.applyLabels(answer.Entry.GetLabels())
}

func (c *connection) relabelLater() { time.AfterFunc(lookUpRetry, func() { c.conn.Post(c.relabel) }) }

// applyLabels takes the device's own options and zone from its labels. It names in `mooring who` those that are wrong.
func (c *connection) applyLabels(labels map[string]string) {
	c.options, c.zone = nil, nil
	for label, value := range labels {
		key, isOption := strings.CutPrefix(label, optionPrefix)
		var err error
		switch _, known := c.protocol.Options[key]; {
		case !isOption:
		case key == "zone":
			c.zone, err = parseZone(value)
		case known: // A label such as device_colour is the user's own.
			if c.options == nil {
				c.options = make(map[string]string)
			}
			err = setOption(c.options, c.protocol, key, value)
		}
		if err != nil && c.publisher != nil {
			c.publisher.noteUnknown(time.Now(), fmt.Sprintf("label %s=%s", label, value))
		}
	}
}

// Option implements device.Configurer.
func (c *connection) Option(key string) string {
	return cmp.Or(c.options[key], c.listener.policy.Load().options[key])
}

// Zone implements device.Configurer.
func (c *connection) Zone() *time.Location { return c.zone }
