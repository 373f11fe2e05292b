package broker

import (
	"errors"
	"io"
	"net"

	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// A gateway that is cut off from its cluster tells its Agents so, and leaves it to them to move.
// It does not close their links: it cannot know whether any other gateway is better off, and it
// still carries their live messages. Agents find that out by probing the others.

// An isolationNews is what a link's Agent was last told of the gateway's isolation.
type isolationNews uint8

const (
	// toldNothing holds until the Welcome is queued, since no frame may come before
	// that, and for good on a link that is not an Agent's.
	toldNothing isolationNews = iota
	toldConnected
	toldIsolated
)

// errProbe ends a registration whose Hello only asks about the gateway's isolation.
var errProbe = errors.New("the connection is a probe")

func newsOf(isolated bool) isolationNews {
	if isolated {
		return toldIsolated
	}
	return toldConnected
}

// welcomed notes what the link's Welcome said, so that the Monitor tells it of any change.
func (l *link) welcomed(isolated bool) {
	if l.conn == nil { // only an Agent can move to another gateway
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.told = newsOf(isolated)
}

// tellIsolation sends the link's Agent the gateway's state, if that is news. Only the Monitor calls it.
func (l *link) tellIsolation(isolated bool) {
	l.mu.Lock()
	changed := l.told != toldNothing && l.told != newsOf(isolated)
	if changed {
		l.told = newsOf(isolated)
	}
	l.mu.Unlock()
	if changed {
		l.send(wire.KindPong, &wire.Pong{Isolated: new(isolated)})
	}
}

// answerProbe needs no token, so that a probe displaces no link and leaves no trace in presence.
func (g *Broker) answerProbe(conn io.Writer, socket net.Conn) {
	pong := &wire.Pong{Isolated: new(g.isolated() != nil)}
	if _, err := conn.Write(wire.AppendFrame(nil, wire.KindPong, pong)); err == nil {
		stream.HangUp(socket, linger)
	}
}
