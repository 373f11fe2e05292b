//go:build linux

package main

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// jmsPairs is the number of producers, and of consumers.
const jmsPairs = 16

//go:embed JmsLoad.java
var jmsLoadSource []byte

// jmsJars are ActiveMQ's client and what it needs, from Debian's libactivemq-java.
var jmsJars = []string{
	"/usr/share/java/activemq-client.jar",
	"/usr/share/java/hawtbuf.jar",
	"/usr/share/java/slf4j-api.jar",
	"/usr/share/java/geronimo-jms_1.1_spec.jar",
	"/usr/share/java/geronimo-j2ee-management-1.1-spec.jar",
}

// jms measures persistent messages between the producers and the consumers of one Java program, and the broker's peak memory.
// Both sides get the same program, which fails unless every message arrives once.
func jms(ctx context.Context, r *round) (figures, error) {
	if err := r.compileJMSLoad(ctx); err != nil {
		return nil, err
	}
	servers, address, password, err := r.startOpenWire(ctx)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("java", localNamesOnly, "-cp", strings.Join(jmsJars, ":")+":.", "JmsLoad",
		"tcp://"+address, strconv.Itoa(jmsPairs), strconv.Itoa(payloadSize))
	cmd.Env = append(os.Environ(), "JMS_PASSWORD="+password)
	clients, err := r.start(cmd)
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// A broker that stalls must not leave an interrupted benchmark waiting for the clients' answer.
	stop := context.AfterFunc(ctx, func() { clients.out.Close() })
	defer stop()
	ask := func(request string) (received int64) {
		if err := clients.control(request, &received); err != nil {
			fail(fmt.Errorf("the Java clients do not answer: %w", err))
		}
		return received
	}

	ask("") // The first answer comes once all clients are connected.
	// A JVM is slow until it has compiled its hot code, which takes far longer than the usual warm-up.
	if err := sleep(ctx, r.length); err != nil {
		return nil, err
	}
	cpuBefore := processes{clients}.cpu()
	receivedBefore := ask("")
	found, err := r.sample(ctx, servers, func() int64 { return ask("") })
	if err != nil {
		return nil, err
	}
	found["client-cpu"] = micros(processes{clients}.cpu()-cpuBefore) / float64(ask("")-receivedBefore)
	found["messages"] = float64(ask("stop"))
	found["peak"] = servers.memory(peakResident)
	return found, context.Cause(ctx)
}

// compileJMSLoad puts the classes of JmsLoad.java into the round's folder.
func (r *round) compileJMSLoad(ctx context.Context) error {
	_, noCompiler := exec.LookPath("javac")
	if err := cmp.Or(noCompiler, needFiles("libactivemq-java", jmsJars...)); err != nil {
		return err
	}
	source := filepath.Join(r.dir, "JmsLoad.java")
	if err := os.WriteFile(source, jmsLoadSource, 0o600); err != nil {
		return err
	}
	output, err := exec.CommandContext(ctx, "javac", "-cp", strings.Join(jmsJars, ":"), source).CombinedOutput()
	if err != nil {
		return fmt.Errorf("javac: %w:\n%s", err, output)
	}
	return nil
}

// startOpenWire starts the broker of the round's side. ActiveMQ has no TLS by default, so Mooring's is turned off.
func (r *round) startOpenWire(ctx context.Context) (servers processes, address, password string, err error) {
	if r.side == activeMQ {
		servers, address, err = r.startActiveMQ(ctx)
		return servers, address, "", err
	}
	m, err := r.startMooring(setup{}, "--openwire.listen=127.0.0.1:0", "--openwire.tls=false")
	if err != nil {
		return nil, "", "", err
	}
	shared, err := m.key.Issue(&wire.Claims{Name: "bench", Shared: true}, time.Now())
	if err != nil {
		return nil, "", "", err
	}
	return m.running, m.OpenWire, shared.Text(), nil
}
