// Package testkit has no code. The packages below it are what Mooring's tests share, and no
// program imports them.
//
// To run servers:
//
//   - testbed starts a deployment, in the test's process or as real processes, with one gateway or
//     a cluster. It issues tokens, connects Agents, sends and expects messages, and reads metrics.
//     Most tests under test/ begin with it.
//   - conformance is the suite that every front end runs: the broker's promises, checked through
//     that protocol's own sockets.
//   - pipes has a listener and a store that let a gateway run on a fake clock.
//   - natsrig runs the NATS servers of a cluster.
//   - javarig runs Debian's ActiveMQ broker, and compiles and runs programs that use its Java client.
//   - mqttrig and openwirerig are bare clients, which send exactly the packets that a test gives them.
//   - udprig runs only the balancer, the login servers and their terminals, on any network.
//
// To shape the network and the clock:
//
//   - simnet is an internet in memory, with NATs and lossy links.
//   - natlab puts hosts behind the kernel's own NATs, in network namespaces.
//   - wallclock imitates a machine whose clock has been set.
//
// For any test:
//
//   - rig has waits that fail instead of hanging, a TCP proxy that can be cut, a log buffer, and
//     the means to build and run the real programs.
//   - golden compares a file with what the code generates.
//   - seeded gives property tests a fixed seed.
//   - browser drives a headless Chromium.
package testkit
