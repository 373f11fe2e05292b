package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mooring/mooring/internal/testkit/golden"
	"github.com/mooring/mooring/pkg/server"
)

func TestPromisedCommands(t *testing.T) {
	var today []string
	var list func(parent string, cmd *cobra.Command)
	list = func(parent string, cmd *cobra.Command) {
		path := strings.TrimSpace(parent + " " + cmd.Name())
		today = append(today, path)
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			value := " VALUE"
			if flag.NoOptDefVal != "" {
				value = ""
			}
			today = append(today, path+" --"+flag.Name+value)
			if flag.Shorthand != "" {
				today = append(today, path+" -"+flag.Shorthand+value)
			}
		})
		for _, sub := range cmd.Commands() {
			list(path, sub)
		}
	}
	for _, cmd := range commands() {
		list("mooring", cmd)
	}
	for program, tier := range map[string]server.Tiers{"lbserver": server.Balancer, "loginserver": server.Login, "gateway": server.Gateway} {
		list("", tierCommand(tier, nil, &cobra.Command{Use: program}))
	}
	golden.Promised(t, "../../../test/compat/promised/commands.txt", today)
}
