// Package admin answers the requests to the gateway's own name: those of operators, of login
// servers, and of Agents about their tokens. proto/mooring/v1/service.proto defines their bodies.
package admin

import (
	"log/slog"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A Service answers for one gateway.
type Service struct {
	Broker *broker.Broker
	Logger *slog.Logger
}

// Handle is the function for Broker.SetAdmin. The request's type says what is asked.
func (s Service) Handle(request *broker.ServiceRequest) {
	c := call{request}
	if failure := s.dispatch(c); failure != nil {
		c.Answer(nil, failure)
	}
}

// dispatch, like each method that it calls, either returns a failure or sees to it that the call is answered.
func (s Service) dispatch(c call) *wire.Failure {
	switch c.Content.Type {
	case "enrol":
		return s.enrol(c)
	case "enrolled":
		return s.enrolled(c)
	}
	if c.Client.Claims().Enrolment != nil {
		return token.ErrOnlyEnrols
	}
	switch c.Content.Type {
	case "register":
		return s.register(c)
	case "unregister":
		return s.unregister(c)
	case "acknowledge":
		return s.acknowledge(c)
	case "report":
		return s.report(c)
	case "history":
		return s.history(c)
	case "issue":
		return s.issue(c)
	case "password":
		return s.issuePassword(c)
	case "certificate":
		return s.allowCertificate(c)
	case "sessions":
		return s.reportSessions(c)
	case "who":
		return s.who(c)
	case "status":
		return s.status(c)
	case "disconnect":
		return s.disconnect(c)
	case "revoke":
		return s.revoke(c)
	case "revocations":
		return s.listRevocations(c)
	case "peers":
		return s.checkPeers(c)
	case "renew":
		return s.renew(c)
	case "saved":
		return s.tokenSaved(c)
	case "backup":
		return s.backup(c)
	}
	return s.queryQueues(c)
}

// A call is a request whose body and reply are protobuf messages.
type call struct{ *broker.ServiceRequest }

func (c call) decode(into proto.Message) *wire.Failure {
	if err := wire.Decode(c.Content.Body, into); err != nil {
		return wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	return nil
}

func (c call) needAdmin() *wire.Failure {
	if !c.Client.Claims().Admin {
		return wire.Fail(wire.Code_CODE_FORBIDDEN, "%s needs an admin token; issue one with --admin", c.Content.Type)
	}
	return nil
}

func (c call) needOperator() *wire.Failure {
	if !token.MayOperate(c.Client.Claims()) {
		return wire.Fail(wire.Code_CODE_FORBIDDEN, "%s needs an operator's token or an admin's; issue one with --role operator or --admin", c.Content.Type)
	}
	return nil
}

// reply answers the call. It returns nil, so that a method can end with it.
func (c call) reply(body proto.Message) *wire.Failure {
	c.Answer(encode(body, nil))
	return nil
}

// askMesh answers the call with the result of ask, which may wait for other gateways. Like reply, it returns nil.
func (c call) askMesh(ask func() (proto.Message, *wire.Failure)) *wire.Failure {
	c.AskMesh(func() (*wire.Content, *wire.Failure) { return encode(ask()) })
	return nil
}

// await is askMesh for an ask that may also wait for the registry's store.
func (c call) await(ask func() (proto.Message, *wire.Failure)) *wire.Failure {
	c.Await(func() (*wire.Content, *wire.Failure) { return encode(ask()) })
	return nil
}

func encode(body proto.Message, failure *wire.Failure) (*wire.Content, *wire.Failure) {
	if failure != nil {
		return nil, failure
	}
	encoded, err := proto.Marshal(body)
	if err != nil {
		return nil, wire.Fail(wire.Code_CODE_HANDLER, "%v", err)
	}
	return &wire.Content{Body: encoded}, nil
}

func (s Service) backup(c call) *wire.Failure {
	if failure := c.needAdmin(); failure != nil {
		return failure
	}
	path, err := s.Broker.Queues().Backup()
	if err != nil {
		return wire.Fail(wire.Code_CODE_HANDLER, "the back-up failed: %v", err)
	}
	path = strings.ToValidUTF8(path, "?")
	c.Audit("backed-up", name.Gateway, path)
	return c.reply(&wire.Backup{Path: path})
}
