package peer_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/client/peer"
	"github.com/mooring/mooring/internal/codec/peerpb"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// inNetwork runs a test on a fake clock. The bubble also fails it if a goroutine is left.
func inNetwork(t *testing.T, test func(*testing.T, *network)) {
	synctest.Test(t, func(t *testing.T) { test(t, newNetwork(t)) })
}

func streams(t *testing.T, near, far *peer.Conn) (opened, accepted *peer.Stream) {
	t.Helper()
	opened, err := near.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if accepted, err = far.Accept(t.Context()); err != nil {
		t.Fatal(err)
	}
	return opened, accepted
}

// carry checks that size bytes written to one stream come out of the other.
func carry(t *testing.T, from io.Writer, to io.Reader, size int) {
	t.Helper()
	sent, got := make([]byte, size), make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	written := make(chan error, 1)
	go func() {
		_, err := from.Write(sent)
		written <- err
	}()
	_, err := io.ReadFull(to, got)
	err = errors.Join(err, <-written)
	if err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("%d bytes did not arrive intact: %v", size, err)
	}
}

func wantDirect(t *testing.T, want bool, conns ...*peer.Conn) {
	t.Helper()
	for _, c := range conns {
		if c.Path().IsValid() != want {
			t.Fatalf("the path to %s is %v, want direct = %v", c.Name(), c.Path(), want)
		}
	}
}

func wantCode(t *testing.T, err error, want wire.Code) {
	t.Helper()
	if failure, _ := errors.AsType[*wire.Failure](err); failure.GetCode() != want {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func TestEveryPairOfKindsConnects(t *testing.T) {
	strict := []nat.Kind{nat.Firewall, nat.PortRestricted, nat.Symmetric}
	for a := nat.Open; a < nat.Kinds; a++ {
		for b := nat.Open; b < nat.Kinds; b++ {
			relayed := a == nat.UDPBlocked || b == nat.UDPBlocked ||
				a == nat.Symmetric && slices.Contains(strict, b) || b == nat.Symmetric && slices.Contains(strict, a)
			t.Run(fmt.Sprint(a, " to ", b), func(t *testing.T) {
				inNetwork(t, func(t *testing.T, n *network) {
					near, far := n.add("a", a).connect(n.add("b", b))
					opened, accepted := streams(t, near, far)
					time.Sleep(500 * time.Millisecond)
					wantDirect(t, !relayed, near, far)
					time.Sleep(3 * time.Minute)
					wantDirect(t, !relayed, near, far)
					carry(t, accepted, opened, 10_000)
				})
			})
		}
	}
}

// A stopwatch notes the longest wait for a Read.
type stopwatch struct {
	io.Reader
	longest time.Duration
}

func (s *stopwatch) Read(b []byte) (int, error) {
	began := time.Now()
	n, err := s.Reader.Read(b)
	s.longest = max(s.longest, time.Since(began))
	return n, err
}

func TestStreamSurvivesEveryMove(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		a := n.add("a", nat.PortRestricted)
		near, far := a.connect(n.add("b", nat.PortRestricted))
		opened, accepted := streams(t, near, far)
		for _, step := range []struct {
			name   string
			change func()
			direct bool
		}{
			{"punching", func() {}, true},
			{"a rebind", a.rebind, true},
			{"the death of the direct path", func() { n.set(func() { n.udpDown = true }) }, false},
			{"its return", func() { n.set(func() { n.udpDown = false }); time.Sleep(10 * time.Second) }, true},
			{"the death of the relay", func() { n.set(func() { n.relayDown = true }) }, true},
		} {
			t.Log(step.name)
			step.change()
			watched := &stopwatch{Reader: accepted}
			carry(t, opened, watched, 300_000)
			if watched.longest > 3*time.Second {
				t.Errorf("the stream paused for %v after %s", watched.longest, step.name)
			}
			time.Sleep(time.Second)
			wantDirect(t, step.direct, near, far)
		}
	})
}

