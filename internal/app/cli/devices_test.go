package cli

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/mooring/mooring/pkg/kv"
)

func TestVehiclesFromTheCommandLine(t *testing.T) {
	sh := newShell(t)
	allow := func(ids string) {
		content := "devices:\r\n  - {protocol: jt808, listen: '127.0.0.1:0', allow: [" + ids + "]}\r\n  - {protocol: GT06, listen: 'localhost:0', allow: ['*']}\r\n"
		if err := os.WriteFile(filepath.Join(sh.dir, "m.yaml"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	allow("")
	server := sh.serve("mooring", "up", "--config", "m.yaml").says("no durable subscription")
	sh.run(1, "simulate", "1", "--protocol", "jt808", "--first-id", "010000000001").says("add it to the listener's allow list")
	sh.run(0, "devices", "refused", "--json").has("id", `"010000000001"`)

	allow("'010000000001', 7 7")
	server.says("stay as they were.*is not an id")
	allow("010000000001") // which YAML would read as an octal number
	server.says("applied")
	vans := sh.serve("mooring", "simulate", "1", "--protocol", "jt808", "--first-id", "010000000001", "--every", "50ms", "--json")
	sh.run(0, "request", "jt808/010000000001", "--type", "locate").shows(`"lat":5\d\.`)
	sh.run(0, "request", "jt808/010000000001", "10", "--type", "track").shows(`"lat":5\d\.`)
	sh.run(0, "receive", "topic:positions", "--count", "1", "--selector", "speed >= 0", "--json").has("from", `"jt808/010000000001"`)
	sh.run(0, "who").shows("jt808/010000000001")
	vans.terminate().exits(0).has("answered", "3")

	sh.run(0, "simulate", "3", "--protocol", "gt06", "--for", "1ms", "--json").has("online", "3")
	sh.run(3, "request", "gt06/860000000000009", "--type", "locate")
	sh.run(2, "simulate", "--protocol", "nmea").says("use one of gt06, h02, jt808, osmand, queclink, teltonika")
	sh.run(2, "simulate", "--protocol", "gt06", "--network", "udp").says("no gt06 listener.*network: udp")
	sh.elsewhere().run(2, "simulate", "--protocol", "gt06").says("give its --address")
}

func TestKVGet(t *testing.T) {
	sh, server := up(t, "--devices", `[{protocol: kv, listen: "127.0.0.1:0", allow: [127.0.0.1]}]`)
	client, err := kv.Dial(t.Context(), server.address("kv"))
	if err == nil {
		err = errors.Join(client.Add("door", []byte("open"), 0), client.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	sh.run(0, "kv", "get", "door").prints("open\n")
	sh.run(3, "kv", "get", "window").prints("")
	sh.run(2, "kv", "put")
}

func TestWrongListenersAreNamed(t *testing.T) {
	sh := newShell(t)
	const good = "protocol: gt06, listen: '127.0.0.1:0', allow: ['*']"
	sh.run(2, "up", "--check", "--devices", "[{protocol: h02}, {protocol: kv, listen: 7}, {protocol: kv, listen: ':7'}, "+
		"{"+good+", zone: Mars}, {"+good+", networks: [lan]}, {"+good+", tries: 9}]").
		says(`devices\[0\].protocol.*use jt808, gt06, kv\n.*\[1\].listen.*\n.*\[2\].allow: is missing.*\n.*\[3\].zone.*\n.*\[4\].networks.*\n.*\[5\].tries`)
}
