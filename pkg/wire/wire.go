// Package wire holds what a client needs of Mooring's protocol: the types generated from proto/,
// the framing of a connection to a gateway, and the envelope of a datagram.
//
// Most programs use package agent, and see this package only in the answers about the fleet and
// the queues. The rest is for writing your own client or packet decoder. docs/protocol.md and
// docs/protocol-udp.md describe the protocol byte by byte.
//
// In the protocol's identifiers, "kept" means persistent, "live" means non-persistent, and a
// "link" is a client's connection to a gateway.
package wire

// Version is the protocol version that this package speaks.
const Version = 1

// Model is the version of the messaging model that this package describes. A gateway gives its own in Welcome.
const Model = 2

// PeerCallType is the type of the request by which an Agent asks another for a peer connection.
const PeerCallType = "mooring.peer"
