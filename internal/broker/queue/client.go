package queue

import (
	"slices"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A Sink takes a client's deliveries, each an encoded wire.Envelope. It must not
// block, nor keep the bytes.
type Sink func(envelope []byte)

// A client is one run of an Agent. It outlives a cut link by the grace.
type client struct {
	name      string // the instance name
	sink      Sink   // nil while cut off
	flush     func() // likewise, or if its link needs none
	told      bool   // in this turn
	cutAt     int64
	consumers []*consumer // by id
	temporary []*queue

	window    int                // as Joining gave it
	unwritten int                // bytes of deliveries that its link has not reported as drained
	blocked   rotation[consumer] // those that wait for that
}

// A grace is the time that a client has to come back and resume its consumers.
type grace struct {
	client *client
	ends   int64
}

// MinWindow is the least Joining.Window that is not 0. A link must call Drained before it has half of that unreported.
const MinWindow = 64 << 10

// ClientOptions describes a new link.
type ClientOptions struct {
	Client  string // the instance name
	Mailbox bool   // the token's name is a lasting one
	Sole    bool   // the token allows one link, so any earlier run is over
	Sink    Sink
	// Window, unless 0, holds deliveries back while so many bytes of them have gone to
	// Sink and have not been given to Drained.
	Window int
	// Flush, unless nil, is called once after all that a turn has for the client: its
	// deliveries, and the answers to its calls of Keep and Settle. It must not block.
	Flush func()
}

// Join tells of a new link. The client's last one must have left.
func (e *Engine) Join(j ClientOptions) {
	e.do(func() {
		base, c := name.Base(j.Client), e.client(j.Client)
		c.sink, c.flush = j.Sink, j.Flush
		c.window, c.unwritten = j.Window, 0
		e.review(&c.blocked)
		if j.Mailbox {
			e.create(base, "")
		}
		if earlier := e.sole[base]; j.Sole && earlier != nil && earlier != c {
			e.forget(earlier)
		}
		if j.Sole {
			e.sole[base] = c
		} else if e.sole[base] == c {
			delete(e.sole, base)
		}
	})
}

// Leave tells that a client's link has ended, and whether it said that it will not be back.
// Written names, for any of its subscriptions, the last delivery that reached the link's
// socket. The client cannot have seen later ones, so they do not use up a message's tries.
func (e *Engine) Leave(client string, forGood bool, written ...*wire.Cancel) {
	e.do(func() {
		c := e.clients[client]
		if c == nil {
			return
		}
		for _, w := range written {
			switch consumer := c.find(w.Subscription); {
			case consumer == nil:
			case forGood:
				e.releaseAfter(consumer, w.After)
			default:
				consumer.written = w.After
			}
		}
		if forGood {
			e.forget(c)
		} else {
			e.cut(c)
		}
	})
}

func (e *Engine) client(instance string) *client {
	c := e.clients[instance]
	if c == nil {
		c = &client{name: instance}
		e.clients[instance] = c
	}
	return c
}

func (e *Engine) cut(c *client) {
	c.sink, c.flush, c.cutAt = nil, nil, e.now
	for _, consumer := range c.consumers {
		if consumer.cutAt == 0 {
			consumer.cutAt = e.now
			consumer.stop()
		}
	}
	e.graces = append(e.graces, grace{c, e.now + e.settings.Grace.Milliseconds()})
}

func (e *Engine) endGraces() {
	longAgo := e.now - e.settings.Grace.Milliseconds()
	for len(e.graces) > 0 && e.graces[0].ends <= e.now {
		c := e.graces[0].client
		e.graces[0], e.graces = grace{}, e.graces[1:]
		if e.inquire(c) {
			continue
		}
		if c.sink == nil && c.cutAt <= longAgo {
			e.forget(c)
		}
		for _, consumer := range slices.Clone(c.consumers) {
			if consumer.cutAt != 0 && consumer.cutAt <= longAgo {
				e.dismiss(consumer)
			}
		}
	}
}

// forget ends a client: what it held is delivered again, and its temporary queues go.
func (e *Engine) forget(c *client) {
	if e.clients[c.name] != c {
		return
	}
	for len(c.consumers) > 0 {
		e.dismiss(c.consumers[0])
	}
	for _, q := range slices.Clone(c.temporary) {
		e.destroy(q)
	}
	delete(e.clients, c.name)
	if base := name.Base(c.name); e.sole[base] == c {
		delete(e.sole, base)
	}
}
