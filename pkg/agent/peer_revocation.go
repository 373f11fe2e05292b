package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/client/peer"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	revocationInterval = 2 * time.Second
	revocationTimeout  = 30 * time.Second
	revocationBatch    = 128 // the gateway's limit
)

// revocationLoop asks the gateway every few seconds whether any peer's token has been revoked, and
// ends those peers' connections. A direct connection would otherwise outlive its token. While no
// gateway answers, the connections stay open.
func (a *Agent) revocationLoop(host *peer.Host) {
	for await.Sleep(a.ctx, revocationInterval) {
		standings := host.Standings()
		for conns := range slices.Chunk(slices.Collect(maps.Keys(standings)), revocationBatch) {
			a.checkRevocations(conns, standings)
		}
	}
}

// checkRevocations asks about one batch of connections.
func (a *Agent) checkRevocations(conns []*peer.Conn, standings map[*peer.Conn]*wire.Standing) {
	ctx, cancel := context.WithTimeout(a.ctx, revocationTimeout)
	defer cancel()
	var question, answer wire.Standings
	for _, c := range conns {
		question.Peers = append(question.Peers, standings[c])
	}
	err := a.askGateway(ctx, "peers", &question, &answer)
	if half := len(conns) / 2; errors.Is(err, ErrTooLarge) && half > 0 { // gateway.max-body may be low
		a.checkRevocations(conns[:half], standings)
		a.checkRevocations(conns[half:], standings)
	}
	if err != nil || len(answer.Peers) != len(conns) {
		return
	}
	for i, told := range answer.Peers {
		// The gateway has turned the proof of the peer's token into its time of issue, which is all
		// that later questions need.
		known := question.Peers[i]
		known.Issued = told.Issued
		known.Voucher, known.Fingerprint = nil, nil
		if told.Revoked {
			conns[i].EndRevoked()
		}
	}
}
