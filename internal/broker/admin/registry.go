package admin

import (
	"cmp"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet/label"
	"github.com/mooring/mooring/pkg/wire"
)

// register adds names to the registry and sets their labels. Every partition checks its part before any applies it.
func (s Service) register(c call) *wire.Failure {
	change := new(wire.RegistryChange)
	if failure := cmp.Or(c.needOperator(), c.decode(change)); failure != nil {
		return failure
	}
	claims := c.Client.Claims()
	seen := make(map[string]bool)
	for _, r := range change.Registrations {
		err := checkTerminalName(r.Name)
		if outside := token.CheckSees(claims, r.Name); err == nil && outside != nil {
			return c.reply(&wire.RegistryResult{Refused: r.Name, Cause: outside.Text, Forbidden: true})
		}
		if err == nil && seen[r.Name] {
			err = fmt.Errorf("%q is given twice; give each name once", r.Name)
		}
		seen[r.Name] = true
		if err == nil {
			r.Labels, err = label.Normalize(r.Labels)
		}
		if err != nil {
			return c.reply(&wire.RegistryResult{Refused: r.Name, Cause: err.Error()})
		}
	}

	return c.await(func() (proto.Message, *wire.Failure) {
		directory := s.Broker.Directory()
		actor := token.Actor(claims)
		result, failure := directory.Register(&wire.RegistryChange{Registrations: change.Registrations, Check: true}, actor)
		if failure == nil && result.Created > 0 {
			failure = s.checkRegistryRoom(change.Earlier + result.Created)
		}
		if failure != nil || result.Cause != "" || change.Check {
			return result, failure
		}
		result, failure = directory.Register(change, actor)
		if failure == nil && result.Cause == "" {
			c.auditRegistration(change.Registrations, result.Created)
			s.tellTrackers(change.Registrations)
		}
		return result, failure
	})
}

// tellTrackers has the connected devices among some registrations apply their new labels.
func (s Service) tellTrackers(registrations []*wire.Registration) {
	var devices []string
	for _, r := range registrations {
		if s.Broker.Auth().IsDevice(r.Name) {
			devices = append(devices, r.Name)
		}
	}
	if len(devices) > 0 {
		s.Broker.Trackers().Relabelled(devices)
	}
}

// auditRegistration makes one record in the whole audit trail, since an import of many names would otherwise
// displace much of that. Each name's own history has got its record from its partition.
func (c call) auditRegistration(registrations []*wire.Registration, created uint64) {
	if len(registrations) == 0 {
		return
	}
	action := "labelled"
	if created > 0 {
		action = "registered"
	}
	first := registrations[0]
	detail := label.Format(first.Labels)
	if len(registrations) > 1 {
		detail = fmt.Sprintf("with %d more names; %d are new", len(registrations)-1, created)
	}
	c.AuditTrail(action, first.Name, detail)
}

// checkTerminalName says why a name cannot be in the registry, if so.
func checkTerminalName(terminal string) error {
	switch {
	case name.IsTemporary(terminal) && name.KindOf(terminal) == name.Agent:
		return fmt.Errorf("%q is one instance of a shared token; give the terminal a name and a credential of its own", terminal)
	case strings.HasPrefix(terminal, name.ServerPrefix):
		return fmt.Errorf("%.140q has a prefix that is for Mooring's own servers; choose another", terminal)
	}
	return name.Check(terminal)
}

// checkRegistryRoom refuses so many new names if they would take the registry over its limit.
func (s Service) checkRegistryRoom(names uint64) *wire.Failure {
	limit := uint64(s.Broker.Fleet().Settings.MaxRegistered)
	if registered := s.Broker.Mesh().Status().Registered; names > limit || registered+names > limit {
		return wire.Fail(wire.Code_CODE_QUEUE_FULL, "the registry has no room for %d more names; remove some, or raise fleet.max-registered", names)
	}
	return nil
}

// checkRoomFor is checkRegistryRoom for one name, which needs none if it is registered.
func (s Service) checkRoomFor(terminal string) *wire.Failure {
	entry, failure := s.Broker.Directory().LookUp(terminal)
	if failure != nil || entry != nil {
		return failure
	}
	return s.checkRegistryRoom(1)
}
