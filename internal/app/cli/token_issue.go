package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/fleet/sheet"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/tokens"
)

// gatewaySettings are those with which `mooring token` has a gateway issue the tokens.
var gatewaySettings = []string{"server", "token", "token-file"}

// issueTokens issues a token for NAME, or for each name on standard input. It uses the cluster key, unless
// a flag asks for a gateway, or there is a token and no key.
func issueTokens(cmd *cobra.Command, c *client, options tokens.Options) ([]*token.Token, error) {
	key, err := c.settings.ClusterKey()
	hasOnlyToken := errors.Is(err, config.ErrNoKey) && c.settings.Token+c.settings.TokenFile != ""
	if !hasOnlyToken && !slices.ContainsFunc(gatewaySettings, cmd.Flags().Changed) {
		if err != nil {
			return nil, withStatus(statusUsage, err)
		}
		return issueWithKey(cmd.InOrStdin(), c.args, key, options)
	}
	if err := c.settings.ValidateClient(); err != nil {
		return nil, withStatus(statusUsage, err)
	}
	// The gateway registers each name as it goes. A trial with a throwaway key finds a bad line before any is registered.
	trial, err := issueWithKey(cmd.InOrStdin(), c.args, token.NewKey(), options)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, t := range trial {
		names = append(names, t.Claims.Name)
	}
	return issueThroughGateway(cmd.Context(), c, names, options)
}

func issueWithKey(stdin io.Reader, args []string, key *token.Key, options tokens.Options) ([]*token.Token, error) {
	now := time.Now()
	issue := func(name string) (*token.Token, error) {
		claims, err := options.Claims(name, now)
		if err != nil {
			return nil, err
		}
		return key.Issue(claims, now)
	}
	switch {
	case len(args) > 0:
		t, err := issue(args[0])
		return []*token.Token{t}, withStatus(statusUsage, err)
	case isTTY(stdin):
		return nil, withStatus(statusUsage, errNoNames)
	}
	issued, err := issueList(stdin, issue)
	return issued, withStatus(statusUsage, err)
}

// issueList issues a token for each name in the list, or none if any line is wrong.
func issueList(list io.Reader, issue func(name string) (*token.Token, error)) ([]*token.Token, error) {
	names, lines, err := sheet.ReadNames(list)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, errNoNames
	}
	issued := make([]*token.Token, len(names))
	for i, name := range names {
		issued[i], err = issue(name)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", lines[i], err)
		}
	}
	return issued, nil
}

func issueThroughGateway(ctx context.Context, c *client, names []string, options tokens.Options) ([]*token.Token, error) {
	a, err := c.connect(ctx, agent.Config{NoLogin: true})
	if err != nil {
		return nil, err
	}
	defer a.Close()
	bar := progressBar{out: c.output, drawn: time.Now()}
	defer bar.clear()
	issued := make([]*token.Token, len(names))
	for i, name := range names {
		text, err := a.Issue(ctx, name, options)
		if err == nil {
			issued[i], err = token.Parse(text)
		}
		if err != nil && i > 0 {
			return nil, fmt.Errorf("%q: %w; the names before it are registered, but no token is printed, so give the whole list again", name, err)
		} else if err != nil {
			return nil, err
		}
		if len(names) > 1 {
			bar.draw(i+1, len(names), fmt.Sprintf("%d/%d", i+1, len(names)))
		}
	}
	return issued, nil
}
