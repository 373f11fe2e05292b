package cli

import (
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/pkg/server"
)

func consoleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "console [URL]",
		Short: "Print a link that signs in to the console",
		Long: `Prints a link that signs a browser in to the web console as an admin. The link
works once, within 15 minutes. Without URL, it leads to the "mooring up" that
uses the data folder. It needs the cluster key.`,
		Example: `  mooring console
  mooring console https://mooring.example.com:7443 --key-file cluster.key`,
		Args: checkArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := loadSettings(cmd)
			if err != nil {
				return err
			}
			local, _ := settings.ReadLocal()
			base := local.Console
			if len(args) > 0 {
				u, err := url.Parse(args[0])
				if err != nil || !isWebURL(u) {
					return usageError("%q is not the address of a console; write it as https://HOST:PORT or http://HOST:PORT", args[0])
				}
				base = u.Scheme + "://" + u.Host
			} else if base == "" {
				return usageError("no `mooring up` serves a console from %s; start one, or give the address of a gateway's console",
					settings.Data)
			}
			key, err := settings.ClusterKey()
			if err != nil {
				return withStatus(statusUsage, err)
			}
			link := console.Link(key, base, time.Now())
			return newOutput(cmd).result(map[string]string{"link": link}, link)
		},
	}
	config.AddFlags(cmd.Flags(), keySettings...)
	return cmd
}

// printConsoleLink prints a link to the console of a server that has just started.
func printConsoleLink(out *output, settings config.Settings, bound server.Addresses) error {
	if !bound.Console.IsValid() {
		return nil
	}
	key, err := settings.ClusterKey()
	if err != nil {
		return err
	}
	out.notice("Open the console: %s", console.Link(key, settings.ConsoleURL(bound.Console), time.Now()))
	out.notice("The link signs in once, within %.0f minutes. `%s console` prints another.",
		console.LinkLifetime.Minutes(), invocation())
	return nil
}
