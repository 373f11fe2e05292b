// Package tracker is the front end for devices that speak a vendor's protocol, such as GPS trackers.
// Each protocol is a device.Protocol, in a package below this one. This package keeps the listeners
// and their allow lists, and runs a protocol for each connection. It gives the device a
// broker.Session, so that it has a name, a mailbox and a presence as an Agent does.
package tracker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const defaultIdleTimeout = 10 * time.Minute

// Options are what a Host is made of. Metrics may be nil.
type Options struct {
	Listeners []Listener
	Protocols []*device.Protocol
	Broker    *broker.Broker // not yet started
	Logger    *slog.Logger
	Metrics   prometheus.Registerer
}

// A Host is all of a gateway's device listeners. It has no goroutine of its own.
type Host struct {
	protocols []*device.Protocol
	broker    *broker.Broker
	log       *slog.Logger
	secret    []byte // from which each device's secret is derived
	listeners []*listener
	refusals  refusals
	warnings  rate.Sometimes
}

// New binds the listeners, and reserves each protocol's names in the broker.
func New(options Options) (*Host, error) {
	policies, err := compileAll(options.Listeners, options.Protocols)
	if err != nil {
		return nil, err
	}
	b := options.Broker
	h := &Host{
		protocols: options.Protocols,
		broker:    b,
		log:       options.Logger,
		secret:    b.Auth().Key.DeviceSecret(),
		warnings:  rate.Sometimes{Interval: time.Minute},
	}
	b.AddService(ServiceName, broker.Service{Serve: h.refusals.serve, Merge: mergeRefusals})
	metricsOf := make(map[*device.Protocol]*metrics)
	for _, protocol := range options.Protocols {
		b.ReserveForDevices(protocol.Name + "/")
		metricsOf[protocol] = newMetrics(options.Metrics, protocol.Name)
	}

	hasTrackers := false
	for i, p := range policies {
		bound, err := socket.OS{}.ListenTCP(p.address)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("devices[%d].listen: %w; choose another address", i, err), h.Close())
		}
		l := &listener{
			host:        h,
			socket:      bound,
			idleTimeout: cmp.Or(p.idle, p.protocol.Idle, defaultIdleTimeout),
			metrics:     metricsOf[p.protocol],
			connections: make(map[*connection]string),
		}
		l.policy.Store(p)
		h.listeners = append(h.listeners, l)
		if p.protocol.Service != nil {
			b.AddService(name.ServerPrefix+p.protocol.Name, broker.Service{Serve: h.service(p.protocol)})
		}
		hasTrackers = hasTrackers || !p.protocol.Shared
		h.log.Info("listening for devices", "protocol", p.protocol.Name, "address", bound.Addr().String())
	}
	if hasTrackers {
		h.warnUnlessPositionsAreStored()
	}
	return h, nil
}

// warnUnlessPositionsAreStored logs its warning once the queues have started.
func (h *Host) warnUnlessPositionsAreStored() {
	h.broker.Queues().CountDurable(queue.Query{Queue: name.Positions, Done: func(page *wire.QueuePage, failure *wire.Failure) {
		if failure == nil && page.GetCount() == 0 {
			h.log.Warn("no durable subscription keeps " + name.Positions + ", so a position is lost unless someone is listening; " +
				"start a consumer with --durable, or add one to queues.declare")
		}
	}})
}

// Listeners returns what the gateway is to serve.
func (h *Host) Listeners() (listeners []*transport.Listener) {
	for _, l := range h.listeners {
		listeners = append(listeners, &transport.Listener{Socket: l.socket, WriteTimeout: l.idleTimeout, Open: l.open})
	}
	return listeners
}

// Addresses returns what each listener has bound.
func (h *Host) Addresses() (bound []netip.AddrPort) {
	for _, l := range h.listeners {
		bound = append(bound, netip.AddrPortFrom(l.policy.Load().address.Addr(), addrPort(l.socket.Addr()).Port()))
	}
	return bound
}

// Close frees the listeners of a gateway that did not run.
func (h *Host) Close() (err error) {
	for _, l := range h.listeners {
		err = errors.Join(err, l.socket.Close())
	}
	return err
}

// Allow gives the same listeners new lists of ids and networks, all or none. It closes the connections that those no longer allow.
func (h *Host) Allow(listeners []Listener) error {
	policies, err := compileAll(listeners, h.protocols)
	if err != nil {
		return err
	}
	if len(listeners) != len(h.listeners) {
		return errors.New("devices: only allow and networks can change while the gateway runs; restart it to add or remove a listener")
	}
	for i, p := range policies {
		if p.binding != h.listeners[i].policy.Load().binding {
			return fmt.Errorf("devices[%d]: only allow and networks can change while the gateway runs; restart it for the rest", i)
		}
	}
	for i, l := range h.listeners {
		l.setPolicy(policies[i])
	}
	return nil
}

// service adapts a protocol's Service to the broker. A panic in it fails only that request.
func (h *Host) service(p *device.Protocol) func(*wire.Claims, *wire.Content) (*wire.Content, *wire.Failure) {
	return func(_ *wire.Claims, request *wire.Content) (reply *wire.Content, failure *wire.Failure) {
		defer func() {
			if value := recover(); value != nil {
				h.log.Error("a protocol's service panicked", "protocol", p.Name, "cause", value)
				reply, failure = nil, wire.Fail(wire.Code_CODE_HANDLER, "the service panicked: %v", value)
			}
		}()
		answer, err := p.Service(time.Now(), toMessage(request))
		if err == nil {
			reply, err = toContent(answer)
		}
		if err != nil {
			return nil, toFailure(err)
		}
		return reply, nil
	}
}
