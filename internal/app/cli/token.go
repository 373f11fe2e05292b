package cli

import (
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/fleet/sheet"
	"github.com/mooring/mooring/pkg/tokens"
)

// keySettings are the settings that say where the cluster key is.
var keySettings = []string{"data", "key-file", "key"}

var errNoNames = errors.New("NAME is missing; give one, or a list of names on standard input")

func tokenCommand() *cobra.Command {
	var options tokens.Options
	cmd := &cobra.Command{
		Use:   "token [NAME]",
		Short: "Issue a token for a terminal, a service or a person",
		Long: `Prints a token that lets its holder act as NAME. It needs either the cluster key,
or a running gateway and an admin's --token. Without NAME it reads names from
standard input, one per line or as CSV with a column "name", and prints CSV with
the columns name and token.

A pattern must match a whole destination. In it, * matches any text, and {name}
stands for the holder's name. Without --send or --receive, the token allows all
ordinary destinations.

With --enrol it is an enrolment token, which can only be traded for terminals'
own tokens; see "mooring enrol". Those get --send and --receive as their grants.

There are no subcommands. For a NAME that looks like one, such as "list", write
"mooring token -- list".`,
		Example: `  mooring token door-7 --send 'queue:billing' --receive 'topic:alerts/*' --ttl 8760h
  mooring token billing --shared
  mooring token --send 'topic:{name}/*' < names.txt > tokens.csv
  mooring token acme-ops --role operator --scope 'acme/*'
  mooring token acme-factory --enrol 'acme/*' --send 'topic:{name}/*' --receive 'topic:{name}/*'
  mooring token door-8 --server example.com --token-file admin.token`,
		Args: checkArgs,
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkTokenFlags(cmd, options); err != nil {
			return err
		}
		if err := checkNotSubcommand(cmd, args); err != nil {
			return err
		}
		settings, err := loadSettings(cmd)
		if err != nil {
			return err
		}
		c := &client{output: newOutput(cmd), args: args, settings: settings}
		c.warnOfExposure(settings)
		issued, err := issueTokens(cmd, c, options)
		if err != nil {
			return err
		}
		warnOfOpenEnrolment(c.output, options)
		if len(args) > 0 {
			return c.result(newTokenResult(issued[0]), issued[0].Text())
		}
		return printTokens(c.output, issued)
	}
	addTokenFlags(cmd, &options)
	config.AddFlags(cmd.Flags(), keySettings...)
	config.AddFlags(cmd.Flags(), gatewaySettings...)
	addHiddenFlags(cmd.Flags(), "connect-timeout")
	addHiddenFlags(cmd.Flags(), rareClientSettings...)
	return cmd
}

func addTokenFlags(cmd *cobra.Command, options *tokens.Options) {
	flags := cmd.Flags()
	durationFlag(cmd, &options.TTL, "ttl", "How long the token is valid. By default it never expires.")
	flags.BoolVar(&options.Renew, "renew", false,
		"Renew the token while its Agent is connected, halfway through each --ttl, so that only an unused token expires.")
	flags.StringArrayVar(&options.Send, "send", nil, "Allow sending only to destinations that match this `pattern`. May be repeated.")
	flags.StringArrayVar(&options.Receive, "receive", nil,
		"Allow receiving only from queues and topics that match this `pattern`. May be repeated.")
	flags.BoolVar(&options.Shared, "shared", false, "For a service: let many processes use the token at once.")
	flags.BoolVar(&options.Admin, "admin", false, "Allow listing the fleet, reading every mailbox and managing queues.")
	flags.BoolVar(&options.Bridge, "bridge", false, "Allow reporting positions for the trackers NAME/ID, as \"mooring devices report\" does.")
	flags.StringVar((*string)(&options.Role), "role", "",
		"The holder's `role`: a viewer reads, and an operator also sends commands and edits labels.")
	flags.StringArrayVar(&options.Scope, "scope", nil,
		"Limit --role to the terminals, queues and topics whose names match this `pattern`. May be repeated.")
	flags.StringArrayVar(&options.Enrol, "enrol", nil, "Make it an enrolment token for the names that match this `pattern`. May be repeated.")
	numberFlag(cmd, &options.EnrolLimit, "enrol-limit", "How many names the enrolment token may enrol. By default there is no limit.")
	durationFlag(cmd, &options.EnrolTTL, "enrol-ttl",
		"How long each enrolled token lasts unused; it is renewed as with --renew. By default it never expires.")
}

