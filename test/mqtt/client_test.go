package mqtt

import (
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

// clientSessionLimit is how many messages a session may hold in TestRealClients.
const clientSessionLimit = 20

// TestRealClients runs the same scenarios with each client library, and further ones with mosquitto's programs.
// All share one gateway, and then one cluster. The listener has its default settings, so every client speaks TLS.
func TestRealClients(t *testing.T) {
	t.Parallel()
	settings := func(s *server.Settings) {
		s.MQTT.TLS = server.DefaultSettings().MQTT.TLS
		s.Queues.Sessions.MaxMessages = clientSessionLimit
	}
	aloneAndClustered(t, func(t *testing.T, s site) {
		base := clientStage{site: s, admin: s.b.ConnectAs(testbed.Admin("admin"), nil), caFile: saveAuthorityForClients(s.a)}
		// The scenarios mostly wait, so more of them run at once than t.Parallel would allow.
		var running sync.WaitGroup
		for _, library := range clientLibraries {
			running.Go(func() {
				t.Run(library.name, func(t *testing.T) {
					stage := base
					stage.library = library
					stage.dial = library.start(t)
					stage.runAll(t, libraryScenarios)
				})
			})
		}
		running.Go(func() { t.Run("mosquitto", func(t *testing.T) { runMosquittoScenarios(t, base) }) })
		running.Wait()
	}, settings)
}

func saveAuthorityForClients(d *testbed.Deployment) (path string) {
	path = filepath.Join(d.TempDir(), "mooring.pem")
	d.Check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: rig.Must(d.Key.CACertificate()).Raw}), 0o600))
	return path
}

// needForClients skips a test for want of a Debian package, which fails it in CI. With -short it skips
// in any case, because starting Debian's clients takes most of the scenarios' time.
func needForClients(t *testing.T, debianPackage string, err error) {
	t.Helper()
	switch {
	case testing.Short():
		t.Skipf("takes a few seconds, with Debian's %s", debianPackage)
	case err == nil:
	case os.Getenv("CI") != "":
		t.Fatalf("needs Debian's %s, which .ci/run installs: %v", debianPackage, err)
	default:
		t.Skipf("needs Debian's %s", debianPackage)
	}
}

// A clientScenario is one behaviour that a real client must see.
type clientScenario struct {
	name    string
	version byte // the lowest that can express it
	run     func(*clientStage)
}

// A clientStage is what one scenario runs with.
type clientStage struct {
	*testing.T
	site
	admin   *agent.Agent
	caFile  string
	library clientLibrary
	dial    clientDialer

	name  string // No other scenario has it. It is the name of token, and the first level of the scenario's topics.
	token string // a shared one
}

func (s clientStage) runAll(t *testing.T, scenarios []clientScenario) {
	for i, scenario := range scenarios {
		if scenario.version > s.library.version {
			continue
		}
		t.Run(scenario.name, func(t *testing.T) {
			a, b := *s.a, *s.b
			a.TB = t
			b.TB = t
			own := s
			own.T = t
			own.site = site{a: &a, b: &b}
			own.name = fmt.Sprint(s.library.name, "-", i)
			own.token = a.Token(testbed.Shared(own.name))
			scenario.run(&own)
		})
	}
}

func (s *clientStage) topic(rest string) string { return s.name + "/" + rest }

// instance returns the name that Mooring gives to the client with an id.
func (s *clientStage) instance(clientID string) string { return s.name + "/~" + clientID }

func (s *clientStage) isV5() bool { return s.library.version == mqttrig.V5 }

// code returns the one of two codes that is for the client's version.
func (s *clientStage) code(v311, v5 byte) byte {
	if s.isV5() {
		return v5
	}
	return v311
}

func (s *clientStage) expectEqual(what string, got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

// expectAnswer checks an answer's code. In MQTT 5, its text must have the given part.
func (s *clientStage) expectAnswer(got clientAnswer, code byte, text string) {
	s.Helper()
	if got.Code != code || got.Lost || s.isV5() && !strings.Contains(got.Text, text) {
		s.Fatalf("the answer is %+v, want the code %d (0x%02[2]x) and %q in its text", got, code, text)
	}
}

// awaitOffline returns once the gateways have seen the client with an id leave.
func (s *clientStage) awaitOffline(clientID string) {
	s.Helper()
	rig.Eventually(s, clientID+" is offline", func() bool {
		terminal, err := s.admin.Who(s.a.Ctx, s.instance(clientID))
		return err != nil || !terminal.Online
	})
}

// awaitQueued waits until the session of the client with an id holds exactly one message, with the given payload.
func (s *clientStage) awaitQueued(clientID, payload string) {
	s.Helper()
	rig.Eventually(s, "the session holds only "+payload, func() bool {
		return reflect.DeepEqual(s.b.Bodies(s.admin, "durable:"+s.instance(clientID), ""), []string{payload})
	})
}
