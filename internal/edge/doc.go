// Package edge groups the servers that terminals reach over UDP. It has no code of its own.
//
//   - balancer tells a terminal which login server and which gateways to use.
//   - login keeps login sessions, answers heartbeats, and reports to a gateway who is online.
//   - nat classifies a terminal's NAT from the results of its probes.
//   - stun answers STUN requests, on the login server's ports.
//
// No message passes through these servers: messages go over a TCP connection to a gateway.
// The terminal's side of the UDP protocol is in internal/client.
package edge
