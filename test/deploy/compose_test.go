package deploy

import (
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// Variables that deploy/test sets.
const (
	standIns       = "STAND_INS" // the prefix given to deploy/stand-ins
	composeCommand = "COMPOSE"   // docker compose, or docker-compose
)

// A stack is the real compose files, with stand-ins for the public images.
type stack struct {
	host
	prometheus prometheus
	project    string
	files      string // as flags
}

func newStack(t *testing.T, files ...string) stack {
	t.Helper()
	project := os.Getenv(standIns)
	if project == "" {
		t.Skip("needs Docker and stand-in images; run deploy/test")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	rig.Check(t, free.Close())
	h := thisMachine(t).with(
		"GO_IMAGE="+project+"-go", "PROMETHEUS_IMAGE="+project+"-prometheus", "NATS_IMAGE="+project+"-nats", "MOORING_IMAGE="+project+"-mooring",
		fmt.Sprint("PROMETHEUS_PORT=", free.Addr().(*net.TCPAddr).Port), "MOORING_FLAGS=--login.heartbeat 1s", "FLEET_SIZE=20",
	)
	h.dir = "../.."
	s := stack{h, prometheus{t, "http://" + free.Addr().String()}, project, "-f " + strings.Join(files, " -f ")}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.compose("logs --no-color --tail 30"))
		}
		s.compose("--profile fleet down --volumes")
	})
	return s
}

func (s stack) at(address string) stack {
	s.host = s.with("MOORING_ADDRESS=" + address)
	return s
}

func (s stack) compose(format string, args ...any) string {
	s.t.Helper()
	return s.run("%s %s -p %s %s", os.Getenv(composeCommand), s.files, s.project, fmt.Sprintf(format, args...))
}

// awaitHealth waits until the image's own health check passes in that many servers.
func (s stack) awaitHealth(servers int) {
	s.t.Helper()
	await(s.t, func() error {
		states := s.run("docker ps --filter label=com.docker.compose.project=%s --format {{.Names}}:{{.Status}}", s.project)
		if strings.Count(states, "(healthy)") != servers {
			return fmt.Errorf("the containers are:\n%s", states)
		}
		return nil
	})
}

