// Package check tests the deployment files with the parsers of Kubernetes and
// Compose. It is a module of its own, to keep those out of Mooring's go.mod.
package check
