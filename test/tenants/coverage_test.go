package tenants

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
)

// withoutRows are the calls and commands that cannot name or show anything of another customer's.
var withoutRows = slices.Concat(
	// These concern only the Agent itself, and what is sent to it.
	prefixed("Agent", "Close", "Done", "Drain", "Listen", "MaxBody", "Name", "SetOnline", "Stats", "Status", "TemporaryQueue", "TemporaryTopic"),
	prefixed("mooring", "listen", "serve", "netcheck"),
	// These need the cluster key.
	prefixed("mooring", "up", "authority", "console", "migrate", "simulate", "keys add", "keys promote", "keys retire"),
	// These take no token.
	prefixed("mooring", "keygen", "health", "version", "help", "completion"),
	// This reads another broker, and sends as any Agent does.
	prefixed("mooring", "import activemq"),
)

func prefixed(frontEnd string, names ...string) (all []string) {
	for _, name := range names {
		all = append(all, frontEnd+" "+name)
	}
	return all
}

func TestTheTableHasARowForEachCallCommandAndRoute(t *testing.T) {
	names := commandsUnder(t, filepath.Join(rig.Build(t, "cmd/mooring"), "mooring"))
	for method := range reflect.TypeFor[*agent.Agent]().Methods() {
		names = append(names, "Agent "+method.Name)
	}
	var description struct {
		Paths map[string]map[string]json.RawMessage
	}
	_, text := rig.Get(t, "http://"+testbed.Start(t).Addr["http"]+"/api/openapi.json")
	rig.Check(t, json.Unmarshal([]byte(text), &description))
	for path, methods := range description.Paths {
		for method := range methods {
			names = append(names, "API "+strings.ToUpper(method)+" "+path)
		}
	}
	for _, known := range []string{"mooring queues purge", "Agent Who", "API GET /api/fleet"} {
		if !slices.Contains(names, known) {
			t.Fatalf("the list lacks %q, so it is not whole: %q", known, names)
		}
	}

	rows := table()
	for _, name := range names {
		covers := func(r row) bool { return strings.HasPrefix(r.name+" ", name+" ") }
		if !slices.ContainsFunc(rows, covers) && !slices.Contains(withoutRows, name) {
			t.Errorf("%q has no row; add one, or add it to withoutRows with the reason", name)
		}
	}
}

// commandsUnder returns the commands that have no subcommands, from the shell completion of one that has.
func commandsUnder(t *testing.T, program string, words ...string) (commands []string) {
	output, err := exec.Command(program, slices.Concat([]string{"__complete"}, words, []string{""})...).Output()
	rig.Check(t, err)
	for line := range strings.Lines(string(output)) {
		subcommand, _, found := strings.Cut(line, "\t")
		if !found {
			continue
		}
		path := append(slices.Clone(words), subcommand)
		var below []string
		if !slices.Contains(withoutRows, "mooring "+strings.Join(path, " ")) {
			below = commandsUnder(t, program, path...)
		}
		if len(below) == 0 {
			below = []string{"mooring " + strings.Join(path, " ")}
		}
		commands = append(commands, below...)
	}
	return commands
}
