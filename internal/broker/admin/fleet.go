package admin

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/common/name"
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
	query := new(wire.WhoQuery)
	if failure := cmp.Or(c.Client.CheckReceive(name.Presence), c.decode(query)); failure != nil {
		return failure
	}
	return c.askMesh(func() (proto.Message, *wire.Failure) { return s.Broker.Mesh().Who(query) })
}

func (s Service) status(c call) *wire.Failure {
	if failure := c.Client.CheckReceive(name.Presence); failure != nil {
		return failure
	}
	return c.askMesh(func() (proto.Message, *wire.Failure) { return s.Broker.Mesh().Status(), nil })
}

func (s Service) disconnect(c call) *wire.Failure {
	query := new(wire.WhoQuery)
	if failure := cmp.Or(c.needAdmin(), c.decode(query)); failure != nil {
		return failure
	}
	return c.askMesh(func() (proto.Message, *wire.Failure) {
		if !s.Broker.Disconnect(query.Name) && !s.Broker.Mesh().Disconnect(query.Name) {
			return nil, wire.Fail(wire.Code_CODE_NOBODY, "%q has no connection to close; check the name", query.Name)
		}
		return new(wire.WhoPage), nil
	})
}
