// Lbserver is the balancer: it tells terminals which login server to use.
package main

import (
	"os"

	"github.com/mooring/mooring/internal/app/cli"
)

func main() { os.Exit(cli.Balancer()) }
