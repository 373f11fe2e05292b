package login

import (
	"fmt"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/simnet"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// These tests call the handlers of a Server that is not running. They use IPv6, whose answers are the largest.

// A sink is a socket that counts what is written to it.
type sink struct {
	socket.Conn
	bytes, datagrams *int
}

func (m sink) Write(b []byte, _ socket.Path) error {
	*m.bytes += len(b)
	*m.datagrams++
	return nil
}

type bench struct {
	*Server
	path             socket.Path
	scratch          scratch
	batcher          socket.Batcher
	bytes, datagrams int
}

func newBench() *bench {
	host, alt := "2001:db8::1", "2001:db8::2"
	settings := DefaultSettings()
	settings.Rate, settings.STUNRate = 1<<30, 0
	b := &bench{Server: rig.Must(New(Config{
		Settings: settings, Key: token.NewKey(), Balancers: []string{host},
		Host: netip.MustParseAddr(host), AltHost: netip.MustParseAddr(alt), Network: simnet.New(1).Host(host, alt),
	}))}
	b.path = socket.Path{Local: b.Addr(), Remote: netip.MustParseAddrPort("[2001:db8::7]:40000")}
	for i, conn := range b.ports.conns {
		b.ports.conns[i] = sink{conn, &b.bytes, &b.datagrams}
	}
	b.batcher = socket.NewBatcher(b.ports.conns[0])
	b.cluster.Store(&serverpb.LoadReceipt{Gateways: strings.Fields(strings.Repeat("g:1 ", 300))})
	return b
}

// take handles a datagram to the end, and returns the answer if it was a login.
func (b *bench) take(datagram []byte) (answer []byte) {
	b.serveBatch(time.Now(), []socket.Datagram{{Data: datagram, Path: b.path}}, b.batcher, &b.scratch)
	if len(b.loginQueue) > 0 {
		answer, _ = b.handshake(time.Now(), <-b.loginQueue)
		b.send(answer, b.path)
	}
	return answer
}

func (b *bench) login(id uint64, size int) ([]byte, *noise.Initiator) {
	tok := rig.Must(b.key.Issue(&wire.Claims{Name: fmt.Sprintf("%07d%s", id, strings.Repeat("x", name.MaxLen-7))}, time.Now()))
	initiator := rig.Must(noise.Initiate(id, tok, noise.Ephemeral{1: 1}, nil))
	return wire.NewDatagram(wire.DatagramLogin, id, &wire.Login{Claims: tok.Public, Handshake: initiator.First}, size), initiator
}

var heartbeat = &wire.Pulse{Purpose: wire.Purpose_PURPOSE_HEARTBEAT, Try: 1, WithinMillis: 16_000, RttMicros: 20_000, Kind: wire.NatKind_NAT_KIND_SYMMETRIC}

func (b *bench) session(id uint64) *noise.Channel {
	request, initiator := b.login(id, wire.MinRequestSize)
	_, channel, err := initiator.Finish(b.take(request)[wire.DatagramHeaderSize:])
	b.take(rig.Must(channel, err).Seal(nil, heartbeat, wire.EchoSize))
	return channel
}

func FuzzAnswersAreNeverLargerThanTheRequest(f *testing.F) {
	b := newBench()
	for _, size := range []int{0, wire.EchoSize, wire.MinRequestSize} {
		login, _ := b.login(uint64(size)+2, size)
		f.Add(login)
		f.Add(wire.NewDatagram(wire.DatagramLogin, 9, nil, size))
		f.Add(wire.NewDatagram(wire.DatagramReflect, 9, nil, size))
		f.Add(append([]byte{byte(wire.DatagramLogin), 99, 9: 0}, make([]byte, size)...))
	}
	f.Add(b.relaySigner.Sign(wire.DatagramSigned, 1, &serverpb.Relay{Time: time.Now().UnixNano()}, 0))
	f.Fuzz(func(t *testing.T, request []byte) {
		b.bytes = 0
		b.take(request)
		if b.bytes > len(request) {
			t.Errorf("%d bytes get %d", len(request), b.bytes)
		}
	})
}

// FuzzPulse is a terminal that has logged in and says anything at all.
func FuzzPulse(f *testing.F) {
	for purpose := range wire.Purpose_name {
		for _, size := range []uint8{0, wire.EchoSize, 2 * wire.EchoSize, 3 * wire.EchoSize} {
			f.Add(wire.AppendPadded(nil, &wire.Pulse{Purpose: wire.Purpose(purpose), Kind: -1, Mapping: 9, Retries: []uint32{9: 1}}, 0), size)
		}
	}
	f.Fuzz(func(t *testing.T, body []byte, size uint8) {
		pulse, b := new(wire.Pulse), newBench()
		if wire.UnmarshalPadded(body, pulse) != nil {
			t.Skip()
		}
		channel := b.session(1)
		b.take(channel.Seal(nil, &wire.Pulse{Purpose: wire.Purpose_PURPOSE_MARK}, wire.EchoSize))
		request := channel.Seal(nil, pulse, int(size))
		b.bytes = 0
		b.take(request)
		if b.bytes > len(request) {
			t.Errorf("%d bytes get %d", len(request), b.bytes)
		}
		for row := range b.sessions.restart() {
			change{row: row}.state()
		}
	})
}

func TestVerdictCountsThoughAMarkOvertakesIt(t *testing.T) {
	b := newBench()
	channel := b.session(1)
	verdict := channel.Seal(nil, &wire.Pulse{Purpose: wire.Purpose_PURPOSE_HEARTBEAT, Kind: wire.NatKind_NAT_KIND_FULL_CONE}, wire.EchoSize)
	b.take(channel.Seal(nil, &wire.Pulse{Purpose: wire.Purpose_PURPOSE_MARK}, wire.EchoSize))
	b.take(verdict)
	if b.sessions.byID[1].row.Kind != wire.NatKind_NAT_KIND_FULL_CONE {
		t.Errorf("row %+v", b.sessions.byID[1].row)
	}
}

func TestHeartbeatWritesNoRowAndAllocatesNothing(t *testing.T) {
	b := newBench()
	channel := b.session(1)
	var beats [][]byte
	for range 101 {
		beats = append(beats, channel.Seal(nil, heartbeat, wire.EchoSize))
	}
	row := b.sessions.byID[1].row
	b.datagrams = 0
	allocs := testing.AllocsPerRun(100, func() { b.take(beats[b.datagrams]) })
	if allocs > 0 || b.datagrams != len(beats) || b.sessions.table.Get(row.Name) != row {
		t.Errorf("%v allocations each, %d answers, row %v", allocs, b.datagrams, b.sessions.table.Get(row.Name))
	}
}

func TestBacklogForTheGatewayIsBounded(t *testing.T) {
	n := newChangeLog()
	n.restart()
	for i := range maxChanges + 1 {
		n.add(change{})
		n.addRefusal(fmt.Sprint(i), "no")
	}
	if _, ok := n.take(); ok || len(n.changes) != 0 || len(n.refusals) != maxRefusals {
		t.Errorf("%d changes and %d refusals are held; in step: %v", len(n.changes), len(n.refusals), ok)
	}
}

func TestSessionsWithTheLongestNamesFitTheirBudget(t *testing.T) {
	const sessions = 2000
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	b := newBench()
	before := heap()
	for id := range uint64(sessions) {
		b.session(id)
	}
	each := (heap() - before) / sessions
	if b.sessions.count() != sessions || each > sessionBudget*7/8 {
		t.Errorf("%d sessions take %d bytes each", b.sessions.count(), each)
	}
}
