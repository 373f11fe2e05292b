// Package simulation runs Agents, gateways and their logs in one process on a fake clock,
// injects faults that a seed chooses, and checks what the Agents saw against what they
// are promised.
//
// The Agents, the gateways, Pebble and the NATS client are the real code. The network,
// the disks and the NATS server are simulated. Each seed runs in its own testing/synctest
// bubble:
//
//	start → workload and faults → heal → wait for service → drain → check → stop
//
// In a bubble, time passes only while every goroutine waits on a channel, a timer, a
// sync.Cond or a sync.WaitGroup. A goroutine that waits for a sync.Mutex stops the clock.
// The simulated parts therefore never take time in a call that is made under a mutex.
//
// docs/testing.md has the commands.
package simulation
