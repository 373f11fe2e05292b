package admin

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet/presence"
	"github.com/mooring/mooring/pkg/wire"
)

// reportSessions takes a login server's changes to its login sessions. The receipt tells it of new revocations.
func (s Service) reportSessions(c call) *wire.Failure {
	if !c.Client.Claims().Server {
		return wire.Fail(wire.Code_CODE_FORBIDDEN, "only login servers report sessions")
	}
	report := new(serverpb.SessionReport)
	if failure := c.decode(report); failure != nil {
		return failure
	}
	auth := s.Broker.Auth()
	report.Sessions = slices.DeleteFunc(report.Sessions, func(session *wire.SessionState) bool { return auth.IsDevice(session.Name) })
	return c.askMesh(func() (proto.Message, *wire.Failure) {
		receipt, failure := s.Broker.Mesh().ReportSessions(report)
		if failure == nil {
			receipt.Revocations = auth.Revoked.Page(report.Revocations)
		}
		return receipt, failure
	})
}

// who and status need the same grant as the topic of presence events, since they tell the same.
func (s Service) who(c call) *wire.Failure {
	claims := c.Client.Claims()
	query := new(wire.WhoQuery)
	if failure := cmp.Or(checkFleetTopic(claims, name.Presence), c.decode(query)); failure != nil {
		return failure
	}
	if query.Name != "" {
		return s.whoIs(c, query)
	}
	if failure := s.prepareFilter(claims, query); failure != nil {
		return failure
	}
	ask := func() (proto.Message, *wire.Failure) { return s.markDevices(s.Broker.Mesh().Who(query)) }
	if query.Filter != nil { // A search goes through the whole fleet.
		return c.await(ask)
	}
	return c.askMesh(ask)
}

// whoIs answers a query for one name.
func (s Service) whoIs(c call, query *wire.WhoQuery) *wire.Failure {
	if failure := token.CheckSees(c.Client.Claims(), query.Name); failure != nil {
		return failure
	}
	query.Filter = nil
	isDevice := s.Broker.Auth().IsDevice(query.Name)
	if query.NoEvents && !isDevice {
		return c.askMesh(func() (proto.Message, *wire.Failure) { return s.markDevices(s.Broker.Mesh().Who(query)) })
	}
	return c.await(func() (proto.Message, *wire.Failure) {
		if isDevice {
			s.flushRecorder(query.Name)
		}
		page, failure := s.markDevices(s.Broker.Mesh().Who(query))
		if failure == nil && !query.NoEvents && len(page.Terminals) > 0 && page.Terminals[0].Name == query.Name {
			page.Events = append(page.Events, s.latestEvents(query.Name)...)
		}
		return page, failure
	})
}

// prepareFilter checks a query's filter, and puts the scope of the claims in it.
func (s Service) prepareFilter(claims *wire.Claims, query *wire.WhoQuery) *wire.Failure {
	if len(claims.Scope) > 0 {
		query.Filter = cmp.Or(query.Filter, &wire.WhoFilter{Uncounted: true})
	}
	filter := query.Filter
	if filter == nil {
		return nil
	}
	filter.Scope = token.TerminalScope(claims)
	if _, err := presence.CompileWhere(filter.Where); err != nil {
		return broker.SelectorFailure(err)
	}
	if filter.Sort != "" && !selector.IsIdentifier(filter.Sort) {
		return wire.Fail(wire.Code_CODE_INVALID, "cannot sort by %.80q; give the key of a label, or a field such as name or last_seen", filter.Sort)
	}
	if len(filter.Scope) > 0 || filter.Where != "" || filter.Sort != "" || filter.Descending {
		return s.Broker.Queues().CheckUpgraded() // A gateway of an earlier release would ignore those.
	}
	return nil
}

func (s Service) status(c call) *wire.Failure {
	claims := c.Client.Claims()
	if failure := checkFleetTopic(claims, name.Presence); failure != nil {
		return failure
	}
	if len(claims.Scope) == 0 {
		return c.askMesh(func() (proto.Message, *wire.Failure) { return s.Broker.Mesh().Status(), nil })
	}
	return c.await(func() (proto.Message, *wire.Failure) {
		status := s.Broker.Mesh().Status(token.TerminalScope(claims)...)
		status.Servers = nil // Their loads and counters are those of all scopes.
		return status, s.Broker.Queues().CheckUpgraded()
	})
}

func (s Service) disconnect(c call) *wire.Failure {
	query := new(wire.WhoQuery)
	if failure := cmp.Or(c.needOperator(), c.decode(query)); failure != nil {
		return failure
	}
	if failure := token.CheckSees(c.Client.Claims(), query.Name); failure != nil {
		return failure
	}
	return c.askMesh(func() (proto.Message, *wire.Failure) {
		if !s.Broker.Disconnect(query.Name) && !s.Broker.Mesh().Disconnect(query.Name) {
			return nil, wire.Fail(wire.Code_CODE_NOBODY, "%q has no connection to close; check the name", query.Name)
		}
		c.Audit("disconnected", query.Name, "")
		return new(wire.WhoPage), nil
	})
}
