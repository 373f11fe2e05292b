// Package client groups the parts of the client library, pkg/agent, and the file sharing that the
// command line builds on it. It has no code of its own.
//
//   - loginstate is the state machine of a login session: login, NAT detection and heartbeats.
//   - loginclient runs that state machine on real sockets.
//   - peer connects two Agents with QUIC, and peer/path finds a direct path between them.
//   - share serves and uses shared folders and ports over a peer connection.
//   - transfer sends one file over a stream, and can resume.
//
// Whatever pkg/agent imports must not depend on viper, Pebble, NATS or Prometheus.
package client
