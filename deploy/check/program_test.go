package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

const root = "../.."

var programs string // a folder

func TestMain(m *testing.M) {
	var err error
	if programs, err = os.MkdirTemp("", "mooring-check"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(programs)
	if out, err := exec.Command("go", "build", "-C", root, "-ldflags=-s -w", "-o", programs, "./cmd/...").CombinedOutput(); err != nil {
		panic(fmt.Sprint(err, string(out)))
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%v: %s", err, exit.Stderr)
	} else if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	must(t, err)
	return string(text)
}

func newKey(t *testing.T) string {
	t.Helper()
	key, err := exec.Command(filepath.Join(programs, "mooring"), "keygen").Output()
	must(t, err)
	return string(key)
}

// imageEnv returns the settings that the Dockerfile gives every container.
func imageEnv(t *testing.T) []string {
	return regexp.MustCompile(`MOORING_\w+=\S+`).FindAllString(read(t, "Dockerfile"), -1)
}

// A process is a server as a deployment file starts it.
type process struct {
	args, env []string
	files     map[string]string // by absolute path
}

// settings are those that the deployment files must agree with.
type settings struct {
	Data, Advertise     string
	Balancers, Gateways []string
	HTTP                struct{ Listen string }
	Cluster             struct {
		NATS                 []string
		Name                 string
		Partitions, Replicas int
		Storage              any
	}
	Balancer, Login struct{ Port int }
	Gateway         struct {
		Port  int
		Drain string
	}
	MQTT, STOMP, OpenWire struct{ Listen string }
	Devices               []struct{ Listen string }
}

// check runs the process with --check. Its /etc is moved into a temporary folder.
func (p process) check(t *testing.T) (s settings) {
	t.Helper()
	dir := t.TempDir()
	move := strings.NewReplacer("/etc/", dir+"/etc/").Replace
	for path, content := range p.files {
		must(t, os.MkdirAll(filepath.Dir(move(path)), 0o700))
		must(t, os.WriteFile(move(path), []byte(move(content)), 0o600))
	}
	cmd := exec.Command(filepath.Join(programs, filepath.Base(p.args[0])), "--check", "--json")
	for _, arg := range p.args[1:] {
		cmd.Args = append(cmd.Args, move(arg))
	}
	cmd.Env = []string{}
	for _, variable := range p.env {
		cmd.Env = append(cmd.Env, move(variable))
	}
	out, err := cmd.Output()
	must(t, err)
	must(t, json.Unmarshal(out, &s))
	return s
}

// ports returns the ports that terminals use, as PORT/PROTOCOL in order.
func (s settings) ports(program string) []string {
	udp := func(port int) string { return fmt.Sprint(port, "/udp") }
	tcp := func(port int) string { return fmt.Sprint(port, "/tcp") }
	gateway := []string{tcp(s.Gateway.Port)}
	for _, port := range []string{s.MQTT.Listen, s.STOMP.Listen, s.OpenWire.Listen} {
		if port != "" {
			gateway = append(gateway, port+"/tcp")
		}
	}
	for _, listener := range s.Devices {
		_, port, _ := strings.Cut(listener.Listen, ":")
		gateway = append(gateway, port+"/tcp")
	}
	slices.Sort(gateway)
	return map[string][]string{
		"lbserver":    {tcp(s.Balancer.Port), udp(s.Balancer.Port)},
		"loginserver": {udp(s.Login.Port), udp(s.Login.Port + 1)},
		"gateway":     gateway,
	}[program]
}

// checkGrace checks that the time before a kill covers the drain, and the closing of the store after it.
func (s settings) checkGrace(t *testing.T, grace time.Duration) {
	t.Helper()
	needed := 10 * time.Second
	if s.Gateway.Drain != "" {
		drain, err := time.ParseDuration(s.Gateway.Drain)
		must(t, err)
		needed += drain
	}
	if grace < needed {
		t.Errorf("it is killed %v after SIGTERM, and may need %v", grace, needed)
	}
}
