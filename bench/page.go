//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// tablePattern matches a generated table in performance.md. It lies between two comments, the first of which names its cases.
var tablePattern = regexp.MustCompile(`(?s)<!-- cases: ([^>]*) -->\n.*?<!-- end -->`)

// draw turns the output of --json into the chart and the tables of performance.md in dir.
func draw(in io.Reader, dir string) error {
	results := make(map[string]result)
	for decoder := json.NewDecoder(in); decoder.More(); {
		var r result
		if err := decoder.Decode(&r); err != nil {
			return fmt.Errorf("%w; give the output of --json on standard input", err)
		}
		lacksPeerRounds := r.Ratio != nil && (r.Peer == nil || len(r.PeerRounds) == 0)
		if len(r.OursRounds) == 0 || lacksPeerRounds {
			return fmt.Errorf("case %q lacks its rounds; give the output of --json on standard input", r.Case)
		}
		results[r.Case] = r // a later run replaces an earlier one
	}
	path := filepath.Join(dir, "performance.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var charted []row // the chart shows the first table
	text := tablePattern.ReplaceAllStringFunc(string(page), func(old string) string {
		names := tablePattern.FindStringSubmatch(old)[1]
		rows, unknown := rowsOf(strings.Fields(names), results)
		err = errors.Join(err, unknown)
		if charted == nil {
			charted = rows
		}
		return fmt.Sprintf("<!-- cases: %s -->\n%s<!-- end -->", names, table(rows))
	})
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(path, []byte(text), 0o644),
		os.WriteFile(filepath.Join(dir, "performance.svg"), chart(charted), 0o644))
}

type row struct {
	result
	work string
}

func rowsOf(names []string, results map[string]result) (rows []row, err error) {
	for _, name := range names {
		chosen, err := choose([]string{name})
		if err != nil {
			return nil, err
		}
		r := results[name]
		r.Case = name
		rows = append(rows, row{result: r, work: chosen[0].cases[0].work})
	}
	return rows, nil
}

// table formats the rows as Markdown. It leaves out the columns that are empty in every row.
func table(rows []row) string {
	lines := [][]string{{"Case", "Work", "Mooring", "Peer", "Ratio"}, slices.Repeat([]string{"---"}, 5)}
	for _, r := range rows {
		own, peer, ratio := "Not measured", "", ""
		if len(r.OursRounds) > 0 {
			own = spread(r.OursRounds, r.Unit)
		}
		if r.Ratio != nil {
			peer = r.PeerName.title() + ": " + spread(r.PeerRounds, r.Unit)
			ratio = "**" + number(*r.Ratio) + "**"
		}
		lines = append(lines, []string{"`" + r.Case + "`", r.work, own, peer, ratio})
	}
	var text strings.Builder
	for _, line := range lines {
		for column, cell := range line {
			if slices.ContainsFunc(lines[2:], func(line []string) bool { return line[column] != "" }) {
				fmt.Fprintf(&text, "| %s ", cell)
			}
		}
		text.WriteString("|\n")
	}
	return text.String()
}

func (s side) title() string {
	return map[side]string{
		nats: "NATS", natsSynced: "NATS, synced", coturn: "coturn", mosquitto: "mosquitto", activeMQ: "ActiveMQ", tenth: "A tenth",
		noHistory: "History off",
	}[s]
}
