package testbed

import (
	"maps"
	"net"
	"runtime"
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// Processes are the servers of a deployment that runs the real programs. The test's package must
// call rig.Main, which builds each program once.
type Processes struct {
	Up *rig.Process // set by StartUp

	// StartTiers sets these. Each process comes back on the same port when it is started again.
	Balancer, Gateway *rig.Process
	Logins            []*rig.Process
}

// Command returns one of the programs in cmd with the deployment's key in its environment. The caller starts it.
func (d *Deployment) Command(program string, args ...string) *rig.Process {
	return &rig.Process{T: d.TB, Program: program, Args: args, Env: []string{"MOORING_KEY=" + d.Key.Text()}}
}

// StartUp runs `mooring up` on free ports with the further flags, and returns d once it is ready.
// The adjust functions may change how the process is run. A test that turns the gateway's TLS off
// by a flag must also do so in Settings, where Agents' configurations come from.
func (d *Deployment) StartUp(flags []string, adjust ...func(*rig.Process)) *Deployment {
	d.Helper()
	defaults := strings.Fields("--balancer.port=0 --login.port=0 --gateway.port=0 --http.listen=0 --queues.disk-reserve=1MiB")
	d.Up = d.Command("mooring", slices.Concat([]string{"up", "--data", d.Settings.Data}, defaults, flags)...)
	d.Up.Log = d.Logs
	for _, f := range adjust {
		f(d.Up)
	}
	d.Addr = maps.Clone(d.Up.Start().Ready)
	d.Gateways = []string{d.Addr["gateway"]}
	return d
}

// Tiers are the arguments of StartTiers.
type Tiers struct {
	// Host is the address that all servers bind. The default is a loopback address of their own,
	// so that no other test takes a port while its server restarts.
	Host string
	// These are further flags: for every server, for the gateway, and for the login servers.
	All, Gateway, Login []string
}

// StartTiers runs a balancer, a gateway and two login servers, and returns d once each is ready.
// Their logs go to the test's. Agents are given only the balancer's address.
func (d *Deployment) StartTiers(tiers Tiers) *Deployment {
	d.Helper()
	if runtime.GOOS == "windows" {
		d.Skip("these tests send Unix signals")
	}
	if tiers.Host == "" {
		tiers.Host = rig.Loopback()
	}
	common := append([]string{"--host", tiers.Host, "--data", d.Settings.Data, "--http.listen", "0"}, tiers.All...)
	d.Balancer = StartOnFreePort(d.Command("lbserver", common...), "balancer")
	common = append(common, "--balancers", d.Balancer.Ready["balancer"])
	d.Gateway = StartOnFreePort(d.Command("gateway", slices.Concat(common, tiers.Gateway)...), "gateway")
	for range 2 {
		d.Logins = append(d.Logins, StartOnFreePort(d.Command("loginserver", slices.Concat(common, tiers.Login)...), "login"))
	}
	// Addr is a copy, because clients may read it while a process restarts.
	d.Addr = maps.Clone(d.Gateway.Ready)
	d.Addr["balancer"] = d.Balancer.Ready["balancer"]
	return d
}

// StartOnFreePort starts the server of a tier ("balancer", "gateway" or "login") on any free port.
// It then writes that port into the arguments, so that a restart takes the same one.
func StartOnFreePort(p *rig.Process, tier string) *rig.Process {
	p.T.Helper()
	p.Args = slices.Concat(p.Args, []string{"--" + tier + ".port", "0"})
	_, port, err := net.SplitHostPort(p.Start().Ready[tier])
	rig.Check(p.T, err)
	p.Args[len(p.Args)-1] = port
	if tier == "login" { // Otherwise a restart would take the port after the first, which any other socket may have.
		_, second, err := net.SplitHostPort(p.Ready["login_second"])
		rig.Check(p.T, err)
		p.Args = append(p.Args, "--login.second-port", second)
	}
	return p
}
