package cli

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/text"
	"github.com/mooring/mooring/pkg/wire"
)

const maxNameLine = 4 << 10

// keySettings are the settings that say where the cluster key is.
var keySettings = []string{"data", "key-file", "key"}

func tokenCommand() *cobra.Command {
	var (
		claims wire.Claims
		ttl    time.Duration
		renew  bool
	)
	cmd := &cobra.Command{
		Use:   "token [NAME]",
		Short: "Issue a token for a terminal or a service",
		Long: `Prints a token that lets its holder act as NAME. It needs the cluster key, but no
running server. Without NAME it reads names from standard input, one per line,
and prints CSV with the columns name and token.

A pattern must match a whole destination, and * matches any text. Without --send
or --receive, the token allows all ordinary destinations.

There are no subcommands. For a NAME that looks like one, such as "list", write
"mooring token -- list".`,
		Example: `  mooring token door-7 --send 'queue:billing' --receive 'topic:alerts/*' --ttl 8760h
  mooring token billing --shared
  mooring token < names.txt > tokens.csv`,
		Args: checkArgs,
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("ttl") && ttl == 0 {
			return usageError("--ttl 0 would expire at once; leave it out for a token that never expires")
		}
		if renew && ttl == 0 {
			return usageError("--renew needs --ttl, which says how long the token lasts after each renewal")
		}
		if err := checkNotSubcommand(cmd, args); err != nil {
			return err
		}
		settings, key, err := loadKey(cmd)
		if err != nil {
			return err
		}
		newOutput(cmd).warnOfExposure(settings)
		now := time.Now()
		token.SetLifetime(&claims, now, ttl, renew)
		issue := func(name string) (*token.Token, error) {
			claims.Name = name
			return key.Issue(&claims, now)
		}
		if len(args) == 0 {
			if isTTY(cmd.InOrStdin()) {
				return usageError("NAME is missing; give one, or a list of names on standard input")
			}
			tokens, err := issueList(cmd.InOrStdin(), issue)
			if err != nil {
				return withStatus(statusUsage, err)
			}
			return printTokens(newOutput(cmd), tokens)
		}
		t, err := issue(args[0])
		if err != nil {
			return withStatus(statusUsage, err)
		}
		return newOutput(cmd).result(newTokenResult(t), t.Text())
	}
	durationFlag(cmd, &ttl, "ttl", "How long the token is valid. By default it never expires.")
	cmd.Flags().BoolVar(&renew, "renew", false,
		"Renew the token while its Agent is connected, halfway through each --ttl, so that only an unused token expires.")
	cmd.Flags().StringArrayVar(&claims.Send, "send", nil,
		"Allow sending only to destinations that match this `pattern`. May be repeated.")
	cmd.Flags().StringArrayVar(&claims.Receive, "receive", nil,
		"Allow receiving only from queues and topics that match this `pattern`. May be repeated.")
	cmd.Flags().BoolVar(&claims.Shared, "shared", false, "For a service: let many processes use the token at once.")
	cmd.Flags().BoolVar(&claims.Admin, "admin", false, "Allow listing the fleet, reading every mailbox and managing queues.")
	config.AddFlags(cmd.Flags(), keySettings...)
	return cmd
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
	if slices.ContainsFunc([]string{"ttl", "send", "receive", "shared", "admin"}, cmd.Flags().Changed) {
		newOutput(cmd).notice("this token is for a terminal named %q; `mooring token` has no subcommands", args[0])
		return nil
	}
	return usageError("there are no subcommands, and tokens are not stored: `mooring who` lists terminals, "+
		"and `mooring revoke NAME` revokes one's tokens; for a terminal that is named %q, write `mooring token -- %[1]s`", args[0])
}

// issueList issues a token for each name in the list, or none if any line is wrong.
func issueList(list io.Reader, issue func(name string) (*token.Token, error)) ([]*token.Token, error) {
	var tokens []*token.Token
	seen := map[string]int{}
	for line, err := range text.Lines(list, maxNameLine) {
		if err != nil {
			return nil, err
		}
		name := strings.TrimSpace(line.Text)
		if name == "" {
			continue
		}
		isHeading := len(tokens) == 0 && (strings.ContainsAny(name, ",;") || strings.EqualFold(name, "name"))
		if name[0] == '"' || isHeading {
			return nil, fmt.Errorf("line %d: %q looks like a table's row or heading; "+
				"give only the names, one per line, or give this one as NAME", line.Number, name)
		}
		if first, ok := seen[name]; ok {
			return nil, fmt.Errorf("line %d: %q is on line %d too, and two terminals cannot share a name; remove one",
				line.Number, name, first)
		}
		seen[name] = line.Number
		t, err := issue(name)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line.Number, err)
		}
		tokens = append(tokens, t)
	}
	if len(tokens) == 0 {
		return nil, errors.New("NAME is missing; give one, or a list of names on standard input")
	}
	return tokens, nil
}

type tokenResult struct {
	Name    string    `json:"name"`
	Token   string    `json:"token"`
	Expires time.Time `json:"expires,omitzero"`
}

func newTokenResult(t *token.Token) tokenResult {
	return tokenResult{Name: t.Claims.Name, Token: t.Text(), Expires: console.TimeView(t.Claims.Expires)}
}

func printTokens(out *output, tokens []*token.Token) error {
	if out.json {
		for _, t := range tokens {
			if err := out.object(newTokenResult(t)); err != nil {
				return err
			}
		}
		return nil
	}
	records := [][]string{{"name", "token"}}
	for _, t := range tokens {
		records = append(records, []string{t.Claims.Name, t.Text()})
	}
	return csv.NewWriter(out.stdout).WriteAll(records)
}
