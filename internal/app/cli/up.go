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
		Use:   "up",
		Short: "Run all three tiers in this process",
		Long: `Runs a balancer, a login server and a gateway. On first use it makes the cluster
key. It prints a link that signs in to the web console. Client commands that are
run in the same folder need no flags.

It binds 127.0.0.1 unless --host gives another address. Terminals are told to
connect to that address unless --advertise gives another.`,
		Example: `  mooring up --demo
  mooring up --data /var/lib/mooring --host 0.0.0.0 --advertise mooring.example.com`,
	}
	cmd.Flags().BoolVar(&demo, "demo", false, "Add a simulated fleet, and print some commands to try.")
	return tierCommand(server.All, func(ctx context.Context, out *output, settings config.Settings, bound server.Addresses) error {
		if demo {
			return runDemo(ctx, out, settings, bound)
		} else if strings.EqualFold(settings.Log.Format, "json") { // a program reads the log, and expects only JSON
			return nil
		}
		return printConsoleLink(out, settings, bound)
	}, cmd)
}

// invocation returns what the user typed to run this program.
func invocation() string {
	if strings.Contains(filepath.ToSlash(os.Args[0]), "/go-build") {
		return "go run ./cmd/mooring"
	}
	return shellWord(os.Args[0])
}

// shellWord quotes s if a shell would split or expand it.
func shellWord(s string) string {
	if !strings.ContainsAny(s, " \t\n'\"\\$`!&|;<>()[]{}*?#~") {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
