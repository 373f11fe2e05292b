package javarig

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
)

const (
	activeMQHome = "/usr/share/activemq"
	activeMQJar  = activeMQHome + "/bin/activemq.jar"
)

// activeMQConfig takes the data folder and the listener's URL. What it leaves out has ActiveMQ's
// default, so the store is KahaDB and any password is accepted.
const activeMQConfig = `<beans xmlns="http://www.springframework.org/schema/beans" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans-2.0.xsd
    http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <broker xmlns="http://activemq.apache.org/schema/core" useJmx="false" schedulerSupport="true" brokerName="localhost" dataDirectory="%s">
    <transportConnectors><transportConnector uri="%s"/></transportConnectors>
  </broker>
</beans>`

// StartActiveMQ starts Debian's ActiveMQ broker with an empty store, and returns its host and port once it
// listens. The protocol is "openwire" or "stomp". The broker is killed when the test ends.
//
// Without the broker, StartActiveMQ skips the test, or fails it in CI.
func StartActiveMQ(t testing.TB, protocol string) (address string) {
	t.Helper()
	if _, err := os.Stat(activeMQJar); err != nil {
		lacks(t, "activemq")
	}
	scheme := protocol
	if protocol == "openwire" {
		scheme = "tcp"
	}
	free, err := net.Listen("tcp", rig.Loopback()+":0")
	rig.Check(t, err)
	address = free.Addr().String()
	rig.Check(t, free.Close())

	base := t.TempDir()
	config := filepath.Join(base, "activemq.xml")
	rig.Check(t, os.WriteFile(config, fmt.Appendf(nil, activeMQConfig, base, scheme+"://"+address), 0o600))
	args := []string{"-Dactivemq.home=" + activeMQHome, "-Dactivemq.base=" + base, "-jar", activeMQJar, "start", "xbean:file:" + config}
	broker := exec.Command("java", slices.Concat(jvmFlags, args)...)
	log := new(rig.Buffer)
	broker.Dir = base
	broker.Stdout = log
	broker.Stderr = log
	rig.Check(t, broker.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = broker.Wait() // The error only tells of the signal.
	}()
	t.Cleanup(func() {
		_ = broker.Process.Kill() // The broker may have ended already.
		<-ended
		if t.Failed() {
			t.Logf("ActiveMQ's log:\n%.20000s", log)
		}
	})

	rig.Eventually(t, "ActiveMQ listens", func() bool {
		select {
		case <-ended:
			t.Fatal("ActiveMQ ended before it listened")
		default:
		}
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}
