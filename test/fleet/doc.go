// Package fleet tests what docs/fleet.md promises about the registry, history and the audit trail, on one gateway and in a cluster.
// Enrolment at scale, and the walls between scopes, are tested in test/tenants.
package fleet
