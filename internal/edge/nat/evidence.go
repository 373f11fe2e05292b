package nat

import "net/netip"

// Evidence holds the results of one socket's NAT tests against a login server. An address that
// is not valid, or a Fact that is UnknownFact, stands for a test that was not made or not answered.
type Evidence struct {
	Server netip.Addr     // the address that the socket sent to
	Local  netip.AddrPort // the socket's own address
	Public netip.AddrPort // the socket's address as the server's first port sees it

	// Whether a datagram got in from the server's second port, and from its
	// second address, before the socket had sent to either.
	FromOtherPort, FromOtherAddress Fact

	// The socket's address as the server's other ports see it.
	AtOtherPort    netip.AddrPort // the second port of the first address
	AtOtherAddress netip.AddrPort // the first port of the second address
	AtOtherBoth    netip.AddrPort // the second port of the second address
}

// Verdict classifies the path. Whatever the evidence does not prove is left unknown.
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
		v.Kind = [...]Kind{UnknownFact: Unknown, No: Open, Yes: Firewall}[v.Firewall]
	case v.NAT == Yes && v.Mapping == EndpointIndependent:
		v.Kind = [...]Kind{Unknown, FullCone, RestrictedCone, PortRestricted}[v.Filtering]
	case v.NAT == Yes && (v.Mapping != UnknownBehavior || e.differs(e.AtOtherAddress)):
		v.Kind = Symmetric
	}
	return v
}

// differs reports whether seen is known, and is not the public address.
func (e Evidence) differs(seen netip.AddrPort) bool { return seen.IsValid() && seen != e.Public }

// translated says whether a NAT changes the socket's address.
func (e Evidence) translated() Fact {
	switch {
	case !e.Public.IsValid() || !e.Local.IsValid():
		return UnknownFact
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
		return AddressDependent // the missing Echo counts only because the second address answered a direct probe
	}
	return UnknownBehavior
}
