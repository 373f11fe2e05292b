package natsrig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// ProgramVariable names the environment variable that can hold the path of a nats-server
// program, such as another version. Servers whose options a test does not adjust then
// run as processes of that program.
const ProgramVariable = "MOORING_NATS_SERVER"

// startProcess runs the program with the options that Start sets, and returns once it accepts connections.
func startProcess(program string, o *server.Options) (*exec.Cmd, error) {
	args := []string{"--name", o.ServerName, "--addr", o.Host, "--port", strconv.Itoa(o.Port)}
	args = append(args, "--jetstream", "--store_dir", o.StoreDir)
	if len(o.Routes) > 0 {
		var routes []string
		for _, route := range o.Routes {
			routes = append(routes, route.String())
		}
		listen := "nats://" + net.JoinHostPort(o.Cluster.Host, strconv.Itoa(o.Cluster.Port))
		args = append(args, "--cluster_name", o.Cluster.Name, "--cluster", listen, "--no_advertise")
		args = append(args, "--routes", strings.Join(routes, ","))
	}
	process := exec.Command(program, args...)
	if err := process.Start(); err != nil {
		return nil, fmt.Errorf("%s: %w", ProgramVariable, err)
	}
	for began := time.Now(); time.Since(began) < rig.Timeout; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", net.JoinHostPort(o.Host, strconv.Itoa(o.Port)))
		if err == nil {
			return process, conn.Close()
		}
	}
	stopProcess(process)
	return nil, errors.New(program + " has not started")
}

// stopProcess shuts a server down in order, and waits for it. It does nothing to one that has ended.
func stopProcess(process *exec.Cmd) {
	if process.Process.Signal(os.Interrupt) != nil {
		_ = process.Process.Kill() // Windows has no interrupt
	}
	_ = process.Wait() // its exit status is of no interest
}
