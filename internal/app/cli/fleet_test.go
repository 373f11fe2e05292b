package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func (sh *shell) write(file, content string) {
	sh.Helper()
	rig.Check(sh.T, os.WriteFile(filepath.Join(sh.dir, file), []byte(content), 0o600))
}

func (sh *shell) read(file string) string {
	return strings.TrimSpace(string(rig.Must(os.ReadFile(filepath.Join(sh.dir, file)))))
}

func TestATerminalEnrolsOnce(t *testing.T) {
	sh, _ := up(t)
	sh.run(0, "token", "open", "--enrol", "x/*").says("without --send").says("without --receive")
	issued := sh.run(0, "token", "factory", "--enrol", "acme/*", "--enrol-limit", "2", "--send", "topic:{name}/*", "--receive", "topic:{name}/*")
	if issued.stderr.String() != "" {
		t.Errorf("a warning without cause: %v", issued)
	}
	factory := strings.TrimSpace(issued.stdout.String())
	sh.write("factory.token", factory)

	own := sh.run(0, "enrol", "acme/1", "--token-file", "factory.token", "--secret-file", "secret").shows(`^\S+\n$`).stdout.String()
	sh.run(0, "send", "topic:acme/1/state", "open", "--token", own)
	sh.run(statusRefused, "send", "topic:acme/2/state", "open", "--token", own)
	sh.run(statusRefused, "enrol", "acme/1", "--token-file", "factory.token").prints("")
	sh.run(statusRefused, "enrol", "acme/1", "--token-file", "factory.token", "--secret-file", "secret").prints("")
	sh.run(statusRefused, "enrol", "other/1", "--token-file", "factory.token").prints("")
	sh.run(statusRefused, "who", "--token-file", "factory.token").says("mooring enrol")
	sh.run(statusUsage, "listen", "--token", factory, "--as", "acme/2").says("as --token-file")
	if sh.read("factory.token") != factory {
		t.Error("the enrolment token's file has changed")
	}

	sh.write("boot.token", factory)
	boot := []string{"mooring", "listen", "--as", "acme/2", "--token-file", "boot.token"}
	sh.serve(boot...).says("enrolled as acme/2").terminate().exits(0)
	sh.serve(boot...).says("^ready: listening as acme/2")
	sh.run(statusUsage, "listen", "--as", "acme/3", "--token-file", "boot.token").says("carries its own name")
	sh.run(statusRefused, "enrol", "acme/3", "--token", factory).prints("")
}

func TestAnAdminIssuesTokensWithoutTheKey(t *testing.T) {
	sh, server := up(t)
	away := sh.elsewhere()
	away.env = append(slices.Clip(away.env), "MOORING_SERVER="+server.address("balancer"), "MOORING_TOKEN="+sh.token("root", "--admin"))
	away.pipe("door\ncam*\n", statusUsage, "token").prints("").says("line 2: ")
	sh.run(statusNobody, "who", "door")

	rows := strings.Fields(away.pipe("Name;Site\ndoor;north\ncam;south\n", 0, "token", "--send", "topic:{name}").stdout.String())
	cam := strings.TrimPrefix(rows[2], "cam,")
	if grants := rig.Must(token.Parse(cam)).Claims.Send; !slices.Equal(grants, []string{"topic:cam"}) {
		t.Errorf("cam may send to %v", grants)
	}
	sh.run(0, "send", "topic:cam", "x", "--token", cam)
	sh.run(statusRefused, "token", "mallory", "--token", cam).prints("")
}

func TestLabelsAreImportedAndExported(t *testing.T) {
	sh, _ := up(t)
	sh.run(0, "fleet", "set", "door", "--label", "Site=north gate", "--label", "floor=-1", "--label", "old=x").prints("registered door\n")
	sh.run(0, "fleet", "set", "door", "--label", "old=").prints("updated door\n")
	sh.run(0, "who").shows(`door +no +no .* never +floor=-1 site="north gate"\n`)
	sh.run(0, "who", "door").shows("last seen +never connected")
	sh.run(0, "who", "door", "--json").has("labels", `{"floor":"-1","site":"north gate"}`).has("reachable", "false")

	sh.pipe("Doors\n\nname;floor\ncam;4\n\nqueue:x;5\n", statusUsage, "fleet", "import", "-").says("nothing was imported: line 6: ")
	sh.pipe("\nname;online\ncam;4\n", statusUsage, "fleet", "import", "-").says("line 2: .*state")
	sh.run(statusNobody, "who", "cam")
	sh.write("more.csv", "name;floor;note\r\ncam;4;=1+1\r\n+49;10;a\u202eb\r\n")
	sh.run(0, "fleet", "import", "more.csv", "--json").has("imported", "2").has("created", "2")
	sh.run(0, "who", "--where", "floor > 3", "--json").has("name", `"+49" "cam"`)
	sh.run(0, "who", "+49").shows(`note=a\\u202eb`)
	sh.run(0, "who", "--where", "floor > 10").prints("").says("no terminal matches")
	sh.run(statusUsage, "who", "--where", "floor >")
	sh.run(0, "fleet", "export", "--where", "name = 'cam'").shows(`^name,floor,note,state:.*\ncam,4,'=1\+1,true,false,.*\n$`)

	before := sh.run(0, "who", "--json")
	exported := sh.run(0, "fleet", "export").stdout.String()
	sh.run(0, "send", "cam", "hello")
	sh.run(0, "fleet", "remove", "cam").prints("removed cam, and deleted 1 message\n")
	sh.run(statusNobody, "fleet", "remove", "cam")
	sh.pipe(exported, 0, "fleet", "import", "-").prints("imported 3 names from lines 2 to 4, 1 of them new\n")
	sh.run(0, "who", "--json").has("name", before.members("name")).has("labels", before.members("labels"))
}

