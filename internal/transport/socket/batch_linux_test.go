package socket

import (
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
)

func listen(t *testing.T, ip string) Conn {
	c, err := OS{}.ListenUDP(netip.AddrPortFrom(netip.MustParseAddr(ip), 0))
	if err != nil {
		t.Skipf("this machine lacks the address: %v", err)
	}
	t.Cleanup(func() { c.Close() })
	rig.Check(t, c.(*conn).udp.SetReadDeadline(time.Now().Add(rig.Timeout)))
	return c
}

func TestBatchesGoBackTheWayTheyCame(t *testing.T) {
	for name, c := range map[string]struct {
		server, client string
		asked          []string
	}{
		"IPv4":             {"127.0.0.1", "127.0.0.1", []string{"127.0.0.1"}},
		"IPv6":             {"::1", "::1", []string{"::1"}},
		"IPv4 to wildcard": {"::", "127.0.0.1", []string{"127.9.8.7", "127.0.0.1", "127.0.0.1"}},
		"IPv6 to wildcard": {"::", "::1", []string{"::1"}},
	} {
		t.Run(name, func(t *testing.T) {
			const count = 2*batchSize + 3
			server, client := listen(t, c.server), listen(t, c.client)
			asked := func(i int) netip.AddrPort {
				return netip.AddrPortFrom(netip.MustParseAddr(c.asked[i%len(c.asked)]), server.Addr().Port())
			}
			for i := range count {
				rig.Check(t, client.Write([]byte(strconv.Itoa(i)), Path{Remote: asked(i)}))
			}
			batcher := NewBatcher(server)
			var answers []Datagram
			for n := 0; n < count; {
				batch, err := batcher.ReadBatch()
				rig.Check(t, err)
				for _, d := range batch {
					// Port 0 cannot be sent to, and must cost the others nothing.
					n++
					if n%70 == 1 {
						answers = append(answers, Datagram{d.Data, Path{d.Path.Local, netip.AddrPortFrom(d.Path.Remote.Addr(), 0)}})
					}
					answers = append(answers, Datagram{[]byte(string(d.Data)), d.Path})
				}
			}
			if failed := batcher.WriteBatch(answers); failed != len(answers)-count {
				t.Fatalf("%d of %d failed", failed, len(answers))
			}
			for i, buf := 0, make([]byte, BufferSize); i < count; i++ {
				n, path, err := client.Read(buf)
				if err != nil || string(buf[:n]) != strconv.Itoa(i) || path.Remote != asked(i) {
					t.Fatalf("answer %d is %q from %v: %v", i, buf[:n], path.Remote, err)
				}
			}
			server.Close()
			if _, err := batcher.ReadBatch(); err == nil || batcher.WriteBatch(answers[:3]) != 3 {
				t.Error("a closed socket still works")
			}
		})
	}
}

func TestBatchesAllocateNothing(t *testing.T) {
	server := listen(t, "::")
	batcher, self := NewBatcher(server), netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), server.Addr().Port())
	batch := []Datagram{{[]byte("again"), Path{self, self}}}
	allocs := testing.AllocsPerRun(100, func() {
		var err error
		if batcher.WriteBatch(batch) > 0 {
			t.Fatal("not sent")
		}
		batch, err = batcher.ReadBatch()
		rig.Check(t, err)
	})
	if allocs > 0 {
		t.Errorf("%v allocations for a write and a read", allocs)
	}
}

func TestSockaddrKeepsAZone(t *testing.T) {
	var s sockaddr
	want := netip.MustParseAddrPort("[fe80::1%3]:3478")
	s.set(want, false)
	if s.get() != want {
		t.Errorf("%v became %v", want, s.get())
	}
}
