package cluster

import "golang.org/x/sync/semaphore"

// A NATS server closes a connection for which more than max_pending bytes are waiting,
// 64 MiB by default. These budgets keep a gateway's reads far below that, because trunks,
// pings and the answers to commits share the connection and wait behind them.
const (
	// ReplayBudget is how many bytes a gateway may have on their way while it reads logs.
	ReplayBudget = 16 << 20
	// LookupBudget is the same for the single records that it reads to learn whether an append arrived.
	LookupBudget = 4 << 20
)

// ReadBudgets count the bytes that a Node has asked JetStream for and not yet received.
// There are two so that a commit never waits for another partition's take-over.
type ReadBudgets struct {
	Replay, Lookup *semaphore.Weighted
}

func newReadBudgets() ReadBudgets {
	return ReadBudgets{Replay: semaphore.NewWeighted(ReplayBudget), Lookup: semaphore.NewWeighted(LookupBudget)}
}
