package nat

import (
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/edge/login"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/simnet"
	"github.com/mooring/mooring/internal/testkit/udprig"
	"github.com/mooring/mooring/internal/transport/socket"
)

// startProxy publishes a container's UDP port as docker-proxy does. Each client gets a socket of
// its own on the bridge, which takes answers only from that port of the container.
func startProxy(t *testing.T, host *simnet.Host, published netip.AddrPort, bridge netip.Addr, container netip.AddrPort) {
	front := rig.Must(host.ListenUDP(published))
	var running sync.WaitGroup
	t.Cleanup(func() {
		front.Close()
		running.Wait()
	})
	eachDatagram := func(conn socket.Conn, handle func(data []byte, from netip.AddrPort)) {
		buf := make([]byte, socket.BufferSize)
		for {
			n, path, err := conn.Read(buf)
			if err != nil {
				return
			}
			handle(buf[:n], path.Remote)
		}
	}
	running.Go(func() {
		flows := make(map[netip.AddrPort]socket.Conn)
		eachDatagram(front, func(data []byte, client netip.AddrPort) {
			back := flows[client]
			if back == nil {
				back = rig.Must(host.ListenUDP(netip.AddrPortFrom(bridge, 0)))
				flows[client] = back
				running.Go(func() {
					eachDatagram(back, func(answer []byte, from netip.AddrPort) {
						if from == container {
							_ = front.Write(answer, socket.Path{Remote: client})
						}
					})
				})
			}
			_ = back.Write(data, socket.Path{Remote: container})
		})
		for _, back := range flows {
			back.Close()
		}
	})
}

func TestProxyBeforeTheServerIsNotTakenForANAT(t *testing.T) {
	for _, setup := range []struct{ name, published, bridge, container string }{
		{"public address", serverIP, "172.17.0.1", "172.17.0.2"},
		{"private address", "192.168.1.10", "172.17.0.1", "172.17.0.2"},
		{"bridge that does not end in 1", serverIP, "10.0.2.100", "10.0.2.101"},
	} {
		simulate(t, setup.name, func(t *testing.T) {
			in := simnet.New(1)
			host := in.Host(setup.published, setup.bridge)
			c := udprig.New(t, host, setup.published)
			server := c.Login(in.Host(setup.container), setup.container, func(cfg *login.Config) { cfg.Advertise = setup.published })
			for _, container := range []netip.AddrPort{server.Addr(), server.SecondAddr()} {
				published := netip.AddrPortFrom(netip.MustParseAddr(setup.published), container.Port())
				startProxy(t, host, published, netip.MustParseAddr(setup.bridge), container)
			}

			got := c.Terminal(in.Host(homeIP), "cam").Classified().NAT
			if got.Kind != nat.Unknown || got.NAT != nat.UnknownFact || got.Firewall != nat.UnknownFact || !strings.Contains(got.Explain(), "proxy") {
				t.Errorf("verdict %+v, explained as %q; want nothing known, and the proxy named", got, got.Explain())
			}
			time.Sleep(time.Second)
			server.Metrics.Want(1, "mooring_login_sessions", "unknown")
		})
	}
}

func TestNATInsideAPrivateNetworkIsStillNamed(t *testing.T) {
	for _, outer := range []string{"10.1.0.1", "10.2.0.7"} {
		simulate(t, outer, func(t *testing.T) {
			const ip = "10.1.0.10"
			in := simnet.New(1)
			host := in.Host(ip)
			c := udprig.New(t, host, ip)
			server := c.Login(host, ip)
			wantVerdict(t, c.Terminal(in.HostBehind(simnet.Routers[nat.Symmetric], outer), "cam"), verdicts[5])
			time.Sleep(time.Second)
			server.Metrics.Want(1, "mooring_login_sessions", "symmetric")
		})
	}
}
