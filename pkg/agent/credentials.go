package agent

import (
	"context"

	"github.com/mooring/mooring/pkg/tokens"
)

// IssuePassword returns a new, short password, with which an MQTT, STOMP or OpenWire client logs in under the user name name.
// The gateway stores only its hash, so it cannot be shown again. It needs an admin token.
//
// Of the options, only Send, Receive, TTL and Shared are allowed. The name is registered too, and can no longer be enrolled.
// If it has a password that still works, the name is revoked first, as by [Agent.Revoke].
func (a *Agent) IssuePassword(ctx context.Context, name string, options tokens.Options) (string, error) {
	return a.issue(ctx, "password", name, options)
}

// AllowCertificate sets the grants of the MQTT, STOMP and OpenWire clients whose certificate has the common name name. They take
// the place of its earlier grants, and of those in the gateways' settings. The name's connection is closed, so that they apply
// at once. The connections of a shared name keep their grants until they end. It needs an admin token.
//
// The options are as for [Agent.IssuePassword]. If the name has a password, that stops working.
func (a *Agent) AllowCertificate(ctx context.Context, name string, options tokens.Options) error {
	_, err := a.issue(ctx, "certificate", name, options)
	return err
}
