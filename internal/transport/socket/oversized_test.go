package socket

import (
	"net/netip"
	"testing"
)

// A failed Read stops a server, and anyone can send it a datagram.
func TestOversizedDatagramFailsNoRead(t *testing.T) {
	c, err := OS{}.ListenUDP(netip.MustParseAddrPort("127.0.0.1:0"))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	for _, size := range []int{2 * BufferSize, 1} {
		if err := c.Write(make([]byte, size), Path{Remote: c.Addr()}); err != nil {
			t.Fatal(err)
		}
	}
	for n := 0; n != 1; {
		if n, _, err = c.Read(make([]byte, BufferSize)); err != nil {
			t.Fatal(err)
		}
	}
}
