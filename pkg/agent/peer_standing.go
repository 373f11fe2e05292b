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
	reviewEvery   = 2 * time.Second
	reviewTimeout = 30 * time.Second
	reviewBatch   = 128 // the gateway's limit
)

// reviewPeers ends the connections of peers that have been revoked, until the Agent ends.
// While no gateway answers, connections go on.
func (a *Agent) reviewPeers(host *peer.Host) {
	for await.Sleep(a.ctx, reviewEvery) {
		standings := host.Standings()
		for conns := range slices.Chunk(slices.Collect(maps.Keys(standings)), reviewBatch) {
			a.review(conns, standings)
		}
	}
}

func (a *Agent) review(conns []*peer.Conn, standings map[*peer.Conn]*wire.Standing) {
	ctx, cancel := context.WithTimeout(a.ctx, reviewTimeout)
	defer cancel()
	var question, answer wire.Standings
	for _, c := range conns {
		question.Peers = append(question.Peers, standings[c])
	}
	err := a.ask(ctx, "peers", &question, &answer)
	if half := len(conns) / 2; errors.Is(err, ErrTooLarge) && half > 0 { // gateway.max-body may be low
		a.review(conns[:half], standings)
		a.review(conns[half:], standings)
	}
	if err != nil || len(answer.Peers) != len(conns) {
		return
	}
	for i, told := range answer.Peers {
		known := question.Peers[i]
		known.Issued, known.Voucher, known.Fingerprint = told.Issued, nil, nil
		if told.Revoked {
			conns[i].Disown()
		}
	}
}

func (c carrier) Vouch(fingerprint []byte) *wire.Voucher { return c.token.Load().Vouch(fingerprint) }
