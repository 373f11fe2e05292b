package socket

import (
	"net/netip"
	"runtime"
	"testing"
)

func TestWithPortTakesWhatPeopleType(t *testing.T) {
	for typed, want := range map[string]string{
		"example.com": "example.com:7400", " example.com:80\r\n": "example.com:80", "192.0.2.1": "192.0.2.1:7400",
		"::1": "[::1]:7400", "[::1]": "[::1]:7400", "[::1]:80": "[::1]:80", "fe80::1%eth0": "[fe80::1%eth0]:7400",
		"[fe80::1%eth0]:80": "[fe80::1%eth0]:80",
		"":                  "", ":80": "", "a:0": "", "a:65536": "", "a:http": "", "http://a": "", "http://a:80": "", "a b": "", "a\x1b[2J": "", "a:b:c": "",
	} {
		if got, err := WithPort(typed, 7400); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("WithPort(%q) = %q, %v; want %q", typed, got, err, want)
		}
	}
}

func TestWildcardSocketAnswersFromTheAddressAsked(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells a datagram's destination")
	}
	for own, asked := range map[string]string{"127.0.0.1": "127.9.8.7", "::1": "::1"} {
		t.Run(asked, func(t *testing.T) {
			client, err := OS{}.ListenUDP(netip.AddrPortFrom(netip.MustParseAddr(own), 0))
			if err != nil {
				t.Skipf("this machine lacks the address: %v", err)
			}
			defer client.Close()
			server, err := OS{}.ListenUDP(netip.AddrPort{})
			if err != nil {
				t.Fatal(err)
			}
			defer server.Close()
			pass := func(from, to Conn, path Path) Path {
				if err := from.Write([]byte("?"), path); err != nil {
					t.Fatal(err)
				}
				if _, path, err = to.Read(make([]byte, BufferSize)); err != nil {
					t.Fatal(err)
				}
				return path
			}
			want := netip.AddrPortFrom(netip.MustParseAddr(asked), server.Addr().Port())
			there := pass(client, server, Path{Remote: want})
			if back := pass(server, client, there); there != (Path{want, client.Addr()}) || back.Remote != want {
				t.Errorf("asked %v; the server saw %v, and the client %v", want, there, back)
			}
		})
	}
}
