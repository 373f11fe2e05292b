// Package common groups the small packages that many parts of Mooring share and that belong to
// none of them. It has no code of its own.
//
//   - await has helpers for waiting on, and passing work between, goroutines.
//   - meter creates Prometheus metrics and reads counters back.
//   - name defines the names of clients, queues and topics, and the patterns that match them.
//   - text reads text files as editors save them, and escapes untrusted text for printing.
package common
