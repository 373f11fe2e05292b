// Mooring runs all tiers in one process, and holds the user's tools.
package main

import (
	"os"

	"github.com/mooring/mooring/internal/app/cli"
)

func main() { os.Exit(cli.Mooring()) }
