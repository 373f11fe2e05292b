package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/pkg/server"
)

func upCommand() *cobra.Command {
	var demo bool
	cmd := &cobra.Command{
		Use:     "up",
		GroupID: groupServers,
		Short:   "Run all three tiers in this process",
		Long: `Runs a balancer, a login server and a gateway, and makes the cluster key on first
use. It binds 127.0.0.1 unless given a host, and hands out that host unless given
another to advertise. Client commands in the same folder then need no flags.
It prints a link that signs in to the console.`,
		Example: `  mooring up --demo
  mooring up --data /var/lib/mooring --host 0.0.0.0 --advertise mooring.example.com`,
	}
	cmd.Flags().BoolVar(&demo, "demo", false, "Add a simulated fleet, and say what to try.")
	return tierCommand(server.All, func(ctx context.Context, out *output, settings config.Settings, bound server.Addresses) error {
		if demo {
			return runDemo(ctx, out, settings, bound)
		} else if strings.EqualFold(settings.Log.Format, "json") { // a program is reading
			return nil
		}
		return invite(out, settings, bound)
	}, cmd)
}

// invocation returns what the user typed to run this program.
func invocation() string {
	if strings.Contains(filepath.ToSlash(os.Args[0]), "/go-build") {
		return "go run ./cmd/mooring"
	}
	return shellWord(os.Args[0])
}

// shellWord quotes s if a shell would take it apart.
func shellWord(s string) string {
	if !strings.ContainsAny(s, " \t\n'\"\\$`!&|;<>()[]{}*?#~") {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
