package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/pkg/wire"
)

// release is the version that deploy/release and the Dockerfile set through the linker.
var release string

// version returns release, or else the tag or commit that the Go tool recorded in this build.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this program and of its protocol",
		Example: "  mooring version --json",
		Args:    checkArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return newOutput(cmd).result(
				map[string]any{"version": version(), "protocol": wire.Version, "go": runtime.Version(), "platform": platform},
				fmt.Sprintf("mooring %s, protocol %d, %s %s", version(), wire.Version, runtime.Version(), platform))
		},
	}
}
