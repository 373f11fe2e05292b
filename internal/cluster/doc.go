// Package cluster connects a gateway to the NATS servers that join it to other gateways.
// A Node is that connection. It checks that the servers are suitable, creates the JetStream
// streams of a new cluster, watches JetStream's health, and stores the cluster's revocations.
//
// The packages below it build on a Node:
//
//   - trunk detects which gateways are alive, and carries frames and calls between them.
//   - mesh routes non-persistent messages between gateways, and tracks presence.
//   - partition spreads the queues over the gateways, and routes each call to a queue's owner.
//   - placement is the state machine that decides which gateway owns which partition.
//   - journal stores one partition in a JetStream stream, and fences out its former owners.
package cluster
