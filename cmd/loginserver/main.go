// Loginserver logs terminals in, detects their kind of NAT and answers their heartbeats.
package main

import (
	"os"

	"github.com/mooring/mooring/internal/app/cli"
)

func main() { os.Exit(cli.Login()) }
