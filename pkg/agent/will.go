package agent

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// A Will is a persistent message that the cluster sends in an Agent's name when the Agent's connection
// ends without [Agent.Close] or [Agent.Drain]. It is sent even if the Agent's gateway dies.
//
// The message's Delay, of up to 24 hours, is how long the name may be away before that. If the gateway
// restarts or dies, the name has at least queues.grace. Each new connection leaves the will again.
type Will struct {
	To string
	// Message takes at most 1,920 bytes together with To.
	Message *Message
}

// encodeWill returns a will as the handshake carries it. The result is nil for nil.
func (a *Agent) encodeWill(will *Will) (*wire.Envelope, error) {
	if will == nil {
		return nil, nil
	}
	content, err := a.prepare(will.To, will.Message)
	if err := cmp.Or(err, a.checkReplyTo(will.Message)); err != nil {
		return nil, fmt.Errorf("the will: %w", err)
	}
	envelope := &wire.Envelope{To: will.To, Content: content}
	if size := proto.Size(envelope); size > wire.MaxWill {
		return nil, fmt.Errorf("%w: a will of %d bytes, limit %d; shorten it", ErrTooLarge, size, wire.MaxWill)
	}
	return envelope, nil
}
