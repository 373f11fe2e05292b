// Package tracking tests what the gateway does for trackers of any protocol: events, state, frames, networks and bridges.
package tracking
