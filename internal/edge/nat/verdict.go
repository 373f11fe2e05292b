// Package nat classifies the NAT or firewall between a terminal and the internet. [Evidence] turns
// the results of probes into a [Verdict] in the terms of RFC 4787, and [Search] finds the heartbeat
// interval that keeps a NAT mapping alive. The package sends nothing: loginstate runs the probes.
package nat

import (
	"encoding/json"
	"strings"
)

// A Kind is the everyday name for a type of NAT or firewall. Its numbers are those of wire.NatKind.
type Kind uint8

// The kinds of path.
const (
	Unknown Kind = iota
	Open
	Firewall
	FullCone
	RestrictedCone
	PortRestricted
	Symmetric
	UDPBlocked
	Kinds // how many there are
)

var kindNames = [Kinds]string{
	"unknown", "open", "firewall", "full-cone", "restricted-cone", "port-restricted", "symmetric", "udp-blocked",
}

func (k Kind) String() string { return kindNames[k] }

// MarshalText implements encoding.TextMarshaler.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// A Behavior says what a mapping or a filter depends on. Its numbers are those of wire.NatBehavior.
type Behavior uint8

// The behaviors of RFC 4787.
const (
	UnknownBehavior Behavior = iota
	EndpointIndependent
	AddressDependent
	AddressAndPortDependent
	Behaviors // how many there are
)

var behaviorNames = [Behaviors]string{"unknown", "endpoint-independent", "address-dependent", "address-and-port-dependent"}

func (b Behavior) String() string { return behaviorNames[b] }

// MarshalText implements encoding.TextMarshaler.
func (b Behavior) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// A Fact is yes, no, or not known.
type Fact uint8

// The values of a Fact.
const (
	UnknownFact Fact = iota
	No
	Yes
)

func (f Fact) String() string { return [...]string{"unknown", "no", "yes"}[f] }

// MarshalJSON writes true, false or "unknown".
func (f Fact) MarshalJSON() ([]byte, error) {
	if f == UnknownFact {
		return json.Marshal(f.String())
	}
	return json.Marshal(f == Yes)
}

// A Verdict describes a path. The zero Verdict knows nothing.
type Verdict struct {
	Kind Kind `json:"kind"`
	// NAT says whether the terminal's address is translated.
	NAT Fact `json:"nat"`
	// Firewall says whether a datagram from a port or address that the terminal
	// has not sent to was seen to be kept out, by a NAT or otherwise.
	Firewall  Fact     `json:"firewall"`
	Mapping   Behavior `json:"mapping"`
	Filtering Behavior `json:"filtering"`
	// Proxied says that a proxy in front of the login server seems to hide the terminal's address.
	// The tests would describe that proxy, so all the other fields are unknown.
	Proxied bool `json:"proxied,omitempty"`
}

var explanations = [Kinds]string{
	Open: "There is no NAT, and no firewall was seen: others can reach this host at its own address.",
	Firewall: "There is no NAT, but a firewall admits only those to whom this host has sent first. " +
		"Direct connections work, except perhaps with a peer behind a symmetric NAT.",
	FullCone: "A NAT gives this host one public address and lets anyone send to it. " +
		"Direct connections work with every peer that has UDP.",
	RestrictedCone: "A NAT gives this host one public address, and admits any port of a host to which it has sent first. " +
		"Direct connections work with every peer that has UDP.",
	PortRestricted: "A NAT gives this host one public address, and admits only the very address and port to which it has sent first. " +
		"Direct connections work, except with a peer behind a symmetric NAT.",
	Symmetric: "A NAT gives this host another public address for each destination. " +
		"Direct connections work only with peers that are open or behind a full or restricted cone; the rest are relayed.",
	UDPBlocked: "The server answers over TCP but not over UDP. Messaging works, and connections to peers are relayed. " +
		"To change that, allow UDP to the balancer and the login servers.",
}

// Explain says in plain words what a known kind means.
func (k Kind) Explain() string { return explanations[k] }

// Explain says in plain words what the verdict means, and why a part of it is unknown.
func (v Verdict) Explain() string {
	var text []string
	switch {
	case v.Proxied:
		return "The login server sees a private address that is not this host's, so a proxy in front of it, such as Docker's, " +
			"seems to hide the path. Messaging works, but connections to peers may be relayed. " +
			"To test the path, let the server see source addresses, for example with host networking."
	case v.Kind != Unknown:
		text = append(text, v.Kind.Explain())
	case v.NAT == Yes:
		text = append(text, "This host is behind a NAT whose kind could not be told.")
	case v.NAT == No:
		text = append(text, "There is no NAT, but whether there is a firewall could not be told.")
	default:
		return "Nothing is known about the path: no test has finished."
	}
	if v.Kind == Unknown && v.Firewall == Yes {
		text = append(text, "It admits only those to whom this host has sent first.")
	}
	if v.Kind != UDPBlocked && (v.Mapping == UnknownBehavior || v.Filtering == UnknownBehavior) {
		text = append(text, "The full test needs answers from both login ports and from a second IP address: "+
			"give the server --alt-host, or run a second login server on another host.")
	}
	return strings.Join(text, " ")
}
