// Package tracker is the front end for devices that speak a vendor's protocol, such as GPS trackers.
// Each protocol is a device.Protocol, in a package below this one. This package keeps the listeners
// and their allow lists, and runs a protocol for each connection. It gives the device a
// broker.Session, so that it has a name, a mailbox and a presence as an Agent does.
//
// A connection (connection.go) is one device on a socket, or on a link that stands in for one (link.go). It passes
// the protocol's reports to the tracker's publisher (publisher.go), which makes positions, events and state of them.
package tracker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet/geofence"
	"github.com/mooring/mooring/internal/transport"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

const defaultIdleTimeout = 10 * time.Minute

// Options are what a Host is made of. Metrics may be nil.
type Options struct {
	Listeners []Listener
	Protocols []*device.Protocol
	Broker    *broker.Broker                            // not yet started
	TLS       func(netip.AddrPort) (*tls.Config, error) // for a listener with that setting
	Logger    *slog.Logger
	Metrics   prometheus.Registerer
}

// A Host is all of a gateway's device listeners.
type Host struct {
	protocols     []*device.Protocol
	broker        *broker.Broker
	log           *slog.Logger
	secret        []byte // from which each device's secret is derived
	listeners     []*listener
	refusals      refusals
	publishers    publishers
	fences        atomic.Pointer[geofence.Set]
	bridgeMetrics *metrics
	warnings      rate.Sometimes
}

// New binds the listeners, and reserves the protocols' names in the broker.
func New(options Options) (*Host, error) {
	policies, err := compileAll(options.Listeners, options.Protocols)
	if err != nil {
		return nil, err
	}
	b := options.Broker
	h := &Host{
		protocols:     options.Protocols,
		broker:        b,
		log:           options.Logger,
		secret:        b.Auth().Key.DeviceSecret(),
		bridgeMetrics: newMetrics(options.Metrics, bridgeProtocol),
		warnings:      rate.Sometimes{Interval: time.Minute},
	}
	b.SetTrackers(h)
	b.AddService(ServiceName, broker.Service{Serve: h.serve, Merge: mergeRefusals})
	metricsOf := make(map[*device.Protocol]*metrics)
	for _, protocol := range options.Protocols {
		listensFor := slices.ContainsFunc(policies, func(p *policy) bool { return p.protocol == protocol })
		if listensFor || !isOptional(protocol.Name) {
			b.ReserveForDevices(protocol.Name + "/")
			metricsOf[protocol] = h.bridgeMetrics // A program may have called its own protocol so.
			if protocol.Name != bridgeProtocol {
				metricsOf[protocol] = newMetrics(options.Metrics, protocol.Name)
			}
		}
	}

	hasTrackers := false
	for i, p := range policies {
		l := newListener(h, p, metricsOf[p.protocol])
		var secure *tls.Config
		if p.tls {
			secure, err = options.TLS(p.address)
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("devices[%d].tls: %w", i, err), h.Close())
		}
		if err := l.bind(secure); err != nil {
			return nil, errors.Join(fmt.Errorf("devices[%d].listen: %w; choose another address", i, err), h.Close())
		}
		h.listeners = append(h.listeners, l)
		if p.protocol.Service != nil {
			b.AddService(name.ServerPrefix+p.protocol.Name, broker.Service{Serve: h.service(p.protocol)})
		}
		hasTrackers = hasTrackers || !p.protocol.Shared
		h.log.Info("listening for devices", "protocol", p.protocol.Name, "network", p.network, "address", l.transport.Socket.Addr().String())
	}
	if hasTrackers {
		h.warnUnlessPositionsAreStored()
	}
	return h, nil
}

// Run serves the UDP and HTTP ports until ctx ends. The gateway serves the others.
func (h *Host) Run(ctx context.Context) error {
	serving, ctx := errgroup.WithContext(ctx)
	for _, l := range h.listeners {
		if l.serve != nil {
			serving.Go(func() error { return l.serve(ctx) })
		}
	}
	<-ctx.Done()
	return serving.Wait()
}

// SetGeofences replaces the geofences. Each tracker has the new ones from its next report on.
func (h *Host) SetGeofences(fences *geofence.Set) { h.fences.Store(fences) }

// relabelType is that of the request by which one gateway tells all of changed labels. Its body has a name on each line.
const relabelType = "relabel"

// Relabelled implements broker.Trackers. A gateway that cannot be reached has lost its devices, which read their labels when they return.
func (h *Host) Relabelled(names []string) {
	_, _ = h.broker.Mesh().Call(ServiceName, &wire.Claims{Server: true}, &wire.Content{Type: relabelType, Body: []byte(strings.Join(names, "\n"))})
}

// serve answers the requests to ServiceName.
func (h *Host) serve(caller *wire.Claims, request *wire.Content) (*wire.Content, *wire.Failure) {
	switch {
	case caller.Server && request.Type == relabelType:
		names := make(map[string]bool)
		for tracker := range strings.SplitSeq(string(request.Body), "\n") {
			names[tracker] = true
		}
		for _, l := range h.listeners {
			l.relabel(names)
		}
		return listRefusals(nil)
	case !caller.Admin:
		return nil, wire.Fail(wire.Code_CODE_FORBIDDEN, "listing refused devices needs an admin token; issue one with --admin")
	case request.Type != "refused":
		return nil, wire.Fail(wire.Code_CODE_HANDLER, "%s has no handler for type %q; use refused", ServiceName, request.Type)
	}
	return h.refusals.list()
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
		listeners = append(listeners, l.transport)
	}
	return listeners
}

// Addresses returns what each listener has bound.
func (h *Host) Addresses() (bound []netip.AddrPort) {
	for _, l := range h.listeners {
		bound = append(bound, netip.AddrPortFrom(l.policy.Load().address.Addr(), addrPort(l.transport.Socket.Addr()).Port()))
	}
	return bound
}

// Close frees the listeners of a gateway that did not run.
func (h *Host) Close() (err error) {
	for _, l := range h.listeners {
		err = errors.Join(err, l.port.Close())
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
		if now := h.listeners[i].policy.Load(); p.binding != now.binding || !maps.Equal(p.options, now.options) {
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
