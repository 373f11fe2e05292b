package admin

import (
	"cmp"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

// acknowledge closes a tracker's SOS.
func (s Service) acknowledge(c call) *wire.Failure {
	asked := new(wire.Acknowledgement)
	if failure := cmp.Or(c.needOperator(), c.decode(asked)); failure != nil {
		return failure
	}
	if failure := token.CheckSees(c.Client.Claims(), asked.Name); failure != nil {
		return failure
	}
	return c.await(func() (proto.Message, *wire.Failure) {
		if failure := s.Broker.Directory().Acknowledge(asked); failure != nil {
			return nil, failure
		}
		c.Audit("acknowledged", asked.Name, "an SOS")
		return asked, nil
	})
}

// report publishes a position for a bridge.
func (s Service) report(c call) *wire.Failure {
	claims := c.Client.Claims()
	if !claims.Bridge {
		return wire.Fail(wire.Code_CODE_FORBIDDEN, "only a bridge reports for trackers; issue its token with --bridge")
	}
	position := new(wire.BridgedPosition)
	if failure := c.decode(position); failure != nil {
		return failure
	}
	return c.await(func() (proto.Message, *wire.Failure) {
		return new(emptypb.Empty), s.Broker.Trackers().Bridge(claims.Name, position)
	})
}

// markDevices tells which of a page's terminals are devices. It passes a failure on, so that it can wrap Mesh.Who.
func (s Service) markDevices(page *wire.WhoPage, failure *wire.Failure) (*wire.WhoPage, *wire.Failure) {
	for _, t := range page.GetTerminals() {
		t.Device = t.Tracker != nil || s.Broker.Auth().IsDevice(t.Name)
	}
	return page, failure
}
