// Package transport is the connection runtime that all front ends share. It accepts TCP, TLS and
// WebSocket connections, reads them, queues their writes and runs their timers. It knows no
// client protocol: a front end gives it a [Listener], and gets a [Handler] called for each [Conn].
//
// A connection has up to two goroutines, and an idle one has none:
//
//   - The Receiver makes all calls to the Handler, one at a time. It is borrowed from a worker
//     pool when data arrives, a timer expires or a task is posted. In between, the connection
//     is parked: a poller watches its socket.
//   - The Sender writes what the socket did not take at once.
//
// The packages below this one hold the rest of the code that talks to the operating system:
//
//   - stream reads and writes one TCP connection, for this package and for the Agent.
//   - socket opens sockets, and reads and writes UDP in batches.
//   - certificate supplies the certificates for clients that check a host name.
//   - gctune paces the garbage collector.
package transport
