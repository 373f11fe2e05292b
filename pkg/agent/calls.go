package agent

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// A call is an operation that the gateway must answer: a Send, a commit, a settlement or a cancel.
// Until the answer comes, the call is sent again on each new connection, and the gateway
// recognises the repeat. A request is not a call, and is never resent.
//
// Calls whose order matters form a chain: the sends to one destination, or all commits. Each names
// the id of the one before. If the gateway refuses message 5, it can then also refuse 6 and 7,
// which were already on their way. The application sends again from 5, and order is preserved.
type call struct {
	Receipt
	chain            string                                 // empty for a call that is in no chain
	encode           func(b []byte, previous uint64) []byte // appends the frames; previous is the chain's last call, or 0
	cost             int                                    // counts against wire.KeptWindow
	needs            needs
	stats            *Stats      // if set, counts the answer
	dropOnDisconnect bool        // succeed without an answer if there is no connection
	written          bool        // it has been written to the current connection
	resent           bool        // it was written to an earlier connection
	onEnd            func(error) // called with Agent.mu held, unless the Agent has ended
}

// needs are what a call requires of whichever gateway it is sent to.
type needs struct {
	body   int  // the size of the largest message body in the call
	model2 bool // see wire.Welcome.Model
}

// needsOf returns the needs of a persistent message, which may be nil.
func needsOf(m *Message) needs {
	return needs{body: m.bodySize(), model2: m != nil && (m.Group != "" || m.Retain)}
}

func (n needs) plus(other needs) needs {
	return needs{body: max(n.body, other.body), model2: n.model2 || other.model2}
}

// check says why a gateway with this limit on bodies and this model cannot take the call, if so.
func (n needs) check(maxBody int, model uint32) error {
	if n.model2 && model < 2 {
		return errEarlierGateway
	}
	return checkBody(n.body, maxBody)
}

// controlCall returns a call that consists of one control frame.
func controlCall(kind wire.Kind, payload proto.Message) *call {
	return &call{encode: func(b []byte, _ uint64) []byte { return wire.AppendFrame(b, kind, payload) }}
}

// calls holds an Agent's unanswered calls. Agent.mu guards it.
type calls struct {
	open map[uint64]*call  // by id
	last map[string]uint64 // the id of each chain's last written call
	cost int               // of the open calls, plus failedCost
	// failedCost holds the cost of each call that has failed because an earlier one in its chain
	// did. The gateway counts such a call against the window until it has answered it too.
	failedCost map[uint64]int
	ended      error // set when the Agent has ended
}

// start registers c and writes it to conn. If conn is nil, the call waits for the next connection.
func (cs *calls) start(conn *connection, id uint64, c *call) *Receipt {
	if cs.ended != nil {
		return resolved(cs.ended)
	}
	if cs.open == nil {
		cs.open = make(map[uint64]*call)
		cs.last = make(map[string]uint64)
		cs.failedCost = make(map[uint64]int)
	}
	c.done = make(chan struct{})
	cs.open[id] = c
	cs.cost += c.cost
	if conn != nil {
		cs.write(conn, id, c)
	} else if c.dropOnDisconnect {
		cs.resolve(id, nil)
	}
	return &c.Receipt
}

func (cs *calls) write(conn *connection, id uint64, c *call) {
	previous := cs.last[c.chain]
	c.written = true
	if c.chain != "" {
		cs.last[c.chain] = id
	}
	conn.write(func(b []byte) []byte { return c.encode(b, previous) })
}

// resend writes all open calls to a new connection, in their original order.
func (cs *calls) resend(conn *connection) {
	for _, id := range slices.Sorted(maps.Keys(cs.open)) {
		c := cs.open[id]
		if c == nil {
			continue // it has just failed with an earlier call of its chain
		}
		if err := c.needs.check(int(conn.welcome.MaxBody), conn.welcome.Model); err != nil { // this gateway may differ from the last
			cs.resolve(id, err)
		} else {
			cs.write(conn, id, c)
		}
	}
}

// connectionLost forgets what was written to a connection that has ended.
func (cs *calls) connectionLost() {
	clear(cs.last)
	for id := range cs.failedCost {
		cs.resolve(id, nil)
	}
	for id, c := range cs.open {
		c.resent = c.resent || c.written
		c.written = false
		if c.dropOnDisconnect {
			cs.resolve(id, nil)
		}
	}
}

// resolve ends a call with the gateway's answer. A refusal also fails the later calls of the same chain.
func (cs *calls) resolve(id uint64, err error) {
	c := cs.open[id]
	if c == nil {
		cs.cost -= cs.failedCost[id]
		delete(cs.failedCost, id)
		return
	}
	if c.resent && errors.Is(err, ErrBusy) { // this gateway could not check whether the first try was stored
		err = fmt.Errorf("%w and then: %s", errUnchecked, err.Error())
	}
	cs.end(id, err)
	if err != nil && c.chain != "" {
		cs.failChainAfter(c.chain, id, fmt.Errorf("an earlier one was refused: %w", err))
	}
}

// failChainAfter fails the calls of a chain that follow the refused call with the given id.
func (cs *calls) failChainAfter(chain string, id uint64, err error) {
	var lastOpen uint64
	for otherID, other := range cs.open {
		switch {
		case other.chain != chain:
		case otherID > id:
			cs.end(otherID, err)
			if other.written {
				cs.cost += other.cost
				cs.failedCost[otherID] = other.cost
			}
		case other.written:
			lastOpen = max(lastOpen, otherID)
		}
	}
	// The chain's next call must name the last call that is still open, or it could be stored ahead of that one.
	if lastOpen != 0 {
		cs.last[chain] = lastOpen
	}
}

// failAll fails every open call and all future ones, when the Agent ends.
func (cs *calls) failAll(err error) {
	cs.ended = err
	for id, c := range cs.open {
		c.onEnd = nil
		cs.end(id, err)
	}
}

// end removes an open call, and resolves its receipt.
func (cs *calls) end(id uint64, err error) {
	c := cs.open[id]
	delete(cs.open, id)
	if cs.last[c.chain] == id {
		delete(cs.last, c.chain)
	}
	cs.cost -= c.cost
	if c.onEnd != nil {
		c.onEnd(err)
	}
	if c.stats != nil {
		c.stats.countAnswer(err)
	}
	c.err = err
	c.encode = nil // frees the message, while the application may keep the Receipt
	close(c.done)
}
