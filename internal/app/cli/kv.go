package cli

import (
	"bytes"
	"context"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/kv"
)

func kvCommand() *cobra.Command {
	get := agentCommand(&cobra.Command{
		Use:   "get KEY",
		Short: "Print a key's value",
		Long: `Prints a key's value without its padding of zero bytes. It exits 3 if there is
no such key, or if the gateway has no listener with protocol kv.`,
		Example: "  mooring kv get door-7",
	}, getKey)
	return commandGroup(&cobra.Command{Use: "kv", Short: "Read the key-value table"}, get)
}

func getKey(ctx context.Context, c *client, a *agent.Agent) error {
	value, err := kv.Get(ctx, a, c.args[0])
	if err != nil {
		return err
	}
	value = bytes.TrimRight(value, "\x00")
	object := map[string]any{"key": c.args[0], "value": string(value)}
	if !utf8.Valid(value) {
		object = map[string]any{"key": c.args[0], "value_base64": value}
	}
	return c.result(object, strings.Split(string(value), "\n")...)
}