func TestACommandToManyHasATally(t *testing.T) {
	sh, _ := up(t)
	sh.pipe("name,site\nhere,north\naway,north\nother,south\n", 0, "fleet", "import", "-")
	here := sh.serve("mooring", "listen", "--as", "here", "--echo")
	const north = "site = 'north'"

	sh.run(statusFailed, "request", "--where", north, "\x1b[2J", "--concurrency", "1").says(`\] 2/2`).
		shows(`^here: \\x1b\[2J\nfailed away: nobody there: .*\n2 selected, 1 replied, 1 failed \(nobody there: 1\)\n$`)
	sh.pipe("ring", statusFailed, "notify", "--where", north, "--json").has("succeeded", "1").shows(`"name":"away","cause":"nobody there"`)
	here.shows("ring")
	sh.run(0, "send", "--where", north, "mail").prints("2 selected, 2 stored, 0 failed\n")
	sh.run(0, "browse", "away", "--json").has("body", `"mail"`)
	sh.run(0, "browse", "other").prints("")

	sh.run(statusNobody, "request", "--where", "NOT online", "x", "--json").has("failed", "2")
	sh.run(statusNobody, "send", "--where", "site = 'east'", "x", "--json").has("selected", "0").says("no terminal matches")
	sh.run(statusUsage, "send", "--where", "site ==", "x").prints("")
}

func TestCommandsKeepToARoleAndItsScope(t *testing.T) {
	sh, _ := up(t)
	sh.pipe("name\nacme/1\nother/1\n", 0, "fleet", "import", "-")
	sh.run(0, "send", "--where", "TRUE", "mail")
	sh.serve("mooring", "receive", "queue:q", "--as", "acme/1")
	viewer := "--token=" + sh.token("acme-viewer", "--role", "viewer", "--scope", "acme/*")
	operator := "--token=" + sh.token("acme-ops", "--role", "operator", "--scope", "acme/*")

	sh.run(0, "who", viewer, "--json").has("name", `"acme/1"`)
	sh.run(0, "status", viewer).prints("1 terminal in this token's scope: 1 registered, 1 online\n")
	sh.run(0, "queues", viewer, "--json").has("name", `"acme/1"`)
	sh.run(0, "browse", "acme/1", viewer).shows("mail")
	sh.run(statusRefused, "browse", "other/1", viewer)
	sh.run(statusRefused, "history", "--kind", "audit", viewer)
	sh.run(statusRefused, "fleet", "set", "acme/1", viewer)
	sh.run(statusRefused, "keys", "holders", viewer)
	sh.run(statusRefused, "netcheck", viewer).says("login session")
	for _, command := range []string{"send", "request", "notify"} {
		sh.run(statusRefused, command, "--where", "TRUE", "x", viewer, "--json").has("succeeded", "0")
	}

	sh.run(0, "send", "--where", "TRUE", "x", operator, "--json").has("succeeded", "1")
	sh.pipe("name\nacme/2\nother/2\n", statusRefused, "fleet", "import", "-", operator).says("line 3: ")
	sh.run(statusRefused, "fleet", "remove", "acme/1", operator)
	sh.until("commanded by acme-ops", "history", "acme/1", viewer)
}

func TestHistoryIsPrintedOldestFirst(t *testing.T) {
	sh, _ := up(t)
	sh.run(0, "fleet", "set", "door", "--as", "ops")
	sh.run(0, "status", "--as", "door")
	sh.until(`^\S+Z  presence  door  linked.*\n\S+Z  presence  door  unlinked.*\n$`, "history", "door", "--kind", "presence", "--since", "1d")
	sh.run(0, "history", "door", "--kind", "presence", "--count", "1", "--json").has("type", `"unlinked"`)
	sh.run(0, "history", "door", "--format", "csv").shows(`^time,name,kind,.*\n\S+,door,audit,registered,.*ops`)
	sh.run(0, "history", "door", "--format", "gpx").shows(`<gpx `).says("no records")
	sh.run(0, "history", "door", "--until", "1h").prints("").says("no records\n")
	sh.run(0, "history", "dor").prints("").says("case-sensitive")
	sh.until("audit +door  registered by ops", "history", "--kind", "audit")
}

func TestATimeOrADurationAgo(t *testing.T) {
	now := time.Date(2027, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for given, want := range map[string]string{
		"7d": "2027-03-03T11:00:00Z", "1d12h": "2027-03-08T23:00:00Z", "90m": "2027-03-10T09:30:00Z",
		"2027-03-01": "2027-02-28T23:00:00Z", "2027-03-01 14:30": "2027-03-01T13:30:00Z", "2027-03-01T14:30:00.5-02:00": "2027-03-01T16:30:00Z",
		"7": "", "1d12": "", "-1h": "", "1d-1h": "", "01/02/2027": "", "": "",
	} {
		got, err := parseTime(given, now)
		if (err != nil) != (want == "") || err == nil && got.UTC().Format(time.RFC3339) != want {
			t.Errorf("%q is %v, %v; want %q", given, got, err, want)
		}
	}
}
