package openwire

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/javarig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// scenarioRegisterTimeout is short, because one scenario waits it out.
const scenarioRegisterTimeout = 5 * time.Second

// forScenarios gives a gateway the queues and the timeouts that the scenarios count on.
func forScenarios(s *server.Settings) {
	s.Gateway.RegisterTimeout = scenarioRegisterTimeout
	s.Queues.Declare = []server.Queue{
		{Name: "queue:poison.*", DeadLetters: "queue:ActiveMQ.DLQ"},
		{Name: "queue:small.*", MaxMessages: 2},
	}
}

// scenarioTokens returns the environment variables that hold the scenarios' passwords.
func scenarioTokens(d *testbed.Deployment) []string {
	allowed := []string{"queue:allowed.*"}
	return []string{
		"OPENWIRE_PASSWORD=" + d.Token(testbed.Shared("java")),
		"OPENWIRE_ADMIN_PASSWORD=" + d.Token(&wire.Claims{Name: "operator", Shared: true, Admin: true}),
		"OPENWIRE_LIMITED_PASSWORD=" + d.Token(&wire.Claims{Name: "limited", Shared: true, Send: allowed, Receive: allowed}),
		// Scenarios run at the same time, so each of these two belongs to a single one.
		"OPENWIRE_UNSHARED_PASSWORD=" + d.Token(&wire.Claims{Name: "unshared"}),
		"OPENWIRE_ROAMING_PASSWORD=" + d.Token(&wire.Claims{Name: "roaming"}),
	}
}

// allScenarios returns the name of every class of scenarios.
func allScenarios() (classes []string) {
	for _, file := range rig.Must(filepath.Glob("java/scenarios/*Scenarios.java")) {
		classes = append(classes, strings.TrimSuffix(filepath.Base(file), ".java"))
	}
	return classes
}

// runScenarios runs classes of scenarios in one JVM. The environment describes the broker, as Scenario.java expects.
func runScenarios(t *testing.T, classes []string, env ...string) {
	t.Helper()
	cmd := javaCommand(t, "scenarios", "Main", classes...)
	cmd.Env = append(cmd.Env, env...)
	cmd.Env = append(cmd.Env,
		fmt.Sprint("OPENWIRE_REGISTER_TIMEOUT_MILLIS=", scenarioRegisterTimeout.Milliseconds()),
		// Reading the variable here lets go test's cache know that the result depends on it.
		"MOORING_SCENARIOS="+os.Getenv("MOORING_SCENARIOS"),
	)
	cmd.Stdout = t.Output()
	cmd.Stderr = cmd.Stdout
	if err := cmd.Run(); err != nil {
		t.Fatalf("the scenarios ended with %v; look for FAIL above", err)
	}
}

func TestScenarios(t *testing.T) {
	t.Parallel()
	classes := allScenarios()
	if testing.Short() {
		// These take little time, and have the most connections that affect each other, for the race detector to watch.
		classes = []string{"FailoverScenarios", "RoutingScenarios", "TemporaryScenarios", "TransactionScenarios"}
	}
	d := startForJava(t, forScenarios)
	runScenarios(t, classes, append(scenarioTokens(d), "OPENWIRE_URLS="+tcpURL(d))...)
}

// Each scenario connects to the two gateways in turn.
func TestScenariosInACluster(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	first, second := startClusterForJava(t, forScenarios)
	runScenarios(t, allScenarios(), append(scenarioTokens(first), "OPENWIRE_URLS="+tcpURL(first)+","+tcpURL(second))...)
}

// TLS carries the same bytes, so only the scenarios about connections and large messages run again.
func TestScenariosOverTLS(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	d := startForJava(t, forScenarios, func(s *server.Settings) { s.OpenWire.TLS = true })
	env := append(scenarioTokens(d), "OPENWIRE_URLS=ssl://"+d.Addr["openwire"], javarig.Trust(t, rig.Must(d.Key.CACertificate())))
	runScenarios(t, []string{"ConnectionScenarios", "FailoverScenarios", "SizeScenarios"}, env...)
}

// TestScenariosOnActiveMQ shows that the differences that the scenarios spell out are the only ones that they meet.
func TestScenariosOnActiveMQ(t *testing.T) {
	if os.Getenv("MOORING_ACTIVEMQ") == "" && !rig.IsLong() {
		t.Skip("set MOORING_ACTIVEMQ=1 to compare with Debian's activemq")
	}
	t.Parallel()
	javarig.Need(t)
	address := javarig.StartActiveMQ(t, "openwire")
	runScenarios(t, allScenarios(), "OPENWIRE_BROKER=activemq", "OPENWIRE_URLS=tcp://"+address)
}
