package nat

import "net/netip"

// Evidence is what one socket has seen of a login server. An address that is
// not valid, like a Fact that is Untold, is a test that was not made or not answered.
type Evidence struct {
	Server netip.Addr     // the address that the socket sent to
	Local  netip.AddrPort // the socket's own address
	Public netip.AddrPort // as the server's first port sees it

	// Whether a datagram got in from the server's second port, and from its
	// second address, before the socket had sent to either.
	FromOtherPort, FromOtherAddress Fact

	AtOtherPort    netip.AddrPort // the socket as the server's second port sees it
	AtOtherAddress netip.AddrPort // as the first port of the second address does
	AtOtherBoth    netip.AddrPort // as the second port of the second address does
}

// Verdict says what follows from the evidence, and no more.
func (e Evidence) Verdict() Verdict {
	if e.translated() == Yes && LooksProxied(e.Server, e.Public.Addr()) {
		return Verdict{Proxied: true}
	}
	v := Verdict{NAT: e.translated(), Mapping: e.mapping(), Filtering: e.filtering()}
	switch {
	case v.Filtering == AddressDependent || v.Filtering == AddressAndPortDependent:
		v.Firewall = Yes
	case e.FromOtherPort == Yes || e.FromOtherAddress == Yes:
		v.Firewall = No
	}
	switch {
	case v.NAT == No:
		v.Kind = [...]Kind{Untold: Unknown, No: Open, Yes: Firewall}[v.Firewall]
	case v.NAT == Yes && v.Mapping == EndpointIndependent:
		v.Kind = [...]Kind{Unknown, FullCone, RestrictedCone, PortRestricted}[v.Filtering]
	case v.NAT == Yes && (v.Mapping != UnknownBehavior || e.differs(e.AtOtherAddress)):
		v.Kind = Symmetric
	}
	return v
}

func (e Evidence) differs(seen netip.AddrPort) bool { return seen.IsValid() && seen != e.Public }

func (e Evidence) translated() Fact {
	switch {
	case !e.Public.IsValid() || !e.Local.IsValid():
		return Untold
	case e.differs(netip.AddrPortFrom(e.Local.Addr().WithZone(""), e.Local.Port())):
		return Yes
	}
	return No
}

func (e Evidence) mapping() Behavior {
	switch {
	case e.translated() == No, e.AtOtherAddress.IsValid() && e.AtOtherAddress == e.Public:
		return EndpointIndependent
	case e.differs(e.AtOtherPort):
		return AddressAndPortDependent
	case !e.AtOtherAddress.IsValid() || !e.AtOtherBoth.IsValid():
		return UnknownBehavior
	case e.AtOtherBoth == e.AtOtherAddress:
		return AddressDependent
	}
	return AddressAndPortDependent
}

func (e Evidence) filtering() Behavior {
	switch {
	case e.FromOtherAddress == Yes:
		return EndpointIndependent
	case e.FromOtherPort == No:
		return AddressAndPortDependent
	case e.FromOtherPort == Yes && e.FromOtherAddress == No && e.AtOtherAddress.IsValid():
		return AddressDependent // silence counts only from an address that answers when asked
	}
	return UnknownBehavior
}
