package tracker

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

// A session is one connection: a gateway.Adapter towards its link, and a
// device.Host towards its protocol.
type session struct {
	listener *listener
	guest    *broker.Guest
	protocol *device.Protocol
	driver   *device.Driver
	name     string // once it has logged in
	mailbox  mailbox
	frames   []byte // for the link, at the end of this call
}

func (s *session) Start(now time.Time) error { return s.after(s.driver.Accept(now)) }
func (s *session) Tick(now time.Time) error  { return s.after(s.driver.Tick(now)) }
func (s *session) Next() time.Time           { return s.driver.Next() }

func (s *session) Read(now time.Time, data []byte) error { return s.after(s.driver.Read(now, data)) }

func (s *session) Close(now time.Time, why *wire.Failure) {
	_ = s.after(s.driver.Close(now, why)) // it is closing anyway
	s.listener.forget(s)
	if s.name != "" {
		s.listener.metrics.connected.Dec()
	}
}

// after ends a call of the protocol, and names the cause if that ends the connection.
func (s *session) after(err error) error {
	err = cmp.Or(err, s.flush())
	if err == nil {
		return nil
	}
	if p, ok := errors.AsType[*device.PanicError](err); ok {
		s.listener.metrics.panics.Inc()
		s.listener.host.log.Error("a device protocol panicked", "protocol", s.protocol.Name, "name", s.name, "cause", p.Value, "stack", string(p.Stack))
	}
	if errors.Is(err, device.ErrRefused) {
		return wire.Fail(wire.Code_CODE_REFUSED, "%v", err)
	}
	return wire.Fail(wire.Code_CODE_PROTOCOL, "%v", err)
}

func (s *session) flush() error {
	frames := s.frames
	s.frames = nil
	if frames == nil {
		return nil
	}
	return s.guest.Handle(frames)
}

func (s *session) Addr() netip.AddrPort { return addrPort(s.guest.Addr()) }
func (s *session) Count(fault device.Fault) {
	s.listener.metrics.faults.WithLabelValues(string(fault)).Inc()
}

func (s *session) Secret(id string) []byte {
	mac := hmac.New(sha256.New, s.listener.host.secret)
	fmt.Fprintf(mac, "%s/%s", s.protocol.Name, id)
	return mac.Sum(nil)
}

func (s *session) Check(id string) error {
	if s.listener.plan.Load().allows(id) {
		return nil
	}
	const why = "its id is not in allow"
	if isID(id) {
		s.guest.Refuse(s.protocol.Name+"/"+id, why)
	}
	s.refuse(id, why)
	return fmt.Errorf("%w: %.64q is not in allow", device.ErrRefused, id)
}

func (s *session) refuse(id, why string) {
	s.listener.metrics.refused.Inc()
	s.listener.host.refusals.note(Refusal{Protocol: s.protocol.Name, ID: id[:min(len(id), 64)], Address: s.Addr().Addr(), Why: why, Last: time.Now()})
}

func (s *session) review(p *plan, id string) {
	if !p.admits(s.Addr().Addr()) || id != "" && !p.allows(id) {
		s.guest.Expel(disallowed)
	}
}

func (s *session) Login(id string) {
	if s.name == "" {
		s.listener.metrics.connected.Inc()
	} else if err := s.flush(); err != nil { // what was meant for the link before
		s.guest.Expel(wire.Fail(wire.Code_CODE_PROTOCOL, "%v", err))
	}
	s.name = s.protocol.Name + "/" + id
	s.guest.Register(&wire.Claims{Name: s.name, Temporary: s.protocol.Shared}, liveCredit)
	s.listener.note(s, id)
	if !s.protocol.Shared {
		s.openMailbox()
	}
}

func (s *session) Send(reports []device.Report, ifKept, ifRefused []byte) {
	messages, err := positionMessages(reports)
	s.guest.Send(messages, func(refusal *wire.Failure) []byte {
		l, cause := s.listener, err
		if refusal != nil {
			cause = refusal
		}
		if cause == nil {
			l.metrics.kept.Add(float64(len(reports)))
			return ifKept
		}
		l.metrics.lost.Add(float64(len(reports)))
		l.host.warn.Do(func() {
			l.host.log.Warn("positions are being refused, and go unanswered", "name", s.name, "cause", cause)
		})
		return ifRefused
	})
}
