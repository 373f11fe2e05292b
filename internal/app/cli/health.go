package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
)

const maxHealthAnswer = 4 << 10

func healthCommand() *cobra.Command {
	timeout := 3 * time.Second
	cmd := &cobra.Command{
		Use:   "health [URL]",
		Short: "Check whether a server is ready",
		Long: `Requests a server's /readyz. It exits 0 if the server is ready, and otherwise
prints the reason and exits 1. It needs no shell and no token, so it suits a
container's health check.

URL may be just HOST:PORT. Without URL, the address comes from the settings.`,
		Example: `  mooring health
  mooring health 127.0.0.1:7481
  mooring health http://127.0.0.1:7480/healthz`,
		Args: checkArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				settings, err := loadSettings(cmd)
				if err != nil {
					return err
				}
				address, err := settings.OwnHTTP()
				if err != nil {
					return withStatus(statusUsage, err)
				}
				args = []string{address}
			}
			target, err := healthURL(args[0])
			if err != nil {
				return err
			}
			ctx, cancel := withTimeout(cmd.Context(), timeout)
			defer cancel()
			out := newOutput(cmd)
			if err := checkHealth(ctx, target); err != nil {
				// Docker allows a health check no status but 0 and 1.
				printErr := out.result(map[string]any{"url": target, "ok": false, "reason": err.Error()})
				return withStatus(statusFailed, errors.Join(err, printErr))
			}
			return out.result(map[string]any{"url": target, "ok": true}, "ok")
		},
	}
	durationFlag(cmd, &timeout, "timeout", "How long to wait for the answer; 0 for no limit.")
	config.AddFlags(cmd.Flags(), "data", "host", "http")
	return cmd
}

func isWebURL(u *url.URL) bool { return u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") }

// healthURL completes the user's URL with the default scheme and path.
func healthURL(given string) (string, error) {
	if !strings.Contains(given, "://") {
		given = "http://" + given
	}
	target, err := url.Parse(given)
	if err != nil || !isWebURL(target) {
		return "", usageError("%q is not a web address; write one such as http://127.0.0.1:7480/readyz", given)
	}
	if target.Path == "" || target.Path == "/" {
		target.Path = "/readyz"
	}
	return target.String(), nil
}

func checkHealth(ctx context.Context, target string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return err
	}
	// The answer must come from the server itself, so this uses no proxy and follows no redirect.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("no answer from %s: %w; check that the server is running, and its setting http.listen", target, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, maxHealthAnswer))
		return fmt.Errorf("%s answers %s: %s", target, response.Status, strings.TrimSpace(string(reason)))
	}
	return nil
}
