// Package peerpb holds what two Agents say to each other, generated from peer.proto.
package peerpb
