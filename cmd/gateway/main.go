// Gateway routes messages between Agents, and stores persistent messages until they are consumed.
package main

import (
	"os"

	"github.com/mooring/mooring/internal/app/cli"
)

func main() { os.Exit(cli.Gateway()) }
