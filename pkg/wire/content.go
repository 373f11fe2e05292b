package wire

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
)

// These are the causes of a DeadLetter.
const (
	CauseRejected  = "rejected"  // Its consumer rejected it for the last time.
	CauseAbandoned = "abandoned" // At its last try, its consumer went away or handed it back.
	CauseExpired   = "expired"   // Its time to live ended, in a queue that keeps such messages.
	CauseForbidden = "forbidden" // It was in a durable subscription, and its consumer has no grant for its topic.
)

// MessageID returns the id of the persistent message that an Agent instance sent with the given Envelope id.
func MessageID(instance, id uint64) string {
	text := hex.AppendEncode(make([]byte, 0, 40), binary.BigEndian.AppendUint64(make([]byte, 0, 8), instance))
	return string(strconv.AppendUint(append(text, '-'), id, 10))
}
