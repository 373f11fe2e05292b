package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestTheDemosMosquittoCommandShowsTheLamps(t *testing.T) {
	rig.Need(t, "mosquitto_sub", "sh")
	for name, flags := range map[string][]string{
		"on the demo's own port":     {"--demo"},
		"on the user's port, by TLS": {"--demo", "--mqtt.listen", "0"},
	} {
		t.Run(name, func(t *testing.T) {
			sh, server := up(t, flags...)
			server.says("Ctrl-C")
			sh.run(0, "request", "demo/lamps/~hall", "on").prints("the hall lamp is on\n")
			sh.until(`topic:lamps/hall/state .*: on`, "browse", "topic:lamps/hall/state")

			script := regexp.MustCompile(`(?m)^(  mooring authority.*\n)?  mosquitto_sub .*$`).FindString(server.stderr.String())
			rig.Check(t, os.Symlink(rig.Must(os.Executable()), filepath.Join(sh.dir, "mooring")))
			cmd := exec.CommandContext(rig.Context(t), "sh", "-ec", "PATH=$PWD:$PATH\n"+script)
			cmd.Dir = sh.dir
			cmd.Env = append(slices.Clone(sh.env), "TEST_PROGRAM=mooring")
			printed, err := cmd.CombinedOutput()
			if err != nil || !regexp.MustCompile(`(?m)^lamps/hall/state on$`).Match(printed) {
				t.Fatalf("%s\nprints %s\nand ends with %v", script, printed, err)
			}
		})
	}
}