// checkTokenFlags refuses a flag whose value would be taken for no limit at all.
func checkTokenFlags(cmd *cobra.Command, options tokens.Options) error {
	switch given := cmd.Flags().Changed; {
	case given("ttl") && options.TTL == 0:
		return usageError("--ttl 0 would expire at once; leave it out for a token that never expires")
	case given("enrol-ttl") && options.EnrolTTL == 0:
		return usageError("--enrol-ttl 0 would expire at once; leave it out for enrolled tokens that never expire")
	case options.Renew && options.TTL == 0:
		return usageError("--renew needs --ttl, which says how long the token lasts after each renewal")
	case given("role") && options.Role == "":
		return usageError("--role is empty; use viewer or operator")
	}
	return nil
}

// warnOfOpenEnrolment matters because an enrolment token is in every unit's image, so anybody who buys one can enrol.
func warnOfOpenEnrolment(out *output, options tokens.Options) {
	if len(options.Enrol) == 0 {
		return
	}
	if len(options.Send) == 0 {
		out.notice("warning: without --send, each enrolled terminal can send to the whole fleet; add one such as --send 'topic:{name}/*'")
	}
	if len(options.Receive) == 0 {
		out.notice("warning: without --receive, each enrolled terminal can list the whole fleet, and read every queue and topic; " +
			"add one such as --receive 'topic:{name}/*'")
	}
}

// subcommandWords are what a user might type in the belief that `mooring token` has subcommands.
var subcommandWords = []string{
	"add", "create", "decode", "delete", "describe", "generate", "get", "help", "info", "inspect", "issue",
	"list", "ls", "new", "remove", "renew", "revoke", "rm", "rotate", "show", "validate", "verify",
}

// checkNotSubcommand keeps `mooring token list` from printing a permanent token for the name "list".
// A word after "--" is always accepted as a name. So is a word that comes with a flag such as --ttl,
// because a script may rely on that, but then the user gets a warning.
func checkNotSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || cmd.ArgsLenAtDash() == 0 || !slices.Contains(subcommandWords, strings.ToLower(args[0])) {
		return nil
	}
	if slices.ContainsFunc([]string{"ttl", "send", "receive", "shared", "admin", "bridge", "role", "enrol"}, cmd.Flags().Changed) {
		newOutput(cmd).notice("this token is for a terminal named %q; `mooring token` has no subcommands", args[0])
		return nil
	}
	return usageError("there are no subcommands, and tokens are not stored: `mooring who` lists terminals, "+
		"and `mooring revoke NAME` revokes one's tokens; for a terminal that is named %q, write `mooring token -- %[1]s`", args[0])
}

type tokenResult struct {
	Name    string    `json:"name"`
	Token   string    `json:"token"`
	Expires time.Time `json:"expires,omitzero"`
}

func newTokenResult(t *token.Token) tokenResult {
	return tokenResult{Name: t.Claims.Name, Token: t.Text(), Expires: console.TimeView(t.Claims.Expires)}
}

func printTokens(out *output, issued []*token.Token) error {
	if out.json {
		for _, t := range issued {
			if err := out.object(newTokenResult(t)); err != nil {
				return err
			}
		}
		return nil
	}
	return out.file(func(w io.Writer) error { return sheet.WriteTokens(w, issued) })
}
