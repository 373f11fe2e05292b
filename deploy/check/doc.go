// Package check tests the deployment files with the parsers of Kubernetes and
// Compose. It is a separate module, to keep those dependencies out of Mooring's go.mod.
package check
