package stomp

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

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

const activeMQConfig = `<beans xmlns="http://www.springframework.org/schema/beans" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans-2.0.xsd
    http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <broker xmlns="http://activemq.apache.org/schema/core" useJmx="false" schedulerSupport="true" brokerName="localhost" dataDirectory="%s">
    <transportConnectors><transportConnector uri="stomp://%s"/></transportConnectors>
  </broker>
</beans>`

// TestScenariosOnActiveMQ shows that the differences in docs/stomp.md are the only ones that the scenarios meet.
func TestScenariosOnActiveMQ(t *testing.T) {
	if os.Getenv("MOORING_ACTIVEMQ") == "" {
		t.Skip("set MOORING_ACTIVEMQ=1 to compare with Debian's activemq")
	}
	free, err := net.Listen("tcp", rig.Loopback()+":0")
	rig.Check(t, err)
	address, base := free.Addr().String(), t.TempDir()
	free.Close()
	config := filepath.Join(base, "activemq.xml")
	rig.Check(t, os.WriteFile(config, fmt.Appendf(nil, activeMQConfig, base, address), 0o600))
	broker := exec.Command("java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-Dactivemq.home=/usr/share/activemq", "-Dactivemq.base="+base,
		"-jar", "/usr/share/activemq/bin/activemq.jar", "start", "xbean:file:"+config)
	broker.Dir, broker.Stderr = base, t.Output()
	rig.Check(t, broker.Start())
	t.Cleanup(func() {
		rig.Check(t, broker.Process.Kill())
		_ = broker.Wait() // it tells of the signal
	})
	rig.Eventually(t, "ActiveMQ listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	for _, class := range []string{"Version12", "Version11"} {
		t.Run(class, func(t *testing.T) {
			t.Parallel()
			runScenarios(t, class, "STOMP_BROKER=activemq", "STOMP_ADDRESS="+address, "STOMP_CA=", "STOMP_PASSCODE=any")
		})
	}
}
