package agent

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// A call is a frame that the gateway must answer. Until it does, the frame is
// sent again on each new link.
type call struct {
	Receipt
	// Calls of one chain are refused from the first refusal on. Empty for none.
	chain     string
	encode    func(b []byte, previous uint64) []byte
	cost      int    // against wire.KeptWindow
	body      int    // the largest body in it
	linkOnly  bool   // means nothing on another link
	written   bool   // on the present link
	resent    bool   // it was written on an earlier one
	onRefusal func() // called with Agent.mu held
}

// control returns a call that is one control frame.
func control(kind wire.Kind, payload proto.Message) *call {
	return &call{encode: func(b []byte, _ uint64) []byte { return wire.AppendFrame(b, kind, payload) }}
}

// calls holds the unanswered ones. Agent.mu guards it.
type calls struct {
	open map[uint64]*call
	last map[string]uint64 // by chain
	cost int
	// doomed holds the cost of calls that failed with an earlier one, and that the
	// gateway counts against the window until it has answered them too.
	doomed map[uint64]int
	ended  error // why no call can be answered any more
}

// start sends c over l, if there is a link.
func (cs *calls) start(l *link, id uint64, c *call) *Receipt {
	if cs.ended != nil {
		return resolved(cs.ended)
	}
	if cs.open == nil {
		cs.open, cs.last, cs.doomed = make(map[uint64]*call), make(map[string]uint64), make(map[uint64]int)
	}
	c.done = make(chan struct{})
	cs.open[id] = c
	cs.cost += c.cost
	if l != nil {
		cs.write(l, id, c)
	} else if c.linkOnly {
		cs.resolve(id, nil)
	}
	return &c.Receipt
}

func (cs *calls) write(l *link, id uint64, c *call) {
	previous := cs.last[c.chain]
	c.written = true
	if c.chain != "" {
		cs.last[c.chain] = id
	}
	l.write(func(b []byte) []byte { return c.encode(b, previous) })
}

func (cs *calls) resend(l *link) {
	for _, id := range slices.Sorted(maps.Keys(cs.open)) {
		if c := cs.open[id]; c == nil {
			continue // refused along with an earlier one
		} else if err := checkBody(c.body, int(l.welcome.MaxBody)); err != nil {
			cs.resolve(id, err)
		} else {
			cs.write(l, id, c)
		}
	}
}

func (cs *calls) linkLost() {
	clear(cs.last)
	for id := range cs.doomed {
		cs.resolve(id, nil)
	}
	for id, c := range cs.open {
		c.written, c.resent = false, c.resent || c.written
		if c.linkOnly {
			cs.resolve(id, nil)
		}
	}
}

// resolve ends a call. A refusal also ends the later ones of its chain, which the
// gateway refuses too, so that no success hides a gap.
func (cs *calls) resolve(id uint64, err error) {
	c := cs.open[id]
	if c == nil {
		cs.cost -= cs.doomed[id]
		delete(cs.doomed, id)
		return
	}
	if c.resent && errors.Is(err, ErrBusy) { // that gateway could not look whether another had kept it
		err = fmt.Errorf("%w: the outcome is unknown, since the link was cut and then: %s", ErrTimeout, err.Error())
	}
	cs.end(id, err)
	if err == nil || c.chain == "" {
		return
	}
	err = fmt.Errorf("an earlier one was refused: %w", err)
	var lastOpen uint64
	for otherID, other := range cs.open {
		switch {
		case other.chain != c.chain:
		case otherID > id:
			cs.end(otherID, err)
			if other.written {
				cs.cost += other.cost
				cs.doomed[otherID] = other.cost
			}
		case other.written:
			lastOpen = max(lastOpen, otherID)
		}
	}
	// The next call must name an earlier one that is still unanswered, or it could be kept ahead of that.
	if lastOpen != 0 {
		cs.last[c.chain] = lastOpen
	}
}

func (cs *calls) failAll(err error) {
	cs.ended = err
	for id, c := range cs.open {
		c.onRefusal = nil
		cs.end(id, err)
	}
}

func (cs *calls) end(id uint64, err error) {
	c := cs.open[id]
	delete(cs.open, id)
	if cs.last[c.chain] == id {
		delete(cs.last, c.chain)
	}
	cs.cost -= c.cost
	if err != nil && c.onRefusal != nil {
		c.onRefusal()
	}
	c.err, c.encode = err, nil
	close(c.done)
}
