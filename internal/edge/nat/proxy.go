package nat

import "net/netip"

// LooksProxied reports whether seen, the source address that a server saw, probably belongs to a
// proxy in front of that server, such as docker-proxy, and not to a NAT in front of the terminal.
// The server's address is the one that terminals send to, or the zero or unspecified one if that
// is not known. Ask only about a terminal whose address has been translated.
//
// A proxy opens a socket for each flow and passes on only that flow's answers. To the tests of
// mapping and filtering it is therefore a symmetric NAT, and only its address gives it away.
func LooksProxied(server, seen netip.Addr) bool {
	known := server.IsValid() && !server.IsUnspecified()
	switch {
	case seen.IsLoopback():
		// The datagram was sent to another address, so something on the server's host sent it on.
		return known && !server.IsLoopback()
	case !seen.IsPrivate():
		return false
	case known && !server.IsPrivate():
		// A NAT on the way to a public address has a public one, and loopback crosses no NAT.
		return true
	}
	// Private networks have real NATs too. A container bridge has the first address of a subnet
	// of its own, whereas a router with such an address is usually the server's neighbour.
	return seen.As16()[15] == 1 && !sameSubnet(server, seen)
}

// sameSubnet assumes the usual size of a local network, since the real one is not known.
func sameSubnet(a, b netip.Addr) bool {
	bits := 64
	if a.Is4() {
		bits = 24
	}
	return netip.PrefixFrom(a, bits).Contains(b)
}