func TestCompose(t *testing.T) {
	const (
		fleet      = 10
		heartbeats = "sum(mooring_login_heartbeats_total)"
		retries    = "sum(mooring_balancer_retries_total)"
	)
	s := newStack(t, "docker-compose.yml", "deploy/compose/mqtt.yml", "deploy/compose/trackers.yml")
	rig.Need(t, "mosquitto_pub")
	metrics := s.prometheus
	outside, n := newHost(t), 4*rand.IntN(64)
	address, source := fmt.Sprint("203.0.113.", n+1), fmt.Sprint("203.0.113.", n+2)
	login1, login2 := address+":3478", address+":3480"
	s.cable(fmt.Sprint("mooring", n), address, outside, source)
	s, outside = s.at(address), outside.with("MOORING_SERVER="+address)

	t.Log("a first start builds the image and makes the key")
	s.compose("up -d")
	s.awaitHealth(4)
	s.expect("65532", "docker image inspect --format {{.Config.User}} %s-mooring", s.project)
	_, err := s.try("docker run --rm --network none %s-mooring mooring token x --key-file /etc/mooring/cluster.key", s.project)
	rig.Check(t, holds(fmt.Sprint(err), "there is no cluster key"))
	s.checkCertificateAuthorities()

	t.Log("Agents outside exchange messages, and are seen at their own address")
	adminToken := "MOORING_TOKEN=" + s.compose("run --rm -T cli token operator --admin")
	admin := outside.with(adminToken)
	outside.with("MOORING_KEY_FILE="+s.copyKey()).start("mooring simulate %d", fleet-1)
	outside.with("MOORING_TOKEN=" + s.compose("run --rm -T cli token door")).start("mooring listen --echo")
	admin.expect("knock", "mooring request door knock")
	admin.run("mooring send queue:billing call-17")
	admin.awaitSessions(source, func(on map[string]int) bool {
		return on[login1] > 0 && on[login2] > 0 && on[login1]+on[login2] == fleet
	})
	rig.Check(t, holds(s.compose("run --rm -T cli who door"), source))
	admin.expect(`"kind":"open"`, "mooring netcheck --json") // which takes an answer from the second port
	metrics.awaitRise(heartbeats, metrics.value(heartbeats)+fleet)

	t.Log("an MQTT client outside verifies the gateway at its published address, and publishes")
	authority := t.TempDir() + "/mooring.pem"
	rig.Check(t, os.WriteFile(authority, []byte(s.compose("run --rm -T cli authority")), 0o600))
	sensorToken := s.compose("run --rm -T cli token sensor")
	outside.run("mosquitto_pub -h %s -p 8883 --cafile %s -u any -P %s -t home/door -q 1 -r -m open", address, authority, sensorToken)
	admin.expect("open", "mooring browse topic:home/door")

	t.Log("a login server stops, and its terminals move")
	s.compose("stop login1")
	admin.awaitSessions(source, func(on map[string]int) bool { return on[login2] == fleet })

	t.Log("the other crashes and returns at once; what was sent meanwhile must not stick to Docker's proxy")
	started := metrics.value(`process_start_time_seconds{instance="login2:7480"}`)
	s.compose("kill login2")
	s.compose("start login2")
	metrics.awaitRise(`process_start_time_seconds{instance="login2:7480"}`, started)
	metrics.awaitRise(`sum(mooring_login_sessions{instance="login2:7480"})`, fleet-1)
	admin.awaitSessions(source, func(on map[string]int) bool { return on[login2] == fleet })

	t.Log("both are down: retries show at once, and messages still flow")
	s.compose("kill login2")
	metrics.awaitRise(`count(up{instance=~"login.*"} == 0)`, 1)
	metrics.awaitRise(retries, metrics.value(retries)+fleet)
	metrics.awaitRise(`count(ALERTS{alertname="MooringNoLoginServer"})`, 0)
	metrics.awaitRise("mooring:retries:rate1m", 0)
	admin.expect("knock", "mooring request door knock")

	t.Log("they return, and the terminals report what they went through")
	s.compose("start login1 login2")
	metrics.awaitRise(`sum(mooring_terminal_retries_total{state="locating"})`, fleet)
	metrics.awaitRise("sum(mooring_login_missed_heartbeats_total)", fleet)
	metrics.awaitRise(`sum(mooring_terminal_timeouts_total{state="heartbeating"})`, fleet-1)
	admin.awaitSessions(source, func(on map[string]int) bool { return on[login1]+on[login2] == fleet })
	if logs := s.compose("logs login1 login2"); strings.Contains(logs, proxyWarning) {
		t.Errorf("a warning without cause:\n%s", logs)
	}

	t.Log("the dashboard and the alerts ask for what exists")
	admin.run("mooring fleet set door --label site=north") // A group has series only once it has a member.
	metrics.checkQueries("dashboard.json")

	t.Log("new containers on loopback have the old key and queues, and warn of Docker's proxy")
	s.compose("down")
	address = rig.Loopback()
	s = s.at(address)
	s.compose("--profile fleet up -d")
	s.awaitHealth(4)
	s.with(adminToken).expect("call-17", "mooring receive queue:billing --count 1 --idle 1m --server %s", address)
	await(t, func() error { return holds(s.compose("logs login1 login2"), proxyWarning) })
	metrics.awaitRise("sum(mooring_login_proxied_sessions)", 19)
	s.with(adminToken).expect(`"kind":"unknown","nat":"unknown"`, "mooring netcheck --json --server %s", address)
}

// copyKey takes the key out as docs/deployment.md says, and returns the copy's path.
func (s stack) copyKey() string {
	path := s.t.TempDir() + "/cluster.key"
	s.run("docker cp %s:/etc/mooring/cluster.key %s", s.compose("ps -q gateway"), path)
	return path
}

// checkCertificateAuthorities looks where Go does for the roots that verify a NATS server with a public certificate.
func (s stack) checkCertificateAuthorities() {
	s.t.Helper()
	path := s.t.TempDir() + "/roots.pem"
	s.run("docker cp %s:/etc/ssl/certs/ca-certificates.crt %s", s.compose("ps -q gateway"), path)
	if !x509.NewCertPool().AppendCertsFromPEM(rig.Must(os.ReadFile(path))) {
		s.t.Error("the image's CA bundle holds no certificate")
	}
}
