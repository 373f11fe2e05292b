// Package tracker hosts device protocols in a gateway. It keeps the listeners and
// their allow lists, and gives each connection an adapter between its protocol and
// a link, so that a device has the mailbox, requests and presence of an Agent.
package tracker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

// kvProtocol is the name of the built-in key-value protocol.
const kvProtocol = "kv"

// Options are what a Host is made of. Metrics may be nil.
type Options struct {
	Listeners []Listener
	Protocols []*device.Protocol
	Gateway   *broker.Broker // not yet running
	Key       *token.Key
	Logger    *slog.Logger
	Metrics   prometheus.Registerer
}

// A Host has no goroutine: the gateway's do its work.
type Host struct {
	options   Options
	log       *slog.Logger
	secret    []byte
	listeners []*listener
	refusals  refusals
	warn      rate.Sometimes
}

type listener struct {
	host    *Host
	socket  net.Listener
	plan    atomic.Pointer[plan] // of which only the lists change
	metrics *protocolMetrics

	mu       sync.Mutex
	sessions map[*session]string // with the id of each, once it has one
}

// New binds the listeners and adds them to the gateway.
func New(options Options) (*Host, error) {
	if err := Validate(options.Listeners, options.Protocols); err != nil {
		return nil, err
	}
	h := &Host{options: options, log: options.Logger, secret: options.Key.DeviceSecret(), warn: rate.Sometimes{Interval: time.Minute}}
	g, metrics := options.Gateway, newMetrics(options.Metrics)
	g.AddService(ServiceName, broker.Service{Serve: h.refusals.serve, Merge: mergeRefusals})
	counters := make(map[*device.Protocol]*protocolMetrics)
	for _, p := range options.Protocols {
		g.ReserveForDevices(p.Name + "/")
		counters[p] = metrics.of(p.Name)
	}
	trackers := false
	for i, settings := range options.Listeners {
		plan, _ := settings.compile(options.Protocols) // validated
		p := plan.protocol
		bound, err := socket.OS{}.ListenTCP(plan.address)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("devices[%d].listen: %w; choose another address", i, err), h.Close())
		}
		l := &listener{host: h, socket: bound, metrics: counters[p], sessions: make(map[*session]string)}
		l.plan.Store(plan)
		h.listeners = append(h.listeners, l)
		g.AddEntrance(broker.Entrance{Listener: bound, Idle: cmp.Or(plan.idle, p.Idle, 10*time.Minute), Open: l.open})
		if p.Service != nil {
			g.AddService(name.ServerPrefix+p.Name, broker.Service{Serve: h.service(p)})
		}
		trackers = trackers || !p.Shared
		h.log.Info("listening for devices", "protocol", p.Name, "address", bound.Addr().String())
	}
	if trackers {
		g.WarnUnlessKept(name.Positions, "no durable subscription keeps "+name.Positions+", so a position is lost unless someone is listening; "+
			"start a consumer with --durable, or add one to queues.declare")
	}
	return h, nil
}

// Addresses returns what each listener has bound.
func (h *Host) Addresses() (bound []netip.AddrPort) {
	for _, l := range h.listeners {
		bound = append(bound, netip.AddrPortFrom(l.plan.Load().address.Addr(), addrPort(l.socket.Addr()).Port()))
	}
	return bound
}

// Close frees the listeners of a gateway that did not run.
func (h *Host) Close() error {
	var errs []error
	for _, l := range h.listeners {
		errs = append(errs, l.socket.Close())
	}
	return errors.Join(errs...)
}

// Allow takes new lists for the same listeners, all or none, and closes the
// connections that those no longer allow.
func (h *Host) Allow(listeners []Listener) error {
	if err := Validate(listeners, h.options.Protocols); err != nil {
		return err
	}
	if len(listeners) != len(h.listeners) {
		return errors.New("devices: only allow and networks can change while the gateway runs; restart it to add or remove a listener")
	}
	plans := make([]*plan, len(listeners))
	for i, settings := range listeners {
		p, _ := settings.compile(h.options.Protocols) // validated
		was := h.options.Listeners[i]
		if old := h.listeners[i].plan.Load(); p.protocol != old.protocol || p.address != old.address ||
			settings.Zone != was.Zone || settings.Idle != was.Idle || settings.Timeout != was.Timeout || settings.Tries != was.Tries {
			return fmt.Errorf("devices[%d]: only allow and networks can change while the gateway runs; restart it for the rest", i)
		}
		plans[i] = p
	}
	for i, l := range h.listeners {
		l.replace(plans[i])
	}
	return nil
}

var disallowed = wire.Fail(wire.Code_CODE_REFUSED, "the setting devices no longer allows it")

func (l *listener) replace(p *plan) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.plan.Store(p)
	for s, id := range l.sessions {
		s.review(p, id)
	}
}

// note files a session under its id. It looks at the lists again, which may have changed meanwhile.
func (l *listener) note(s *session, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sessions[s] = id
	s.review(l.plan.Load(), id)
}

func (l *listener) forget(s *session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.sessions, s)
}

func (l *listener) open(guest *broker.Guest) broker.Adapter {
	p := l.plan.Load()
	s := &session{listener: l, guest: guest, protocol: p.protocol}
	if !p.admits(s.Addr().Addr()) {
		s.refuse("", "its address is not in networks")
		return nil
	}
	if p.protocol.Name == kvProtocol {
		// These clients never sleep and send no heartbeat, so idle alone would keep a dead one for a day.
		socket.SetKeepAlive(guest.Conn(), true)
	}
	s.driver = device.NewDriver(p.protocol, s, p.options)
	l.note(s, "")
	return s
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(tcp.Addr().Unmap().WithZone(""), tcp.Port())
}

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
