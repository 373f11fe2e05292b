package balancer

import (
	"errors"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/common/meter"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// answer returns the answer to a request, or nil to drop it. The answer is never larger than the
// request, so the balancer cannot amplify an attack.
func (s *Server) answer(now time.Time, request []byte, from netip.AddrPort, overTCP bool) []byte {
	d, err := wire.ParseDatagram(request)
	switch {
	case errors.Is(err, wire.ErrNotDatagram):
		return drop(s.metrics.malformed)
	case d.Kind == wire.DatagramLocate && len(request) < wire.MinRequestSize,
		d.Kind == wire.DatagramReflect && len(request) < wire.EchoSize:
		return drop(s.metrics.unpadded)
	case err != nil && d.Kind == wire.DatagramLocate: // another version of the protocol
		s.metrics.version.Inc()
		return serverpb.NewRefusal(d.ID, wire.RefusalReason_REFUSAL_REASON_VERSION)
	case err != nil:
		return drop(s.metrics.version)
	case d.Kind == wire.DatagramLocate:
		return s.onLocate(now, d, from.Addr(), overTCP)
	case d.Kind == wire.DatagramReflect:
		return serverpb.NewReflection(d.ID, from)
	case d.Kind == wire.DatagramSigned:
		return s.onLoadReport(now, d.ID, request, from)
	}
	return drop(s.metrics.malformed)
}

// drop counts a request that gets no answer.
func drop(reason prometheus.Counter) []byte {
	reason.Inc()
	return nil
}

// onLocate picks servers for a terminal. Over TCP it names only gateways, since a login needs UDP.
func (s *Server) onLocate(now time.Time, d wire.Datagram, terminal netip.Addr, overTCP bool) []byte {
	var request wire.Locate
	if wire.UnmarshalPadded(d.Body, &request) != nil {
		return drop(s.metrics.malformed)
	}
	if request.Try > 1 {
		s.metrics.retries.Inc()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var located wire.Located
	if overTCP {
		s.metrics.overTCP.Inc()
	} else {
		s.metrics.overUDP.Inc()
		if logins := s.pools[Login].assign(now, terminal, request.Failed); len(logins) > 0 {
			located.Login = logins[0].address
		} else {
			s.metrics.unserved.Inc()
		}
	}
	gateways := addresses(s.pools[Gateway].assign(now, terminal, ""))
	located.Gateways = serverpb.FitStrings(gateways, len(d.Body)-proto.Size(&located))
	return wire.NewDatagram(wire.DatagramLocated, d.ID, &located, 0)
}

// onLoadReport records a server's signed report, and returns a receipt that names the other servers.
func (s *Server) onLoadReport(now time.Time, id uint64, request []byte, from netip.AddrPort) []byte {
	var report serverpb.LoadReport
	if s.signer.Verify(request, &report) != nil {
		s.warnings.Do(func() {
			s.log.Warn("load report is not signed with this cluster's key; give every tier the same key", "from", from)
		})
		return drop(s.metrics.forged)
	}
	if !noise.WithinSkew(report.Time, now) {
		s.warnings.Do(func() {
			s.log.Warn("load report is out of date; set the servers' clocks",
				"server", report.Address, "off_by", now.Sub(time.Unix(0, report.Time)), "limit", noise.MaxSkew)
		})
		return drop(s.metrics.stale)
	}
	p := s.pools[Role(report.Role)]
	if _, _, err := socket.Split(report.Address); err != nil || p == nil {
		return drop(s.metrics.malformed)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	// A server is remembered for as long as a replay of its reports could pass as timely.
	joined, err := p.report(now, &report, max(2*noise.MaxSkew, p.maxSilence))
	switch {
	case errors.Is(err, errFull):
		return drop(s.metrics.full)
	case err != nil:
		return drop(s.metrics.stale)
	case joined:
		s.hasHadServers.Store(true)
		s.log.Info("server takes new terminals", "role", report.Role, "address", report.Address)
	}
	receipt := serverpb.LoadReceipt{Requests: meter.Sum(s.metrics.overUDP, s.metrics.overTCP)}
	// The receipt must not outgrow the report. The gateways get at most half of the space.
	space := len(request) - noise.SignedOverhead
	ranked := func(role Role) []string { return addresses(s.pools[role].rank(now, netip.Addr{}, "")) }
	receipt.Gateways = serverpb.FitStrings(ranked(Gateway), space/2-proto.Size(&receipt))
	receipt.Logins = serverpb.FitStrings(ranked(Login), space-proto.Size(&receipt))
	return s.signer.Sign(wire.DatagramReceipt, id, &receipt, 0)
}
