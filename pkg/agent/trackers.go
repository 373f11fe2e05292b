package agent

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/mooring/mooring/pkg/wire"
)

// AcknowledgeSOS records that someone is dealing with a tracker's SOS. It takes the [wire.Tracker.Sos] that they have seen,
// so that a later SOS stays open, or 0 for whichever is open. It needs an operator's token or an admin's.
// It fails with [ErrNobody] if the tracker has no open SOS.
func (a *Agent) AcknowledgeSOS(ctx context.Context, tracker string, sos int64) error {
	return a.askRegistry(ctx, "acknowledge", &wire.Acknowledgement{Name: tracker, Sos: sos}, new(wire.Acknowledgement))
}

// ReportPosition publishes a position for a tracker that is connected to another server. It needs a bridge token. The tracker's name
// is that of the token, a slash, and its id. The gateway treats the position like one from a tracker of its own, and answers once it is stored.
func (a *Agent) ReportPosition(ctx context.Context, position *wire.BridgedPosition) error {
	return a.askRegistry(ctx, "report", position, new(emptypb.Empty))
}
