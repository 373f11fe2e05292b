package cli

import (
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// upWithMQTTClients starts `mooring up`, and connects a client with a persistent session for each id, under the shared token "fleet".
func upWithMQTTClients(t *testing.T, ids ...string) (*shell, []*mqttrig.Client) {
	sh, server := up(t, "--mqtt.listen", "0", "--mqtt.tls=false")
	token := sh.token("fleet", "--shared")
	var clients []*mqttrig.Client
	for _, id := range ids {
		conn, err := net.Dial("tcp", server.address("mqtt"))
		rig.Check(t, err)
		t.Cleanup(func() { conn.Close() })
		rig.Check(t, conn.SetDeadline(time.Now().Add(waitLimit)))
		clients = append(clients, mqttrig.New(t, conn, mqttrig.V311).Connect(mqttrig.Resume(id, token)))
	}
	return sh, clients
}

func TestAClientIDThatNeedsEscapingIsExplained(t *testing.T) {
	const escaped = "fleet/~hall%201%2F%C3%A9"
	sh, clients := upWithMQTTClients(t, "hall 1/é")
	clients[0].Subscribe("$mooring/inbox", 1)
	clients[0].Subscribe("home/#", 1)

	sh.run(0, "who", "fleet").says("one of its instances").shows("name +" + escaped).shows("client id +hall 1/é")
	sh.run(3, "send", "fleet/~hall 1/é", "lost").says("write " + escaped)
	if sent := sh.run(0, "send", escaped, "found"); sent.stderr.String() != "" {
		t.Errorf("the right spelling gets a notice: %v", sent)
	}
	clients[0].Expect("found")

	clients[0].Disconnect()
	sh.run(0, "send", "topic:home/door", "open")
	sh.until(regexp.QuoteMeta("durable:"+escaped)+` +1 +\d+ +\d+ +0 +0 +0 `, "queues")
	sh.run(3, "browse", "durable:fleet/~hall 1/é").says("write durable:" + escaped)
	sh.run(0, "browse", "durable:"+escaped).shows("open")
}

func TestOneLongClientIDDoesNotWidenTheList(t *testing.T) {
	sh, _ := upWithMQTTClients(t, strings.Repeat("门", 42), "cam-7")
	sh.run(0, "who").shows(`(?m)^fleet/~cam-7  yes +yes +127\.0\.0\.1:\d+`).shows(`(?m)^fleet/~(%E9%97%A8){42}  yes`)
}
