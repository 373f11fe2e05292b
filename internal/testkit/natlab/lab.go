// Package natlab puts hosts behind real kernel NATs for a test, through the script test/natlab.
// Nothing in a lab has a route out of it.
package natlab

import (
	"bytes"
	"context"
	"crypto/rand"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/transport/socket"
)

// The two addresses of the lab's server.
const (
	ServerIP = "198.51.100.10"
	AltIP    = "198.51.100.11"
)

// A Lab is a small internet of network namespaces. It starts with one server, and Add adds the hosts.
type Lab struct {
	Server *Host

	t      testing.TB
	prefix string
	script string
}

// A Host is a network namespace. It implements socket.Network, so code in the test's own process can open sockets there.
type Host struct {
	Public netip.Addr // the address that other hosts see

	lab  *Lab
	name string
}

// New builds a lab that lasts until the test ends. It skips the test where that cannot be done.
func New(t testing.TB) *Lab {
	t.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("needs root on Linux, for network namespaces")
	}
	rig.Need(t, "ip", "nft", "conntrack", "sysctl", "unshare")
	if out, err := exec.Command("unshare", "--net", "--mount", "nft", "add table ip probe").CombinedOutput(); err != nil {
		t.Skipf("needs the right to make namespaces and use nftables: %s", out)
	}
	script, err := filepath.Abs("../natlab") // Tests run in a folder below test/, and a Command may run elsewhere.
	if err != nil {
		t.Fatal(err)
	}
	l := &Lab{t: t, prefix: "mooring" + rand.Text()[:8], script: script}
	l.Server = &Host{Public: netip.MustParseAddr(ServerIP), lab: l, name: "server"}
	t.Cleanup(func() { l.run("down") })
	l.run("up")
	return l
}

func (l *Lab) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, l.script, args...)
	cmd.Env = append(os.Environ(), "NATLAB="+l.prefix)
	return cmd
}

func (l *Lab) run(args ...string) string {
	l.t.Helper()
	var stderr bytes.Buffer
	cmd := l.command(context.Background(), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		l.t.Fatalf("natlab %s: %v: %s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// Add adds a host behind its own router.
func (l *Lab) Add(name string, kind nat.Kind) *Host {
	l.t.Helper()
	return &Host{Public: netip.MustParseAddr(l.run("add", name, kind.String())), lab: l, name: name}
}

// Command returns a command that will run on the host. To add variables, append to its Env.
func (h *Host) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	return h.lab.command(ctx, append([]string{"exec", h.name, program}, args...)...)
}

// SetLoss drops a share of the host's packets, in each direction.
func (h *Host) SetLoss(percent int) { h.lab.run("loss", h.name, strconv.Itoa(percent)) }

// SetUDPTimeout makes the host's router forget idle flows.
func (h *Host) SetUDPTimeout(seconds int) { h.lab.run("udp-timeout", h.name, strconv.Itoa(seconds)) }

// Rebind makes the host's router forget all flows, and changes Public.
func (h *Host) Rebind() { h.Public = netip.MustParseAddr(h.lab.run("rebind", h.name)) }

// ListenUDP implements socket.Network.
func (h *Host) ListenUDP(addr netip.AddrPort) (socket.Conn, error) {
	return inside(h, func() (socket.Conn, error) { return socket.OS{}.ListenUDP(addr) })
}

// ListenTCP implements socket.Network.
func (h *Host) ListenTCP(addr netip.AddrPort) (net.Listener, error) {
	return inside(h, func() (net.Listener, error) { return socket.OS{}.ListenTCP(addr) })
}

// DialTCP implements socket.Network, for IP addresses: a name would be looked up outside the lab.
func (h *Host) DialTCP(ctx context.Context, address string) (net.Conn, error) {
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, err
	}
	return inside(h, func() (net.Conn, error) { return socket.OS{}.DialTCP(ctx, address) })
}

// inside calls open in the host's namespace. A socket stays where it was opened.
func inside[T any](h *Host, open func() (T, error)) (opened T, err error) {
	leave, err := enter("/run/netns/" + h.lab.prefix + "-" + h.name)
	if err != nil {
		return opened, err
	}
	defer leave()
	return open()
}
