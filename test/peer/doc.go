// Package peer tests peer connections and their tools with the real programs:
// on loopback, and behind the kernel's NATs where it may make namespaces.
package peer
