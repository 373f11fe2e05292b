// Package peerpb holds the messages that two Agents exchange on a peer connection, generated from peer.proto.
package peerpb
