package deploy

import (
	"errors"
	"os/exec"
	"strings"
	"testing"
)

const (
	privateIP  = "10.0.0.2" // the server's own
	routerIP   = "10.0.0.1"
	publicIP   = "198.51.100.1" // the router's, and so the server's to the world
	terminalIP = "198.51.100.2"

	// oneToOne translates only what crosses the router, so the server cannot reach its own public address.
	oneToOne = `add rule ip site inbound iifname wan dnat to ` + privateIP + `;
		add rule ip site outbound oifname wan snat to ` + publicIP + `;`
	// proxied also hides where a datagram came from, as Docker's proxy does.
	proxied = oneToOne + `add rule ip site outbound oifname lan masquerade;`

	proxyWarning = "a proxy hides their own"
)

// newRoutedHosts puts a router with the given rules between a server and a terminal's host.
func newRoutedHosts(t *testing.T, rules string) (server, outside host) {
	t.Helper()
	router := newHost(t)
	if _, err := router.try("nft add table ip site"); err != nil {
		t.Skipf("needs nftables: %v", err)
	}
	server, outside = newHost(t), newHost(t)
	router.cable("lan", routerIP, server, privateIP)
	router.cable("wan", publicIP, outside, terminalIP)
	router.run("sysctl -w net.ipv4.ip_forward=1")
	router.run(`nft add chain ip site inbound { type nat hook prerouting priority dstnat; };
		add chain ip site outbound { type nat hook postrouting priority srcnat; }; %s`, rules)
	return server, outside.with("MOORING_SERVER=" + publicIP)
}

func TestUpBehindOneToOneNAT(t *testing.T) {
	for _, bind := range []string{"0.0.0.0", privateIP} {
		t.Run(bind, func(t *testing.T) {
			t.Parallel()
			server, outside := newRoutedHosts(t, oneToOne)
			log := server.start("mooring up --demo --host %s --advertise %s", bind, publicIP)
			outside.run("mooring health %s:7480", publicIP)
			if _, err := server.try("mooring health %s:7480", publicIP); err == nil {
				t.Fatal("the NAT loops back, so this test would show nothing")
			}

			door := outside.with("MOORING_TOKEN=" + server.run("mooring token door"))
			door.start("mooring listen --echo")
			await(t, func() error { return holds(server.run("mooring who door"), "on login server "+publicIP+":3478") })
			server.expect(terminalIP+":", "mooring who door")
			server.expect("knock", "mooring request door knock")

			await(t, func() error { return holds(log(), "In a second terminal") }) // the demo fleet is heartbeating
			visitor := outside.with("MOORING_TOKEN=" + server.run("mooring token visitor"))
			visitor.run("mooring request demo/camera-1 hello")
			visitor.expect(`"kind":"open"`, "mooring netcheck --json")
		})
	}
}

func TestLoginServerWarnsOfHiddenSources(t *testing.T) {
	for name, c := range map[string]struct {
		rules, seenAs string
		warns         bool
	}{
		"forwarded": {oneToOne, terminalIP, false},
		"proxied":   {proxied, routerIP, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const fleet = 8
			server, outside := newRoutedHosts(t, c.rules)
			log := server.start("mooring up --host 0.0.0.0 --advertise %s", publicIP)
			outside.with("MOORING_DATA="+server.dir+"/mooring-data").start("mooring simulate %d", fleet)
			server.awaitSessions(c.seenAs, func(on map[string]int) bool { return on[publicIP+":3478"] == fleet })
			if warned := strings.Contains(log(), proxyWarning); warned != c.warns {
				t.Errorf("warned: %v, want %v", warned, c.warns)
			}
		})
	}
}

// A server that guessed its address would hand out a container's, which no terminal can reach.
func TestWildcardBindNeedsAdvertisedAddress(t *testing.T) {
	h := thisMachine(t)
	h = h.with("MOORING_KEY=" + h.run("mooring keygen"))
	for _, program := range []string{"loginserver", "gateway", "mooring up"} {
		for _, wildcard := range []string{"0.0.0.0", "::"} {
			_, err := h.try("%s --check --host %s", program, wildcard)
			if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 2 || !strings.Contains(string(exit.Stderr), "advertise") {
				t.Errorf("%s on %s: %v, want status 2 and the key advertise named", program, wildcard, err)
			}
			h.run("%s --check --host %s --advertise mooring.example.com", program, wildcard)
		}
	}
	h.run("lbserver --check --host 0.0.0.0") // it hands out only the addresses of others
}
