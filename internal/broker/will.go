package broker

import (
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// NewWill checks a will like any persistent message of the client, and returns it for Register.
// Its content's delay is how long the client may be away before it is sent.
func (c *Client) NewWill(to string, content []byte) (*queue.Message, *wire.Failure) {
	will, failure := c.checkMessage(sendOptions{}, &codec.Envelope{To: []byte(to), Content: content})
	if failure == nil && time.Duration(will.Decoded.Delay)*time.Millisecond > queue.MaxWillDelay {
		failure = invalid("its delay is at most %v; give a shorter one", queue.MaxWillDelay)
	}
	if failure == nil {
		failure = c.broker.queues.CheckUpgraded()
	}
	if failure != nil {
		return nil, wire.Fail(failure.Code, "the will: %s", failure.Text)
	}
	return will, nil
}

// endWill tells the queues what is to become of the client's will, now that its connection ends for this reason.
func (c *Client) endWill(reason *wire.Failure) {
	// After a shutdown, the queues give the client the grace period to come back.
	if !c.hasWill.Swap(false) || reason.Code == wire.Code_CODE_SHUTDOWN {
		return
	}
	// A client whose token has been revoked or has expired may publish nothing more.
	send := reason != stream.Bye && reason.Code != wire.Code_CODE_REFUSED && c.CheckToken(time.Now()) == nil
	c.broker.queues.EndWill(c.instanceKey, send, func() {})
}