func TestStreamResumesAsSoonAsAnOutageEnds(t *testing.T) {
	for _, outage := range []time.Duration{15 * time.Second, 20 * time.Second, 40 * time.Second} {
		inNetwork(t, func(t *testing.T, n *network) {
			near, far := n.add("a", nat.UDPBlocked).connect(n.add("b", nat.Open))
			opened, accepted := streams(t, near, far)
			carry(t, opened, accepted, 1000)
			n.set(func() { n.relayDown = true })
			time.AfterFunc(outage, func() { n.set(func() { n.relayDown = false }) })
			began := time.Now()
			carry(t, opened, accepted, 50_000)
			if late := time.Since(began) - outage; late > 2*time.Second {
				t.Errorf("resumed %v after an outage of %v", late, outage)
			}
		})
	}
}

func TestLossDoesNotCostTheDirectPath(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		n.loss = 0.1
		near, far := n.add("a", nat.Symmetric).connect(n.add("b", nat.RestrictedCone))
		opened, accepted := streams(t, near, far)
		time.Sleep(10 * time.Second)
		for range 100 {
			carry(t, opened, accepted, 2000)
			time.Sleep(300 * time.Millisecond)
			wantDirect(t, true, near, far)
		}
	})
}

func TestDatagrams(t *testing.T) {
	for _, kind := range []nat.Kind{nat.Open, nat.UDPBlocked} {
		inNetwork(t, func(t *testing.T, n *network) {
			near, far := n.add("a", kind).connect(n.add("b", nat.Open))
			time.Sleep(time.Second)
			largest := bytes.Repeat([]byte{7}, peer.MaxDatagram)
			if err := near.SendDatagram(largest); err != nil {
				t.Fatal(err)
			}
			if got, err := far.ReceiveDatagram(t.Context()); !bytes.Equal(got, largest) {
				t.Fatalf("received %d bytes, %v", len(got), err)
			}
			wantCode(t, near.SendDatagram(append(largest, 0)), wire.Code_CODE_TOO_LARGE)
		})
	}
}

func TestConnectionsBetweenTheSameTwoStayApart(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		a, b := n.add("a", nat.Open), n.add("b", nat.Open)
		var pairs [][2]*peer.Stream
		for _, ends := range [][2]*host{{a, b}, {a, b}, {b, a}, {a, a}} {
			near, far := ends[0].connect(ends[1])
			opened, accepted := streams(t, near, far)
			pairs = append(pairs, [2]*peer.Stream{opened, accepted})
		}
		for _, pair := range pairs {
			carry(t, pair[0], pair[1], 20_000)
		}
	})
}

func TestOnlyTheVouchedCertificateIsAdmitted(t *testing.T) {
	for spoilt, who := range []string{"caller", "callee"} {
		inNetwork(t, func(t *testing.T, n *network) {
			hellos := 0
			n.tamper = func(hello []byte) []byte {
				hellos++
				if hellos == spoilt+1 {
					hello[len(hello)-1] ^= 1 // in the fingerprint
				}
				return hello
			}
			a, b := n.add("a", nat.Open), n.add("b", nat.Open)
			near, err := a.Dial(t.Context(), "b")
			time.Sleep(time.Second)
			if err == nil && near.Err() == nil || len(b.accepted) > 0 {
				t.Errorf("connected although the %s has another certificate", who)
			}
		})
	}
}

func TestTheEndOfAConnectionIsExplained(t *testing.T) {
	for _, c := range []struct {
		name   string
		cause  func(n *network, far *peer.Conn)
		want   wire.Code
		within time.Duration
	}{
		{"closed", func(_ *network, far *peer.Conn) { far.Close() }, wire.Code_CODE_LEFT, time.Second},
		{"restarted", func(n *network, _ *peer.Conn) { n.add("b", nat.Open) }, wire.Code_CODE_LEFT, 7 * time.Second},
		{"cut off", func(n *network, _ *peer.Conn) { n.set(func() { n.udpDown, n.relayDown = true, true }) }, wire.Code_CODE_TIMEOUT, 75 * time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			inNetwork(t, func(t *testing.T, n *network) {
				near, far := n.add("a", nat.Open).connect(n.add("b", nat.Open))
				opened, _ := streams(t, near, far)
				time.Sleep(time.Second)
				c.cause(n, far)
				_ = opened.SetReadDeadline(time.Now().Add(c.within))
				_, err := opened.Read(make([]byte, 1))
				wantCode(t, err, c.want)
				<-near.Done()
				wantCode(t, near.Err(), c.want)
			})
		})
	}
}

