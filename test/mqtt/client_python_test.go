package mqtt

import (
	"bufio"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// startPythonClients runs paho_client.py until the test ends. One process has all the clients, because Python is slow to start.
func startPythonClients(t *testing.T) clientDialer {
	const python, script = "/usr/bin/python3", "paho_client.py" // That Python is the one that sees Debian's packages.
	needForClients(t, "python3-paho-mqtt", exec.Command(python, "-c", "import paho.mqtt").Run())
	_, err := os.Stat(script) // This tells the cache of go test about the file.
	rig.Check(t, err)
	cmd := exec.CommandContext(t.Context(), python, "-B", script)
	cmd.Stderr = t.Output()
	stdout := rig.Must(cmd.StdoutPipe())
	rig.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // The end of the test's context has killed it.
	})
	address, err := bufio.NewReader(stdout).ReadString('\n')
	rig.Check(t, err)

	return func(t *testing.T, login clientLogin, events clientEvents) (clientConn, clientAnswer) {
		control, err := net.Dial("tcp", strings.TrimSpace(address))
		rig.Check(t, err)
		t.Cleanup(func() { control.Close() })
		c := &pythonConn{t: t, control: control, answers: make(chan clientAnswer, 10)}
		go c.readEvents(events)
		return c, c.call("connect", login)
	}
}

// A pythonConn is a clientConn on python3-paho-mqtt. paho_client.py describes the control connection.
type pythonConn struct {
	t       *testing.T
	control net.Conn
	answers chan clientAnswer
}

func (c *pythonConn) readEvents(events clientEvents) {
	for decoder := json.NewDecoder(c.control); ; {
		var event struct {
			Answer, Ended *clientAnswer
			Message       *clientMessage
		}
		switch err := decoder.Decode(&event); {
		case err != nil:
			c.answers <- clientAnswer{Lost: true, Text: "paho_client.py: " + err.Error()}
			return
		case event.Answer != nil:
			c.answers <- *event.Answer
		case event.Message != nil:
			events.messages <- *event.Message
		default:
			events.end(*event.Ended)
			c.answers <- clientAnswer{Lost: true} // This is for a call that still waits.
		}
	}
}

func (c *pythonConn) call(method string, argument any) clientAnswer {
	c.t.Helper()
	rig.Check(c.t, json.NewEncoder(c.control).Encode([]any{method, argument}))
	return rig.Next(c.t, c.answers)
}

func (c *pythonConn) trySubscribe(s clientSubscription) clientAnswer { return c.call("subscribe", s) }

func (c *pythonConn) tryUnsubscribe(filter string) clientAnswer { return c.call("unsubscribe", filter) }

func (c *pythonConn) tryPublish(m clientMessage) clientAnswer { return c.call("publish", m) }

func (c *pythonConn) disconnect() { c.call("disconnect", nil) }
