// Package natsrig runs real NATS servers with JetStream for a test. They run in the test's own
// process, unless the environment variable that ProgramVariable names gives a program to run.
package natsrig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// Servers are the NATS servers of one JetStream. Many clusters of gateways can share them, each under its own name.
type Servers struct {
	dir     string
	options []*server.Options
	running []*server.Server

	program   string      // if set, the servers run as processes of this program
	processes []*exec.Cmd // used instead of running when program is set
}

// Start runs count servers, and returns once JetStream has a leader. If the servers are processes, it
// returns once they listen. The caller must call Close.
func Start(count int, adjust ...func(*server.Options)) (*Servers, error) {
	dir, err := os.MkdirTemp("", "natsrig")
	if err != nil {
		return nil, err
	}
	s := &Servers{dir: dir, running: make([]*server.Server, count)}
	host := rig.Loopback()
	if len(adjust) == 0 {
		s.program = os.Getenv(ProgramVariable)
		s.processes = make([]*exec.Cmd, count)
	}
	ports, err := freePorts(host, 2*count) // The first half is for clients, and the second for the routes between servers.
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	var routes []*url.URL
	for _, port := range ports[count:] {
		routes = append(routes, &url.URL{Scheme: "nats", Host: net.JoinHostPort(host, strconv.Itoa(port))})
	}
	for i := range count {
		o := &server.Options{
			ServerName: fmt.Sprint("n", i), Host: host, Port: ports[i], NoLog: true, NoSigs: true,
			JetStream: true, StoreDir: filepath.Join(dir, strconv.Itoa(i)),
		}
		if count > 1 {
			o.Routes = routes
			o.Cluster = server.ClusterOpts{Name: "rig", Host: host, Port: ports[count+i], NoAdvertise: true}
		}
		for _, f := range adjust {
			f(o)
		}
		s.options = append(s.options, o)
		if err := s.Restart(i); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	if s.program != "" { // A process cannot be asked, and cluster.Connect waits for the leader anyway.
		return s, nil
	}
	leadsAll := func(one *server.Server) bool { return len(one.JetStreamClusterPeers()) == count }
	for began := time.Now(); count > 1 && !slices.ContainsFunc(s.running, leadsAll); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > rig.Timeout {
			return nil, errors.Join(errors.New("JetStream has elected no leader"), s.Close())
		}
	}
	return s, nil
}

// New is Start for servers that stop when the test ends.
func New(t testing.TB, count int, adjust ...func(*server.Options)) *Servers {
	t.Helper()
	s, err := Start(count, adjust...)
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, s.Close()) })
	return s
}

func freePorts(host string, count int) (ports []int, err error) {
	for range count {
		listener, err := net.Listen("tcp", host+":0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

// Server returns one of the servers, or nil if they are processes.
func (s *Servers) Server(i int) *server.Server { return s.running[i] }

// Stop shuts one server down.
func (s *Servers) Stop(i int) {
	if s.program != "" && s.processes[i] != nil {
		stopProcess(s.processes[i])
	}
	if one := s.running[i]; one != nil {
		one.Shutdown()
		one.WaitForShutdown()
	}
}

// Restart runs a stopped server again, with its data and its ports.
func (s *Servers) Restart(i int) (err error) {
	if s.program != "" {
		s.processes[i], err = startProcess(s.program, s.options[i])
		return err
	}
	s.running[i], err = server.NewServer(s.options[i].Clone())
	if err != nil {
		return err
	}
	s.running[i].Start()
	if !s.running[i].ReadyForConnections(rig.Timeout) {
		return fmt.Errorf("NATS server %d has not started", i)
	}
	return nil
}

// Close stops the servers and removes their data.
func (s *Servers) Close() error {
	var stopping sync.WaitGroup
	for i := range s.running {
		stopping.Go(func() { s.Stop(i) })
	}
	stopping.Wait()
	return os.RemoveAll(s.dir)
}

// Settings returns the settings of a new, empty cluster of gateways on these servers.
func (s *Servers) Settings(partitions int) cluster.Settings {
	settings := cluster.DefaultSettings()
	settings.Name = rand.Text()[:8]
	settings.Partitions = partitions
	settings.Replicas = len(s.options)
	for _, o := range s.options {
		settings.NATS = append(settings.NATS, net.JoinHostPort(o.Host, strconv.Itoa(o.Port)))
	}
	return settings
}

// Join connects to a cluster as a gateway would, and returns the running Node. It is closed when the test ends.
func Join(t testing.TB, settings cluster.Settings) *cluster.Node {
	t.Helper()
	node, err := cluster.Connect(rig.Context(t), settings, nil)
	rig.Check(t, err)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = node.Run(ctx) }) // Run ends only with its context.
	t.Cleanup(func() {
		stop()
		running.Wait()
		node.Close()
	})
	return node
}
