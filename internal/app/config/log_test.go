package config

import (
	"strings"
	"testing"
)

func TestLogsCannotActOnATerminal(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		var out strings.Builder
		log, err := Log{Level: "info", Format: format}.Logger(&out)
		if err != nil {
			t.Fatal(err)
		}
		log.Info("a link closed", "cause", "\x1b[2J\u009b\u202e")
		if got := out.String(); strings.ContainsAny(got, "\x1b\u009b\u202e") || !strings.Contains(got, `\u202e`) {
			t.Errorf("the %s log holds %q", format, got)
		}
	}
}
