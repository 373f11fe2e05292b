package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"reflect"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/pkg/server"
)

// reloadAllowLists applies changes to the tracker listeners' allow lists while a gateway runs, until ctx ends.
// It reloads the settings on SIGHUP, and when the settings file has changed and then stayed the same
// for one poll. A half-written file could otherwise disconnect trackers.
func reloadAllowLists(ctx context.Context, cmd *cobra.Command, s *server.Server, log *slog.Logger, applied []server.Listener) {
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	defer signal.Stop(hangUp)
	poll := time.Tick(500 * time.Millisecond)
	path := config.File(cmd.Flags())
	var seen, read string // the file's stamp at the last poll, and when it was last loaded
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangUp:
		case <-poll:
			before := seen
			seen = fileStamp(path)
			if seen != before || seen == read {
				continue
			}
			read = seen
		}
		settings, err := serverSettings(cmd)
		if err == nil && reflect.DeepEqual(settings.Devices, applied) {
			continue
		} else if err == nil {
			err = s.AllowDevices(settings.Devices)
		}
		if err != nil {
			log.Error("the devices' allow lists stay as they were", "cause", err)
			continue
		}
		applied = settings.Devices
		log.Info("applied the devices' new allow lists")
	}
}

// fileStamp changes when the file does. It is empty while there is none.
func fileStamp(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime())
}
