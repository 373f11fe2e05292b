package peer

import (
	"crypto/rand"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/mooring/mooring/internal/client/peer/path"
	"github.com/mooring/mooring/internal/common/await"
)

const (
	idSize = len(path.ID{})
	// packetSize fits IPv6's smallest MTU. QUIC cannot discover a larger one, since the path changes without its knowledge.
	packetSize = 1232
	// inboxSize bounds the packets that wait for QUIC.
	inboxSize = 512
)

// An Addr is an Agent's name, as a net.Addr.
type Addr string

// Network implements net.Addr.
func (Addr) Network() string { return "mooring" }

func (a Addr) String() string { return string(a) }

var packets = sync.Pool{New: func() any { return new(make([]byte, 0, packetSize)) }}

// A pipe is the net.PacketConn of one QUIC connection. It sends each packet along the path that
// the Finder has chosen, and hides that path from QUIC.
type pipe struct {
	carrier       Carrier
	peer          net.Addr
	local, remote path.ID
	inbox         chan *[]byte
	used          await.Signal // notified by the first write after rearm
	closed        chan struct{}

	mu     sync.Mutex
	to     netip.AddrPort // the current path
	busy   bool           // used has been notified
	recent [4][]byte      // the last packets written, oldest first
	frame  []byte         // a buffer for relayed content
}

// deliver queues a copy of a packet for ReadFrom, or drops it if the queue is full.
func (p *pipe) deliver(b []byte) {
	if len(b) > packetSize {
		return
	}
	packet := packets.Get().(*[]byte)
	*packet = append((*packet)[:0], b...)
	select {
	case p.inbox <- packet:
	default:
		packets.Put(packet)
	}
}

func (p *pipe) ReadFrom(b []byte) (int, net.Addr, error) {
	select {
	case packet := <-p.inbox:
		defer packets.Put(packet)
		return copy(b, *packet), p.peer, nil
	case <-p.closed:
		return 0, nil, io.ErrClosedPipe
	}
}

// WriteTo never fails. A packet that cannot be sent counts as lost, and QUIC retransmits it.
func (p *pipe) WriteTo(b []byte, _ net.Addr) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.busy {
		p.busy = true
		p.used.Notify()
	}
	oldest := p.recent[0]
	copy(p.recent[:], p.recent[1:])
	p.recent[len(p.recent)-1] = append(oldest[:0], b...)
	p.send(b, p.to)
	return len(b), nil
}

// route sends a Finder's probes, and directs later writes to the path that it has chosen.
func (p *pipe) route(to netip.AddrPort, work path.Work) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.to = to
	for _, probe := range work.Send {
		p.send(probe.Data, probe.To)
	}
	if work.Resumed {
		// QUIC has backed off, and may wait as long again as the outage lasted. Resending its
		// last packets draws an acknowledgement, which ends that wait.
		for _, packet := range p.recent {
			if len(packet) > 0 {
				p.send(packet, to)
			}
		}
	}
}

// rearm makes the next write notify used again.
func (p *pipe) rearm() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busy = false
}

func (p *pipe) current() netip.AddrPort {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.to
}

func (p *pipe) send(b []byte, to netip.AddrPort) {
	if to != path.Relay {
		p.carrier.WriteTo(b, to)
		return
	}
	p.frame = appendRelayed(p.frame[:0], p.remote, p.local, b)
	p.carrier.Relay(p.peer.String(), p.frame)
}

func appendRelayed(b []byte, to, from path.ID, packet []byte) []byte {
	return append(append(append(b, to[:]...), from[:]...), packet...)
}

func (p *pipe) Close() error {
	close(p.closed)
	return nil
}

// The methods below do nothing. quic-go needs no deadline to stop reading a closed pipe, but it logs
// a warning about a connection that has no methods to size its buffers.

func (*pipe) LocalAddr() net.Addr              { return Addr("") }
func (*pipe) SetDeadline(time.Time) error      { return nil }
func (*pipe) SetReadDeadline(time.Time) error  { return nil }
func (*pipe) SetWriteDeadline(time.Time) error { return nil }
func (*pipe) SetReadBuffer(int) error          { return nil }
func (*pipe) SetWriteBuffer(int) error         { return nil }

// connectionIDs generates QUIC connection ids that start with this end's id, by which the Host
// finds a datagram's connection.
type connectionIDs path.ID

func (connectionIDs) ConnectionIDLen() int { return idSize + 4 }

func (ids connectionIDs) GenerateConnectionID() (quic.ConnectionID, error) {
	b := make([]byte, ids.ConnectionIDLen())
	rand.Read(b[copy(b, ids[:]):])
	return quic.ConnectionIDFromBytes(b), nil
}
