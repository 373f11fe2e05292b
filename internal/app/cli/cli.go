// Package cli is the command line of mooring and of the single-tier programs.
//
// Each command has its own file, and an entry in the function commands. A command that talks to a cluster is built
// with clientCommand or agentCommand (client.go), and one that runs servers with tierCommand (tier.go). Commands
// print through an output (output.go), and exit.go maps their errors to exit statuses.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/text"
)

// Headings in `mooring --help`.
const (
	groupServers = "Servers and keys:"
	groupClients = "Clients:"
)

func commands() []*cobra.Command {
	servers := inGroup(groupServers,
		upCommand(),
		keygenCommand(),
		tokenCommand(),
		keysCommand(),
		authorityCommand(),
		consoleCommand(),
		healthCommand(),
		migrateCommand(),
	)
	clients := inGroup(groupClients,
		enrolCommand(),
		passwordCommand(),
		allowCertificateCommand(),
		revokeCommand(),
		listenCommand(),
		notifyCommand(),
		requestCommand(),
		sendCommand(),
		receiveCommand(),
		browseCommand(),
		whoCommand(),
		fleetCommand(),
		historyCommand(),
		statusCommand(),
		queuesCommand(),
		backupCommand(),
		importCommand(),
		netcheckCommand(),
		pingCommand(),
		serveCommand(),
		cpCommand(),
		forwardCommand(),
		devicesCommand(),
		kvCommand(),
		simulateCommand(),
	)
	return append(slices.Concat(servers, clients), versionCommand())
}

// inGroup lists the commands under a heading.
func inGroup(heading string, commands ...*cobra.Command) []*cobra.Command {
	for _, cmd := range commands {
		cmd.GroupID = heading
	}
	return commands
}

// Mooring runs the mooring program and returns its exit status.
func Mooring() int {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use: "mooring",
		Long: `Mooring keeps terminals and services reachable by name, through any NAT. A
terminal is a device in the field. An Agent is a program that connects with
Mooring's Go library, as the client commands below do.

Exit status:
  0  success
  1  failure
  2  bad usage, setting or selector
  3  nobody there: the destination is unknown or not connected
  4  timed out
  5  refused: the token is not valid, or does not allow the operation`,
		Example: `  mooring up --demo
  mooring who
  mooring request demo/camera-1 hello`,
	}
	root.AddGroup(&cobra.Group{ID: groupServers, Title: groupServers}, &cobra.Group{ID: groupClients, Title: groupClients})
	root.AddCommand(commands()...)
	return execute(root)
}

// execute runs the program's root command, prints its error, and returns the exit status.
// The first SIGINT or SIGTERM cancels the command's context, and a second one kills the process.
func execute(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	root.Version = version()
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.PersistentFlags().Bool("json", false, "Print results as JSON, one object per line.")
	root.SetFlagErrorFunc(explainFlag)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", ".FlagUsagesWrapped 110 "))
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !started { // cobra rejected the command line
		message := escapeLines(token.Redact(strings.TrimSpace(err.Error())))
		fmt.Fprintf(os.Stderr, "%s: %s\nRun `%[1]s --help` for usage and an example.\n", cmd.CommandPath(), message)
		return statusUsage
	}
	if closed, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(closed, syscall.EPIPE) {
		return statusFailed // the reader has gone, as with `| head`, which needs no message
	}
	for _, cause := range splitJoined(err) {
		fmt.Fprintf(os.Stderr, "%s: %s\n", cmd.CommandPath(), text.Escape(token.Redact(cause.Error())))
	}
	return statusOf(err)
}

// escapeLines is text.Escape for cobra's errors. It escapes control characters, but keeps
// the line breaks and tabs with which cobra lays out its suggestions.
func escapeLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		words := strings.TrimLeft(line, "\t")
		lines[i] = line[:len(line)-len(words)] + text.Escape(words)
	}
	return strings.Join(lines, "\n")
}

// splitJoined returns the errors that errors.Join combined into err, so that each is printed on its own line.
// It splits nothing else: a line break in any other error may come from a remote party, and is printed escaped.
func splitJoined(err error) []error {
	if exit, ok := err.(exitError); ok { //nolint:errorlint // only an outermost exitError can be removed without losing text
		return splitJoined(exit.error)
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || errors.Join(joined.Unwrap()...).Error() != err.Error() {
		return []error{err}
	}
	var all []error
	for _, part := range joined.Unwrap() {
		all = append(all, splitJoined(part)...)
	}
	return all
}

// explainFlag adds a remedy to the error for an unknown flag.
func explainFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var known []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { known = append(known, "--"+flag.Name) })
	if unknown.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("%w; flags take two dashes, and an argument that starts with a dash goes after --", err)
	}
	return fmt.Errorf("%w; %s", err, config.Suggest("--"+unknown.GetSpecifiedName(), known, "leave it out"))
}

// checkArgs checks the number of arguments against the command's Use line, in which optional ones are in [brackets].
func checkArgs(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) > 0 && cmd.HasSubCommands():
		var known []string
		for _, sub := range cmd.Commands() {
			known = append(known, sub.Name())
		}
		return fmt.Errorf("unknown command %q; use %s", args[0], strings.Join(known, ", "))
	case len(args) > len(names) && !strings.HasSuffix(cmd.Use, "...]"):
		remedy := "put quotes around text that holds spaces"
		if extra := args[len(names)]; extra == "true" || extra == "false" {
			remedy = "join it to its flag, as in --flag=" + extra
		} else if len(names) == 0 {
			remedy = "this command takes flags only"
		}
		return fmt.Errorf("unexpected argument %q; %s", args[len(names)], remedy)
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return fmt.Errorf("%s is missing", names[len(args)])
	}
	return nil
}

// commandGroup makes cmd the parent of subcommands, with no action of its own.
func commandGroup(cmd *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	var uses []string
	for _, subcommand := range subcommands {
		uses = append(uses, subcommand.Use)
	}
	cmd.Example = cmp.Or(cmd.Example, subcommands[0].Example)
	cmd.Args = func(*cobra.Command, []string) error {
		return fmt.Errorf("use `%s %s`", cmd.CommandPath(), strings.Join(uses, "`, `"))
	}
	cmd.Run = func(*cobra.Command, []string) {} // cobra checks Args only for a command that can run
	cmd.AddCommand(subcommands...)
	return cmd
}

// loadKey is loadSettings for a command that needs the cluster key.
func loadKey(cmd *cobra.Command) (config.Settings, *token.Key, error) {
	settings, err := loadSettings(cmd)
	if err != nil {
		return settings, nil, err
	}
	key, err := settings.ClusterKey()
	return settings, key, withStatus(statusUsage, err)
}

// loadSettings reads the settings of a command that called config.AddFlags.
func loadSettings(cmd *cobra.Command) (config.Settings, error) {
	settings, err := config.Load(cmd.Flags())
	return settings, withStatus(statusUsage, err)
}
