package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/text"
	"github.com/mooring/mooring/pkg/agent"
)

// The size of an enrolment's secret, in bytes.
const (
	minEnrolmentSecret = 16
	maxEnrolmentSecret = 1024
)

func enrolCommand() *cobra.Command {
	var secretFile string
	cmd := &cobra.Command{
		Use:   "enrol NAME",
		Short: "Trade an enrolment token for a terminal's own token",
		Long: `Prints NAME's own token, and nothing else. A name is enrolled once, so save the
output. It exits 5 if NAME has an owner or is outside the enrolment token's
pattern, or if that token is used up. The enrolment token's file is not changed.

Other client commands enrol by themselves, given --as NAME and an enrolment token
in --token-file. They replace that with the terminal's own token.`,
		Example: `  mooring enrol acme/door-7 --server example.com --token-file factory.token > door-7.token`,
		Args:    checkDestinationArgs,
	}
	cmd.Flags().StringVar(&secretFile, "secret-file", "",
		"A `file` with this terminal's secret, created if absent. If the command is cut short, the name is held for whoever has that.")
	return clientCommand(cmd, func(ctx context.Context, c *client) error {
		given, err := c.settings.GivenToken()
		switch {
		case err != nil:
			return withStatus(statusUsage, err)
		case given == "":
			return usageError("give an enrolment token as --token or --token-file; `mooring token NAME --enrol PATTERN` issues one")
		case c.settings.As != "" && c.settings.As != c.args[0]:
			return usageError("--as is another name than NAME; leave it out")
		}
		enrolment := &agent.Enrolment{Name: c.args[0]}
		if secretFile != "" {
			enrolment.Secret, err = loadEnrolmentSecret(secretFile)
			if err != nil {
				return usageError("--secret-file: %w", err)
			}
		}
		_, err = c.enrol(ctx, agent.Config{Token: given, Enrolment: enrolment, SaveToken: c.printOwnToken})
		return err
	})
}

// printOwnToken is how `mooring enrol` saves a token. If it fails, the name can be enrolled again.
func (c *client) printOwnToken(own string) error {
	t, err := token.Parse(own)
	if err != nil {
		return err
	}
	if err := c.result(newTokenResult(t), own); err != nil {
		return err
	}
	if file, ok := c.stdout.(*os.File); ok {
		_ = file.Sync() // A file should have the token after a power cut. A pipe or a tty cannot be synced.
	}
	return nil
}

func loadEnrolmentSecret(path string) ([]byte, error) {
	if err := config.CreateSecret(path, rand.Text()); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	content, err := text.ReadFile(path, maxEnrolmentSecret)
	if err != nil {
		return nil, err
	}
	secret := strings.TrimSpace(content)
	if len(secret) < minEnrolmentSecret {
		return nil, fmt.Errorf("%s has under %d bytes; remove it, and a new secret is made", path, minEnrolmentSecret)
	}
	return []byte(secret), nil
}

// enrolOnFirstBoot returns the token to connect with. If given is an enrolment token and
// --as is set, that is the terminal's own, which has then replaced it in the token file.
func (c *client) enrolOnFirstBoot(ctx context.Context, given string) (string, error) {
	s := c.settings
	t, _ := token.Parse(given) // Connecting reports a malformed token.
	if t == nil || t.Claims.Enrolment == nil || s.As == "" {
		return given, nil
	}
	if s.TokenFile == "" {
		return "", usageError("a name is enrolled only once, so its token must be saved; " +
			"give the enrolment token as --token-file, or use `mooring enrol NAME`")
	}
	save := func(own string) error { return config.ReplaceSecret(s.TokenFile, own) }
	own, err := c.enrol(ctx, agent.Config{Token: given, Enrolment: &agent.Enrolment{Name: s.As}, SaveToken: save})
	if err != nil {
		return "", err
	}
	c.notice("enrolled as %s, whose own token is now in %s", s.As, s.TokenFile)
	return own, nil
}

// enrol is agent.Enrol with the cluster's address, within --connect-timeout.
func (c *client) enrol(ctx context.Context, cfg agent.Config) (string, error) {
	ctx, cancel := withTimeout(ctx, c.settings.ConnectTimeout)
	defer cancel()
	cfg = c.agentConfig(cfg)
	own, err := agent.Enrol(ctx, cfg)
	if errors.Is(err, agent.ErrTimeout) && strings.HasPrefix(err.Error(), notConnected) {
		return "", c.explainNoConnection(cfg, err)
	}
	return own, err
}
