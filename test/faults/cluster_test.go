//go:build linux

package faults

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/testkit/natlab"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/test/faults/steppedclock"
)

// loadVariable holds the cluster key in the process that is to be the load.
const loadVariable = "MOORING_FAULTS_LOAD"

func TestMain(m *testing.M) {
	if key := os.Getenv(loadVariable); key != "" {
		runLoad(key)
	}
	m.Run()
}

// A labCluster is three NATS servers and three gateways, each in a network namespace of its own, and
// on the lab's server two balancers, a login server and the load. It is not a testbed.Deployment,
// because its programs are built from patched source and cannot be reached from the test's own namespace.
type labCluster struct {
	*testing.T
	dir            string // of logs and the history
	key            *token.Key
	server         *natlab.Host
	nats, gateways []*process
	udpTiers       []*process // the balancers and the login server
	programs       string     // the folder of those that were built
	stopSending    func() error
	episodes       atomic.Int64 // how many have begun

	*recording
	coverage
}

// A setup says how a labCluster's gateways differ from those that are shipped.
type setup struct {
	changes  *overlay // to their source, or nil
	settings []string // further flags
	program  string   // to start in place of the one that is built, if not empty
}

// A process is a server that can be stopped and started again.
type process struct {
	cluster *labCluster
	name    string
	host    *natlab.Host
	args    []string
	health  string // a URL that answers 200 while it is fit
	cmd     *exec.Cmd

	clock     steppedclock.Offset // heeded only by programs that were built with useSteppedClock
	clockFile string
}

const agentPort = "7402"

