package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/tokens"
)

func passwordCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "password NAME",
		Short: "Issue a short password for an MQTT, STOMP or Java client",
		Long: `Prints a password of 20 letters and digits, for firmware that has no room for a
token. The client gives NAME as its user name. The gateway stores only a hash,
so the password cannot be shown again. It needs an admin token.

If NAME has a password already, NAME is revoked first, as by "mooring revoke".

A pattern must match a whole destination. In it, * matches any text, and {name}
stands for NAME. Without --send or --receive, all ordinary destinations are allowed.`,
		Example: `  mooring password meter-7 --send 'topic:meters/{name}/*' --receive 'topic:tariffs'`,
	}
	return credentialCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent, options tokens.Options) error {
		password, err := a.IssuePassword(ctx, c.args[0], options)
		if err != nil {
			return err
		}
		return c.result(map[string]string{"name": c.args[0], "password": password}, password)
	})
}

func allowCertificateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "allow-certificate NAME",
		Short: "Set the grants of a client certificate",
		Long: `Sets the grants of the MQTT, STOMP and Java clients whose certificate has the
common name NAME. Your own authority issues that certificate, and the gateways'
setting certificate.client-ca names the authority. It needs an admin token.

The grants replace any earlier ones, and those in the gateways' settings. If NAME
has a password, that stops working. Patterns are as for "mooring password".`,
		Example: `  mooring allow-certificate meter-7 --send 'topic:meters/{name}/*' --receive 'topic:tariffs'`,
	}
	return credentialCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent, options tokens.Options) error {
		if err := a.AllowCertificate(ctx, c.args[0], options); err != nil {
			return err
		}
		return c.result(map[string]string{"name": c.args[0]}, "set the grants of the certificate of "+c.args[0])
	})
}

// credentialCommand is agentCommand with the flags that say what a password or a certificate allows.
func credentialCommand(cmd *cobra.Command, run func(context.Context, *client, *agent.Agent, tokens.Options) error) *cobra.Command {
	var options tokens.Options
	cmd.Flags().StringArrayVar(&options.Send, "send", nil,
		"Allow sending only to destinations that match this `pattern`. May be repeated.")
	cmd.Flags().StringArrayVar(&options.Receive, "receive", nil,
		"Allow receiving only from queues and topics that match this `pattern`. May be repeated.")
	cmd.Flags().BoolVar(&options.Shared, "shared", false, "For a service: allow many connections at once.")
	durationFlag(cmd, &options.TTL, "ttl", "How long NAME is let in. By default there is no limit.")
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		if cmd.Flags().Changed("ttl") && options.TTL == 0 {
			return usageError("--ttl 0 would expire at once; leave it out for no limit")
		}
		ctx, cancel := withTimeout(ctx, answerTimeout)
		defer cancel()
		return run(ctx, c, a, options)
	})
}
