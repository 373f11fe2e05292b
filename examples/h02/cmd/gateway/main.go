// Gateway is `mooring up` with H02 added. Its one argument is a settings file.
package main

import (
	"context"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"example.com/h02"

	"github.com/mooring/mooring/pkg/server"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("give a settings file, such as mooring.yaml")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(path string) error {
	settings, err := server.LoadSettings(path)
	if err != nil {
		return err
	}
	s, err := server.New(settings, server.All, slog.Default(), h02.Protocol())
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return s.Run(ctx)
}