// startCluster builds the programs and starts all.
func startCluster(t *testing.T, gateways setup) *labCluster {
	l := natlab.New(t)
	s := &labCluster{T: t, dir: t.ArtifactDir(), key: token.NewKey(), server: l.Server}
	s.recording = newRecording(t, filepath.Join(s.dir, "history.jsonl"))
	work := t.TempDir()
	s.programs = work
	var buildFlags []string
	if gateways.changes != nil {
		buildFlags = []string{"-overlay", gateways.changes.write()}
	}
	build := slices.Concat([]string{"build", "-o", work}, buildFlags, []string{"../../cmd/...", "github.com/nats-io/nats-server/v2"})
	if out, err := exec.Command("go", build...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	var routes, servers []string
	for i := range 3 {
		p := &process{cluster: s, name: fmt.Sprint("nats", i)}
		p.host = l.Add(p.name, nat.Open)
		p.health = fmt.Sprintf("http://%s:8222/healthz", p.host.Public)
		s.nats, routes, servers = append(s.nats, p), append(routes, fmt.Sprintf("nats://%s:6222", p.host.Public)), append(servers, p.host.Public.String())
	}
	for _, p := range s.nats {
		p.args = []string{
			filepath.Join(work, "nats-server"), "--config", "../../deploy/kubernetes/cluster/nats.conf",
			"--name", p.name, "--store_dir", filepath.Join(work, p.name), "--routes", strings.Join(routes, ","),
		}
	}
	tier := func(program, name string, host *natlab.Host, ip, port string, args ...string) *process {
		return &process{cluster: s, name: name, host: host, health: "http://" + ip + ":" + port + "/readyz", args: append([]string{
			filepath.Join(work, program), "--host", ip, "--http.listen", port, "--data", filepath.Join(work, name),
		}, args...)}
	}
	balancers := "--balancers=" + natlab.ServerIP + "," + natlab.AltIP
	for i := range 3 {
		name := fmt.Sprint("gateway", i)
		host := l.Add(name, nat.Open)
		p := tier("gateway", name, host, host.Public.String(), "7480", balancers,
			"--cluster.nats", strings.Join(servers, ","), "--gateway.ping", "2s")
		p.args = append(p.args, gateways.settings...)
		if hasMQTT() {
			p.args = append(p.args, "--mqtt.listen", mqttPort, "--mqtt.tls=false")
		}
		p.args[0] = cmp.Or(gateways.program, p.args[0])
		p.clockFile = filepath.Join(work, name+".clock")
		var err error
		p.clock, err = steppedclock.Open(p.clockFile)
		rig.Check(t, err)
		// By default the kernel would buffer megabytes for a client that does not read, and so hide it from the gateway.
		p.configure("sysctl", "-qw", "net.ipv4.tcp_wmem=4096 16384 524288")
		s.gateways = append(s.gateways, p)
	}
	s.udpTiers = []*process{
		tier("lbserver", "balancer0", l.Server, natlab.ServerIP, "7481"), tier("lbserver", "balancer1", l.Server, natlab.AltIP, "7481"),
		tier("loginserver", "login", l.Server, natlab.ServerIP, "7482", balancers),
	}
	for _, p := range s.processes() {
		p.start()
		t.Cleanup(func() { p.stop(syscall.SIGKILL) })
	}
	s.awaitHealth()
	s.startLoad()
	return s
}

func (s *labCluster) processes() []*process { return slices.Concat(s.nats, s.gateways, s.udpTiers) }

// gateway counts round the gateways, so that any number names one.
func (s *labCluster) gateway(i int) *process { return s.gateways[i%len(s.gateways)] }

func (p *process) address(port string) string { return net.JoinHostPort(p.host.Public.String(), port) }

// configure runs a command on the process's host.
func (p *process) configure(program string, args ...string) {
	if out, err := p.host.Command(context.Background(), program, args...).CombinedOutput(); err != nil {
		p.cluster.Fatalf("%v: %s", err, out)
	}
}

// command returns a command whose standard error goes to a log among the test's artifacts.
func (s *labCluster) command(host *natlab.Host, name string, args ...string) *exec.Cmd {
	log, err := os.OpenFile(filepath.Join(s.dir, name+".log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	rig.Check(s, err)
	s.Cleanup(func() { log.Close() })
	cmd := host.Command(context.Background(), args[0], args[1:]...)
	cmd.Env, cmd.Stderr = append(cmd.Env, "MOORING_KEY="+s.key.Text()), log
	return cmd
}

func (p *process) start() {
	p.cmd = p.cluster.command(p.host, p.name, p.args...)
	p.cmd.Env = append(p.cmd.Env, steppedclock.Variable+"="+p.clockFile)
	rig.Check(p.cluster, p.cmd.Start())
}

func (p *process) signal(signal syscall.Signal) { rig.Check(p.cluster, p.cmd.Process.Signal(signal)) }

// stop fails the test if the process has ended by itself, or does not take SIGTERM well.
func (p *process) stop(signal syscall.Signal) {
	if p.cmd.ProcessState != nil {
		return
	}
	p.signal(signal)
	err := p.cmd.Wait()
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); signal == syscall.SIGKILL && !status.Signaled() || signal != syscall.SIGKILL && err != nil {
		p.cluster.Errorf("%s ended with %v", p.name, p.cmd.ProcessState)
	}
}

// cut drops all packets between the process and the given others, until heal is called.
func (p *process) cut(others []*process) (heal func()) {
	var addresses []string
	for _, other := range others {
		addresses = append(addresses, other.host.Public.String())
	}
	p.configure("nft", fmt.Sprintf(`add table ip cut; add chain ip cut in { type filter hook input priority 0; }; add chain ip cut out { type filter hook output priority 0; }
		add rule ip cut in ip saddr { %[1]s } drop; add rule ip cut out ip daddr { %[1]s } drop`, strings.Join(addresses, ", ")))
	return func() { p.configure("nft", "delete table ip cut") }
}

func (p *process) get(url string, limit time.Duration) (*http.Response, error) {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		return p.cluster.server.DialTCP(ctx, address)
	}
	client := http.Client{Timeout: limit, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	return client.Get(url)
}

// status returns the HTTP status of the process's health check, or 0 if that is not answered.
func (p *process) status() int {
	response, err := p.get(p.health, 2*time.Second)
	if err != nil {
		return 0
	}
	response.Body.Close()
	return response.StatusCode
}

// stepTimeout is for what takes seconds when all is well.
const stepTimeout = 90 * time.Second

// await returns what is still wrong once nothing is, or stepTimeout has run out.
func await(wrong func() []string) []string {
	for began := time.Now(); len(wrong()) > 0; time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > stepTimeout {
			return wrong()
		}
	}
	return nil
}

func (s *labCluster) awaitHealth() {
	s.Helper()
	if unfit := await(func() (unfit []string) {
		for _, p := range s.processes() {
			if p.status() != http.StatusOK {
				unfit = append(unfit, p.name)
			}
		}
		return unfit
	}); len(unfit) > 0 {
		s.Fatalf("still unfit after %v: %v", stepTimeout, unfit)
	}
}
