// Package webhooks tests what docs/webhooks.md promises, with real gateways and real HTTP servers on loopback.
package webhooks
