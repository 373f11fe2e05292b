package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/fleet/sheet"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func fleetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fleet",
		Short: "Register, label, remove, import and export terminals",
		Example: `  mooring fleet import doors.csv
  mooring fleet export > fleet.csv`,
	}
	return commandGroup(cmd, fleetSetCommand(), fleetRemoveCommand(), fleetImportCommand(), fleetExportCommand())
}

func fleetSetCommand() *cobra.Command {
	labels := labelsValue{}
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Register a name, and set or remove its labels",
		Long: `Registers NAME, which need not have connected yet. It can then be sent mail, and is
never forgotten. Labels that are not given stay as they are, and an empty value
removes one. It needs an operator's token or an admin's.`,
		Example: `  mooring fleet set door-7 --label site=north --label floor=3
  mooring fleet set door-7 --label floor=`,
		Args: checkDestinationArgs,
	}
	cmd.Flags().Var(labels, "label", "A label: `KEY=VALUE`, or KEY= to remove it. May be repeated.")
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		ctx, cancel := withTimeout(ctx, answerTimeout)
		defer cancel()
		terminal := c.args[0]
		created, err := a.Register(ctx, &wire.Registration{Name: terminal, Labels: labels})
		if err != nil {
			return err
		}
		done := "updated "
		if created > 0 {
			done = "registered "
		}
		return c.result(map[string]any{"name": terminal, "created": created > 0}, done+terminal)
	})
}

// A labelsValue collects the values of --label.
type labelsValue map[string]string

func (labelsValue) Type() string   { return "label" }
func (labelsValue) String() string { return "" }

func (l labelsValue) Set(s string) error {
	key, value, found := strings.Cut(s, "=")
	key = strings.ToLower(strings.TrimSpace(key))
	if !found {
		return errors.New("write KEY=VALUE, or KEY= to remove the label")
	}
	if _, twice := l[key]; twice {
		return fmt.Errorf("%q is given twice; a label has one value", key)
	}
	l[key] = value
	return nil
}

func fleetRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Revoke a terminal, and delete all that is stored for it",
		Long: `Revokes NAME, and deletes its labels, mailbox, durable subscriptions, presence and
history. The name can then be enrolled again. It needs an admin token, and exits
3 if the name is unknown.`,
		Example: "  mooring fleet remove door-7",
		Args:    checkDestinationArgs,
	}
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		terminal := c.args[0]
		messages, err := a.Unregister(ctx, terminal)
		if err != nil {
			return err
		}
		return c.result(map[string]any{"name": terminal, "messages": messages},
			fmt.Sprintf("removed %s, and deleted %s", terminal, plural(messages, "message")))
	})
}

func fleetImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Register and label the names in a CSV file",
		Long: `Reads CSV as a spreadsheet saves it, from FILE or, for -, from standard input. The
column "name" has the names, and each other column is a label. An empty cell
removes that label. Labels and names that are not in the file stay as they are.

If any line is wrong, it names that line, changes nothing, and exits 2, or 5 for
a name outside the token's scope. It needs an operator's token or an admin's.`,
		Example: "  mooring fleet import doors.csv",
	}
	return clientCommand(cmd, func(ctx context.Context, c *client) error {
		registrations, lines, err := readSheet(ctx, c.args[0], cmd.InOrStdin())
		if err != nil {
			return usageError("nothing was imported: %w", err)
		}
		return c.withAgent(ctx, func(a *agent.Agent) error { return importNames(ctx, c.output, a, registrations, lines) })
	})
}

func readSheet(ctx context.Context, path string, stdin io.Reader) ([]*wire.Registration, []int, error) {
	if path == "-" {
		input, release := interruptible(ctx, stdin)
		defer release()
		return sheet.Read(input)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	return sheet.Read(file)
}

func importNames(ctx context.Context, out *output, a *agent.Agent, registrations []*wire.Registration, lines []int) error {
	created, err := a.Register(ctx, registrations...)
	if refused, ok := errors.AsType[*agent.RegistrationError](err); ok {
		if error(refused) != err { //nolint:errorlint // Only a wrapped refusal follows parts that were applied, and it says so.
			return fmt.Errorf("line %d: %w", lines[refused.Index], err)
		}
		return fmt.Errorf("nothing was imported: line %d: %w", lines[refused.Index], err)
	} else if err != nil {
		return err
	}
	summary := "imported " + plural(len(registrations), "name")
	if len(lines) > 1 { // The range shows whether a title or a total was taken for what it is.
		summary += fmt.Sprintf(" from lines %d to %d", lines[0], lines[len(lines)-1])
	}
	return out.result(map[string]int{"imported": len(registrations), "created": created}, fmt.Sprintf("%s, %d of them new", summary, created))
}

func fleetExportCommand() *cobra.Command {
	var where string
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print the fleet as CSV",
		Long: `Prints each terminal's name, labels and state as CSV that "fleet import" reads back.
A cell that a spreadsheet could take for a formula has ' before it. With --json it
prints what "who --json" does.`,
		Example: `  mooring fleet export > fleet.csv
  mooring fleet export --where "site = 'north'"`,
	}
	whereFlag(cmd, &where, "Export only the terminals")
	return agentCommand(cmd, func(ctx context.Context, c *client, a *agent.Agent) error {
		if c.json {
			return listFleet(ctx, c.output, a, where)
		}
		var terminals []*wire.Terminal
		instances := 0
		for terminal, err := range a.Select(ctx, where) {
			if err != nil {
				return err
			}
			terminals = append(terminals, terminal)
			if !sheet.Registrable(terminal.Name) {
				instances++
			}
		}
		if instances > 0 {
			c.notice("left out %s of shared tokens, which cannot be registered; `mooring who` lists them", plural(instances, "instance"))
		}
		if len(terminals) == 0 && where != "" {
			c.notice(noMatch)
		}
		return c.file(func(w io.Writer) error { return sheet.Write(w, terminals) })
	})
}
