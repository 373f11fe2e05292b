package server_test

import (
	"bufio"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/server"
)

// The kernel closes a connection whose keep-alive probes go unanswered, whatever Mooring's own
// time-outs allow. So a listener may use them only if its clients can be silent without limit.
func TestOnlyClientsWithoutAHeartbeatGetKeepAliveProbes(t *testing.T) {
	t.Parallel()
	s := settings(t)
	s.STOMP.Listen, s.Console.HTTPS = "0", "0"
	for _, protocol := range []string{"jt808", "gt06", "kv"} {
		s.Devices = append(s.Devices, server.Listener{Protocol: protocol, Listen: "127.0.0.1:0", Allow: []string{"*"}})
	}
	bound := start(t, s, server.All).Addresses()

	for _, listener := range []struct {
		name    string
		address netip.AddrPort
		probed  bool
	}{
		{"jt808", bound.Devices[0], false},
		{"gt06", bound.Devices[1], false},
		{"gateway", bound.Gateway, false},
		{"balancer", bound.Balancer, false},
		{"http", bound.HTTP, false},
		{"https", bound.Console, false},
		{"kv", bound.Devices[2], true},
		{"stomp", bound.STOMP, true},
	} {
		t.Run(listener.name, func(t *testing.T) {
			accepted := acceptedSocket(t, listener.address)
			probed := rig.Must(unix.GetsockoptInt(accepted, unix.SOL_SOCKET, unix.SO_KEEPALIVE)) != 0
			if probed != listener.probed {
				t.Fatalf("TCP keep-alive is %v, want %v", probed, listener.probed)
			}
			if !probed {
				return
			}
			option := func(name int) int { return rig.Must(unix.GetsockoptInt(accepted, unix.IPPROTO_TCP, name)) }
			seconds := option(unix.TCP_KEEPIDLE) + option(unix.TCP_KEEPINTVL)*option(unix.TCP_KEEPCNT)
			if seconds != 150 {
				t.Errorf("a dead client is found after %d s, want 150", seconds)
			}
		})
	}
}

func TestAStompClientThatPromisesHeartBeatsGetsNoKeepAliveProbes(t *testing.T) {
	t.Parallel()
	s := settings(t)
	s.STOMP.Listen, s.STOMP.TLS = "0", false
	address := start(t, s, server.All).Addresses().STOMP
	client := rig.Must(net.Dial("tcp", address.String()))
	defer client.Close()
	rig.Must(fmt.Fprintf(client, "CONNECT\naccept-version:1.2\nheart-beat:3600000,0\npasscode:%s\n\n\x00", tokenOf(t, "sleeper")))
	if answer := rig.Must(bufio.NewReader(client).ReadString(0)); !strings.HasPrefix(answer, "CONNECTED") {
		t.Fatalf("the answer is %q", answer)
	}
	accepted := duplicateSocket(int(address.Port()), client.LocalAddr().(*net.TCPAddr).Port)
	defer unix.Close(accepted)
	if rig.Must(unix.GetsockoptInt(accepted, unix.SOL_SOCKET, unix.SO_KEEPALIVE)) != 0 {
		t.Error("probes would cut this client long before its heart-beat is due")
	}
}

// acceptedSocket connects to a server in this process, and returns a descriptor of the server's
// end. It waits until the server has read a byte, by when the socket's options are set.
func acceptedSocket(t *testing.T, address netip.AddrPort) int {
	t.Helper()
	var client net.Conn
	var dialed time.Time
	accepted := -1
	rig.Eventually(t, "the server has accepted the connection", func() bool {
		// On a busy machine the server may give up on a silent connection before it has been found.
		if time.Since(dialed) > time.Second {
			conn := rig.Must(net.Dial("tcp", address.String()))
			t.Cleanup(func() { conn.Close() })
			client, dialed = conn, time.Now()
		}
		accepted = duplicateSocket(int(address.Port()), client.LocalAddr().(*net.TCPAddr).Port)
		return accepted >= 0
	})
	t.Cleanup(func() { unix.Close(accepted) })

	// The byte may make the server close its descriptor, so it is sent only now.
	rig.Must(client.Write([]byte{0x16}))
	rig.Eventually(t, "the server has read the byte", func() bool {
		received := rig.Must(unix.GetsockoptTCPInfo(accepted, unix.IPPROTO_TCP, unix.TCP_INFO)).Bytes_received
		unread := rig.Must(unix.IoctlGetInt(accepted, unix.SIOCINQ))
		return received > 0 && unread == 0
	})
	return accepted
}

// duplicateSocket returns a new descriptor for this process's socket with the given ports, or -1.
func duplicateSocket(localPort, remotePort int) int {
	port := func(address unix.Sockaddr, _ error) int {
		if inet, ok := address.(*unix.SockaddrInet4); ok {
			return inet.Port
		}
		return 0
	}
	for _, entry := range rig.Must(os.ReadDir("/proc/self/fd")) {
		fd := rig.Must(strconv.Atoi(entry.Name()))
		if port(unix.Getsockname(fd)) == localPort && port(unix.Getpeername(fd)) == remotePort {
			return rig.Must(unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0))
		}
	}
	return -1
}
