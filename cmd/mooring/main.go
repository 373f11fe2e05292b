// Mooring runs all three tiers in one process (`mooring up`), and has the commands for operators and clients.
package main

import (
	"os"

	"github.com/mooring/mooring/internal/app/cli"
)

func main() { os.Exit(cli.Mooring()) }
