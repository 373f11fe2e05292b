package cli

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/auth/token"
)

func keygenCommand() *cobra.Command {
	var (
		path     string
		ifAbsent bool
	)
	cmd := &cobra.Command{
		Use:   "keygen",
		Short: "Make a cluster key",
		Long: `Makes a cluster key: the secret that a cluster's servers share, and from which
tokens are issued. It never overwrites a key. "mooring up" makes a key by itself.`,
		Example: `  mooring keygen --out mooring-data/cluster.key
  export MOORING_KEY=$(mooring keygen)`,
		Args: checkArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if path != "" {
				return keygenFile(newOutput(cmd), path, ifAbsent)
			}
			if ifAbsent {
				return usageError("--if-absent needs a file; add --out FILE")
			}
			key := token.NewKey()
			return newOutput(cmd).result(keyResult{ID: keyID(key), Key: key.Text(), Created: true}, key.Text())
		},
	}
	cmd.Flags().StringVar(&path, "out", "", "Write the key to this new `file`, which only you can read.")
	cmd.Flags().BoolVar(&ifAbsent, "if-absent", false, "With --out: succeed, and keep the key, if the file already holds one.")
	return cmd
}

type keyResult struct {
	ID      string `json:"id"`
	Key     string `json:"key,omitempty"`
	File    string `json:"file,omitempty"`
	Created bool   `json:"created"`
}

func keyID(key *token.Key) string { return fmt.Sprintf("%08x", key.ID()) }

func keygenFile(out *output, path string, ifAbsent bool) error {
	key, err := config.CreateKey(path)
	switch {
	case err == nil:
		out.notice("wrote %v to %s", key, path)
		return out.result(keyResult{ID: keyID(key), File: path, Created: true})
	case !errors.Is(err, fs.ErrExist):
		return fmt.Errorf("cannot write the key: %w; choose a place where this user can write", err)
	case !ifAbsent:
		return fmt.Errorf("%s exists, and a new key would void every token; name another file, or add --if-absent to keep it", path)
	}
	key, err = config.Settings{KeyFile: path}.ClusterKey()
	if err != nil {
		return err
	}
	out.notice("kept %v in %s", key, path)
	return out.result(keyResult{ID: keyID(key), File: path})
}
