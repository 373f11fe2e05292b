// Gateway routes messages between Agents, and keeps those that must wait.
package main

import (
	"os"

	"github.com/mooring/mooring/internal/app/cli"
)

func main() { os.Exit(cli.Gateway()) }
