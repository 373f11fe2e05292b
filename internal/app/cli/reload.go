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

// A reloader applies changes to the tracker listeners' allow lists, and to the geofences, while a gateway runs.
type reloader struct {
	cmd *cobra.Command
	log *slog.Logger

	devices      []server.Listener // as last applied
	settingsFile watchedFile
	fencesFile   watchedFile
}

// newReloader must be called before the server reads the geofences, so that no change after that read is missed.
func newReloader(cmd *cobra.Command, settings config.Settings, log *slog.Logger) *reloader {
	fences := settings.Geofences.File
	return &reloader{
		cmd:          cmd,
		log:          log,
		devices:      settings.Devices,
		settingsFile: watchedFile{path: config.File(cmd.Flags())},
		fencesFile:   watchedFile{path: fences, read: fileStamp(fences)},
	}
}

// run reloads a file when it has changed, and both on SIGHUP, until ctx ends.
func (r *reloader) run(ctx context.Context, s *server.Server) {
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	defer signal.Stop(hangUp)
	poll := time.Tick(500 * time.Millisecond)
	for {
		forced := false
		select {
		case <-ctx.Done():
			return
		case <-hangUp:
			forced = true
		case <-poll:
		}
		fencesPath := r.fencesFile.path
		if forced || r.settingsFile.poll() {
			r.reloadSettings(s)
		}
		renamed := r.fencesFile.path != fencesPath
		if renamed || fencesPath != "" && (forced || r.fencesFile.poll()) {
			r.reloadFences(s)
		}
	}
}

// reloadSettings applies the allow lists, and notes which file has the geofences.
func (r *reloader) reloadSettings(s *server.Server) {
	settings, err := serverSettings(r.cmd)
	if err == nil {
		r.fencesFile.path = settings.Geofences.File
		if reflect.DeepEqual(settings.Devices, r.devices) {
			return
		}
		err = s.AllowDevices(settings.Devices)
	}
	if err != nil {
		r.log.Error("the devices' allow lists stay as they were", "cause", err)
		return
	}
	r.devices = settings.Devices
	r.log.Info("applied the devices' new allow lists")
}

func (r *reloader) reloadFences(s *server.Server) {
	r.fencesFile.read = fileStamp(r.fencesFile.path)
	err := s.LoadGeofences(r.fencesFile.path)
	if err != nil {
		r.log.Error("the geofences stay as they were", "cause", err)
	}
}

// A watchedFile is polled for changes.
type watchedFile struct {
	path       string
	seen, read string // the file's stamp at the last poll, and when it was last loaded
}

// poll reports, once, that the file has changed and then stayed the same for one poll.
// A half-written file could otherwise disconnect trackers.
func (f *watchedFile) poll() bool {
	before := f.seen
	f.seen = fileStamp(f.path)
	if f.seen != before || f.seen == f.read {
		return false
	}
	f.read = f.seen
	return true
}

// fileStamp changes when the file does. It is empty while there is none.
func fileStamp(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime())
}
