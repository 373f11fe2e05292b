package store

import (
	"fmt"
	"log/slog"
	"os"
)

// pebbleLogger passes Pebble's log messages to slog.
type pebbleLogger struct {
	*slog.Logger
	files *retryFS
}

func (l pebbleLogger) Infof(format string, args ...any) {
	l.Debug("store: " + fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	for _, arg := range args {
		err, _ := arg.(error)
		if isShortage(err) {
			l.files.warnings.Do(func() { l.Error("the store cannot tidy its files; free some disk space", "cause", err) })
			return
		}
	}
	l.Error("store: " + fmt.Sprintf(format, args...))
}

// Fatalf ends the process. Pebble calls it after a failed commit, from which it cannot recover.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.Error("store: " + fmt.Sprintf(format, args...))
	os.Exit(1)
}
