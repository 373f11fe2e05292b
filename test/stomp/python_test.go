package stomp

import (
	"os"
	"os/exec"
	"testing"

	"github.com/mooring/mooring/internal/testkit/javarig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// debianPython is the one that sees Debian's packages.
const debianPython = "/usr/bin/python3"

// lacks skips a test for want of a Debian package. In CI none may skip.
func lacks(t testing.TB, debianPackage string) {
	if os.Getenv("CI") != "" {
		t.Fatalf("needs Debian's %s, which .ci/run installs", debianPackage)
	}
	t.Skipf("needs Debian's %s", debianPackage)
}

func python(t testing.TB, script string, env ...string) *exec.Cmd {
	if exec.Command(debianPython, "-c", "import stomp").Run() != nil {
		lacks(t, "python3-stomp")
	}
	_, err := os.Stat(script) // so that go test's cache knows of it
	rig.Check(t, err)
	cmd := exec.CommandContext(rig.Context(t), debianPython, "-B", script)
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

func runScenarios(t *testing.T, class string, env ...string) {
	cmd := python(t, "scenarios.py", env...)
	cmd.Args = append(cmd.Args, class)
	output, err := cmd.CombinedOutput()
	t.Logf("%s", output)
	if err != nil {
		t.Fatal(err)
	}
}

func TestScenarios(t *testing.T) {
	t.Parallel()
	for class, secure := range map[string]bool{"Version12": true, "Version11": false} {
		t.Run(class, func(t *testing.T) {
			d, authority := start(t, func(c *server.Settings) { c.STOMP.TLS = secure }), ""
			if secure {
				authority = authorityFile(d)
			}
			runScenarios(t, class, "STOMP_ADDRESS="+d.Addr["stomp"], "STOMP_CA="+authority, "STOMP_PASSCODE="+d.Token(&wire.Claims{Name: "python", Shared: true}))
		})
	}
}

// TestScenariosOnActiveMQ shows that the differences in docs/stomp.md are the only ones that the scenarios meet.
func TestScenariosOnActiveMQ(t *testing.T) {
	if os.Getenv("MOORING_ACTIVEMQ") == "" {
		t.Skip("set MOORING_ACTIVEMQ=1 to compare with Debian's activemq")
	}
	address := javarig.StartActiveMQ(t, "stomp")
	for _, class := range []string{"Version12", "Version11"} {
		t.Run(class, func(t *testing.T) {
			t.Parallel()
			runScenarios(t, class, "STOMP_BROKER=activemq", "STOMP_ADDRESS="+address, "STOMP_CA=", "STOMP_PASSCODE=any")
		})
	}
}
