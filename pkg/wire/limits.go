package wire

// Limits that both sides of a link rely on.
const (
	// MaxHeaders bounds a message's encoded content apart from its body.
	MaxHeaders = 64 << 10
	// MaxBody is the highest that a gateway's limit on bodies can be set.
	MaxBody = 16 << 20
	// KeptWindow bounds a link's unanswered kept messages, as LiveCost counts
	// them. An Agent may start a message or a transaction while it is below.
	KeptWindow = 4 << 20
	// MaxTransaction bounds a transaction's messages, as LiveCost counts them.
	MaxTransaction = 32 << 20
	// MaxTransactionSteps bounds a transaction's sends and acknowledgements.
	MaxTransactionSteps = 10_000
	// MaxPrefetch bounds a subscription's credit for deliveries.
	MaxPrefetch = 1024
)

// FrameLimit returns the largest payload of a link with the given limit on bodies.
func FrameLimit(maxBody int) int {
	const envelope = 4 << 10
	return max(maxBody, 256<<10) + MaxHeaders + envelope // the floor leaves room for the largest Commit
}

// LiveCost returns the credit that a notification with this much content costs.
func LiveCost(size int) int { return size + 64 }

// KeptCost returns the credit that a delivery with this much content costs.
func KeptCost(size int) int { return 1 + size/(16<<10) }
