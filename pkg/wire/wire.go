// Package wire holds Mooring's protocol: the types generated from proto/, the
// framing of a gateway link, and the envelope of a datagram.
// docs/protocol.md describes it byte by byte.
package wire

// Version is the protocol version that this package speaks.
const Version = 1
