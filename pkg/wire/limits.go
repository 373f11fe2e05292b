package wire

// Limits that both sides of a connection rely on.
const (
	// MaxHeaders bounds a message's encoded content apart from its body.
	MaxHeaders = 64 << 10
	// MaxBody is the highest value to which a gateway's limit on message bodies can be set.
	MaxBody = 16 << 20
	// KeptWindow bounds the persistent messages that a connection has sent without a receipt, as
	// LiveCost counts them. An Agent may start a message or a transaction while the total is below it.
	KeptWindow = 4 << 20
	// MaxTransaction bounds a transaction's messages, as LiveCost counts them.
	MaxTransaction = 32 << 20
	// MaxTransactionSteps bounds a transaction's sends and acknowledgements.
	MaxTransactionSteps = 10_000
	// MaxPrefetch bounds a subscription's credit for deliveries.
	MaxPrefetch = 1024
	// MaxTopics bounds the topics and patterns of one subscription.
	MaxTopics = 1024
	// MaxGroup bounds the key of an ordered group, in bytes.
	MaxGroup = 256
	// MaxReason bounds the reason for a rejection that a dead letter keeps, in bytes.
	MaxReason = 512
	// MaxNesting bounds how deeply maps and lists nest in a property, or in an item of a body.
	MaxNesting = 32
	// MaxWill bounds the encoded Envelope in Proof.will.
	MaxWill = 1920
)

// FrameLimit returns the largest frame payload on a connection with the given limit on message bodies.
func FrameLimit(maxBody int) int {
	const envelope = 4 << 10
	return max(maxBody, 256<<10) + MaxHeaders + envelope // the largest Commit fits in 256 KiB
}

// LiveCost returns the credit that a notification costs, given the size of its encoded content.
// It is in bytes, and is also how KeptWindow and MaxTransaction measure a persistent message.
func LiveCost(size int) int { return size + 64 }

// KeptCost returns the credit that the delivery of a persistent message costs, given the size of its encoded content.
// It is in places of the prefetch, of which a large message takes several.
func KeptCost(size int) int { return 1 + size/(16<<10) }
