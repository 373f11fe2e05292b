// Package nat tests classification, STUN and fitted heartbeats from end to end:
// behind NATs in memory, and with root also behind the kernel's.
package nat