func TestStreamsCloseLikeTCP(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		near, far := n.add("a", nat.Open).connect(n.add("b", nat.Open))

		opened, accepted := streams(t, near, far)
		fmt.Fprint(opened, "question")
		_ = opened.CloseWrite()
		question, err := io.ReadAll(accepted)
		fmt.Fprint(accepted, "answer")
		accepted.Close()
		if answer, err2 := io.ReadAll(opened); string(question) != "question" || string(answer) != "answer" || err != nil || err2 != nil {
			t.Errorf("across a half close: %q, %v; %q, %v", question, err, answer, err2)
		}

		opened, accepted = streams(t, near, far)
		_ = accepted.SetDeadline(time.Now().Add(time.Second))
		if _, err := accepted.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("Read past its deadline: %v", err)
		}
		time.AfterFunc(time.Minute, func() { opened.Close() })
		if _, err := opened.Write(make([]byte, 1<<20)); !errors.Is(err, net.ErrClosed) {
			t.Errorf("a Write that Close interrupts: %v", err)
		}

		opened, accepted = streams(t, near, far)
		opened.Abort()
		_, err = io.ReadAll(accepted)
		wantCode(t, err, wire.Code_CODE_LEFT)
	})
}

func TestConnectionsPerPeerAreLimited(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		a, b := n.add("a", nat.UDPBlocked), n.add("b", nat.Open)
		var last *peer.Conn
		for range peer.MaxConnsPerPeer {
			last, _ = a.connect(b)
		}
		_, err := a.Dial(t.Context(), "b")
		wantCode(t, err, wire.Code_CODE_BUSY)
		n.add("c", nat.Open).connect(b)
		last.Close()
		time.Sleep(time.Second)
		a.connect(b)
	})
}

func TestAHelloIsGoodForOneHandshake(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		n.add("caller", nat.Open)
		callee := n.add("callee", nat.Open)
		hello := &peerpb.PeerHello{Id: make([]byte, 8), Fingerprint: make([]byte, 32)}
		var reply peerpb.PeerHello
		rig.Check(t, proto.Unmarshal(rig.Must(callee.Answer("caller", rig.Must(proto.Marshal(hello)), nil)), &reply))
		synctest.Wait()
		for id := range byte(50) {
			// The header of an Initial packet: version 1, a connection id, no other, no token, 1,200 bytes.
			initial := []byte{0xc0, 0, 0, 0, 1, 8, id, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x44, 0xb0}
			callee.Relayed("caller", slices.Concat(reply.Id, hello.Id, initial, make([]byte, 1200)))
			synctest.Wait()
		}
		stacks := make([]byte, 4<<20)
		if got := bytes.Count(stacks[:runtime.Stack(stacks, true)], []byte("quic-go.(*Conn).run(")); got != 1 {
			t.Errorf("%d handshakes are under way", got)
		}
	})
}

// A peer may name any address as its own, as often as it likes.
func TestAThirdPartyGetsFewProbesAndNoData(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		liar := n.add("liar", nat.UDPBlocked)
		near, far := liar.connect(n.add("b", nat.Open))
		opened, accepted := streams(t, near, far)
		began := time.Now()
		for port := range uint16(500) {
			n.set(func() { liar.known = []netip.AddrPort{netip.AddrPortFrom(netip.MustParseAddr("203.0.113.9"), port+1)} })
			liar.AddressesChanged()
			carry(t, accepted, opened, 100)
		}
		limit := 128 + 4*int(time.Since(began).Seconds()+1)
		n.set(func() {
			if n.strays == 0 || n.strays > limit {
				t.Errorf("%d datagrams went to a third party, want 1 to %d", n.strays, limit)
			}
		})
	})
}
