package cli

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/auth/token"
)

func TestEveryCommandHasAnExampleAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	root := &cobra.Command{Use: "mooring"}
	root.AddCommand(commands()...)
	all := root.Commands()
	for _, cmd := range all {
		all = append(slices.Clip(all), cmd.Commands()...)
	}
	flag := regexp.MustCompile(` --([a-z][-.a-z]*)`)
	for _, cmd := range all {
		path := strings.TrimPrefix(cmd.CommandPath(), "mooring ")
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s lacks a summary or an example", path)
		}
		if !strings.Contains(string(manual), "`"+path) {
			t.Errorf("docs/cli.md leaves out %s", path)
		}
		for line := range strings.Lines(cmd.Example) {
			_, rest, _ := strings.Cut(line, cmd.CommandPath())
			for _, used := range flag.FindAllStringSubmatch(rest, -1) {
				if cmd.Flags().Lookup(used[1]) == nil && used[1] != "json" {
					t.Errorf("the example of %s uses --%s, which it lacks", path, used[1])
				}
			}
		}
	}
}

func TestHelpAndVersion(t *testing.T) {
	sh := newShell(t)
	for _, program := range []string{"mooring", "lbserver", "loginserver", "gateway"} {
		sh.prepare("", program, "--help").start().exits(0).shows("Examples:\n  " + program)
	}
	sh.run(0, "version", "--json").has("protocol", "1")
}

func TestBadUsageExits2WithTheRemedy(t *testing.T) {
	sh := newShell(t)
	for line, remedy := range map[string]string{
		"lisen":                                       "Did you mean this.\n\tlisten",
		"queues prge":                                 "use list, purge",
		"keys ad":                                     "use add, promote",
		"ping queue:":                                 "add a name",
		"forward queue: 22":                           "add a name",
		"cp [queue:]:a/b .":                           "add a name",
		"up --login.hartbeat 1s":                      `did you mean --login.heartbeat\?`,
		"up --login.heartbeat 16":                     "login.heartbeat: 16 has no unit; write 16s",
		"up --host 0.0.0.0 --check":                   "advertise: is empty",
		"up --gateway.tls false":                      "as in --flag=false",
		"up --config absent.yaml":                     "there is no file absent.yaml",
		"up --key-file absent.key":                    "no cluster key at absent.key",
		"send":                                        "DEST is missing",
		"send bob two words":                          "put quotes around",
		"send bob -5":                                 "goes after --",
		"send queue: x":                               "add a name",
		"send bob x --lines":                          "leave out BODY",
		"send bob x --priority 10":                    "use 0 to 9",
		"send bob x --ttl 5":                          "write 5s",
		"send bob x --ttl 1s --delay 2s":              "give a longer --ttl",
		"send bob x --prop a":                         "write KEY=TEXT",
		"send bob x --prop a:long=1.5":                "not a long",
		"send bob x --prop a:double=NaN":              "not a double",
		"send bob x --prop a:date=1":                  "use long, double, bool or string",
		"send bob x --prop a=1 --prop a=2":            "given twice",
		"receive queue:a --count 0":                   "from 1",
		"receive queue:a --durable d":                 "is for a topic",
		"browse queue:a --selector a=='b'":            "column 2",
		"who":                                         "no key at mooring-data",
		"who --server a:b":                            "server: .* is not an address",
		"who --as bob --token x":                      "a token carries its own name",
		"who bob --where online":                      "either NAME or --where",
		"send bob x --where online":                   "takes the place of DEST",
		"send --where= x":                             "write TRUE",
		"send --where online --lines":                 "leave out --lines",
		"send bob x --concurrency 2":                  "give --where",
		"notify --where online x --concurrency 99999": "use 1 to",
		"fleet list":                                  "use `mooring fleet set NAME`, `remove NAME`",
		"fleet set bob --label site":                  "write KEY=VALUE",
		"fleet set bob --label a=1 --label A=2":       "given twice",
		"fleet import absent.csv":                     "nothing was imported",
		"enrol bob":                                   "give an enrolment token",
		"history":                                     "or --kind audit",
		"history bob --kind alarms":                   "use presence, position",
		"history bob --since 7":                       "such as 24h or 7d",
		"history bob --since 1h --until 2h":           "not before --until",
		"history bob --format gpx --kind audit":       "only positions",
		"token bob --role=":                           "use viewer or operator",
		"token bob --enrol * --enrol-limit 0":         "from 1",
		"simulate many":                               "from 1 to 20000",
		"token bob":                                   "mooring keygen --out",
		"keygen --if-absent":                          "add --out",
		"health ftp://127.0.0.1":                      "not a web address",
		"request bob x --timeout 0 --token x":         "above 0",
		"request bob x --raw --json --token x":        "leave out --json",
	} {
		sh.run(statusUsage, strings.Fields(line)...).prints("").says(remedy)
	}
	if left, _ := os.ReadDir(sh.dir); len(left) > 0 {
		t.Errorf("refused commands left %v", left)
	}
}

func TestKeygenNeverOverwrites(t *testing.T) {
	sh := newShell(t)
	id := sh.run(0, "keygen", "--out", "a/b.key", "--json").has("created", "true").has("key", "").members("id")
	sh.run(statusFailed, "keygen", "--out", "a/b.key").says("would void every token")
	sh.run(0, "keygen", "--out", "a/b.key", "--if-absent", "--json").has("created", "false").has("id", id)

	if err := os.WriteFile(filepath.Join(sh.dir, "empty.key"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	sh.run(statusFailed, "keygen", "--out", "empty.key", "--if-absent").says("not a cluster key")
}

func TestTokenNeedsOnlyTheKey(t *testing.T) {
	sh := newShell(t)
	sh.env = append(sh.env, "MOORING_KEY="+sh.run(0, "keygen").stdout.String())
	got, err := token.Parse(sh.token("door", "--send", "a,b", "--send", "queue:*", "--receive", "topic:x", "--shared", "--ttl", "1h"))
	if err != nil {
		t.Fatal(err)
	}
	if c := got.Claims; c.Name != "door" || !c.Shared || c.Admin || c.Expires-c.Issued != time.Hour.Milliseconds() ||
		!slices.Equal(c.Send, []string{"a,b", "queue:*"}) || !slices.Equal(c.Receive, []string{"topic:x"}) {
		t.Errorf("claims %v", c)
	}
	sh.run(statusUsage, "token", "mooring/login").says("reserved")
	sh.pipe("a\nb*\n", statusUsage, "token").prints("").says("line 2: ")
	sh.pipe("a\n\n a\n", statusUsage, "token").prints("").says("line 3: .* on line 1 too")
	sh.pipe("", statusUsage, "token").says("NAME is missing")
	sh.pipe("a\nb", 0, "token", "--json").has("name", `"a" "b"`)

	for _, list := range []string{"é\na,b\n", "\ufeffé \r\n\r\n\ta,b", "\xff\xfe\xe9\x00\r\x00\n\x00a\x00,\x00b\x00"} {
		rows, err := csv.NewReader(strings.NewReader(sh.pipe(list, 0, "token").stdout.String())).ReadAll()
		if err != nil || len(rows) != 3 || !slices.Equal(rows[0], []string{"name", "token"}) {
			t.Fatalf("%q gave %q, %v", list, rows, err)
		}
		for i, want := range []string{"é", "a,b"} {
			if got, err := token.Parse(rows[i+1][1]); err != nil || got.Claims.Name != want || rows[i+1][0] != want {
				t.Errorf("%q gave the row %q, %v", list, rows[i+1], err)
			}
		}
	}
}
