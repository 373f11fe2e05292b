package sheet

import (
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/text"
	"github.com/mooring/mooring/pkg/wire"
)

// Write writes the terminals that are Registrable as a sheet: the name, the labels in the order of their keys, and the state.
// Read gives back the same names and labels.
func Write(w io.Writer, terminals []*wire.Terminal) error {
	terminals = slices.DeleteFunc(slices.Clone(terminals), func(t *wire.Terminal) bool { return !Registrable(t.Name) })
	used := make(map[string]string)
	for _, t := range terminals {
		maps.Copy(used, t.Labels)
	}
	keys := slices.Sorted(maps.Keys(used))

	headings := append([]string{nameColumn}, keys...)
	for _, field := range []string{"registered", "online", "reachable", "last_seen", "public", "left"} {
		headings = append(headings, statePrefix+field)
	}
	return writeRows(w, headings, terminals, func(t *wire.Terminal) []string {
		row := []string{guard(t.Name)}
		for _, key := range keys {
			row = append(row, guard(t.Labels[key]))
		}
		return append(row, strconv.FormatBool(t.Registered), strconv.FormatBool(t.Online), strconv.FormatBool(t.Link != ""),
			formatTime(t.LastSeen), textCell(t.Public), textCell(t.Left))
	})
}

// WriteTokens writes each token beside its name.
func WriteTokens(w io.Writer, tokens []*token.Token) error {
	return writeRows(w, []string{nameColumn, "token"}, tokens, func(t *token.Token) []string {
		return []string{guard(t.Claims.Name), t.Text()}
	})
}

func writeRows[T any](w io.Writer, headings []string, items []T, rowOf func(T) []string) error {
	writer := csv.NewWriter(w)
	if err := writer.Write(headings); err != nil {
		return err
	}
	for _, item := range items {
		if err := writer.Write(rowOf(item)); err != nil {
			return err
		}
	}
	writer.Flush()
	return writer.Error()
}

// textCell returns the cell for text that is never read back, and that may hold anything.
func textCell(s string) string { return guard(text.Escape(s)) }

// formatTime gives Unix milliseconds as in RFC 3339, in UTC. It gives "" for 0.
func formatTime(ms int64) string {
	if ms == 0 {
		return ""
	}
	return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z")
}
