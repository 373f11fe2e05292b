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

func TestATrackerIsWatchedAndFound(t *testing.T) {
	const tracker = "gt06/860000000000001"
	sh, _ := up(t, "--devices", `[{protocol: gt06, listen: "127.0.0.1:0", allow: ["*"]}]`)
	watch := sh.serve("mooring", "devices", "watch", tracker)
	watchJSON := sh.serve("mooring", "devices", "watch", tracker, "--count", "1", "--json")
	sh.run(0, "notify", "topic:mooring/frames/"+tracker, `{"hex": "forged"}`)
	sh.serve("mooring", "simulate", "1", "--protocol", "gt06", "--every", "50ms")
	watchJSON.exits(0).has("direction", `"up"`)
	watch.shows(`^\S+Z  up .* 7878\w+0d0a\n`).shows(`Z  down .* 7878`).shows(`\n    decoded .* lat=5\d\.`).terminate().exits(0)
	sh.until(`position +5\d\.\d{6},.* km/h.*\nreported .*\ndetails .*satellites=9`, "who", tracker)
	sh.run(2, "devices", "watch", "gt06/*")
}

func TestABridgeReportsAndAnOperatorAcknowledges(t *testing.T) {
	sh, _ := up(t)
	bridge := "--token=" + sh.token("acme", "--bridge")
	sh.run(0, "devices", "report", "van", bridge, "--lat", "-33.5", "--lon", "18", "--time", "1h", "--alarm", "sos", "--details", `{"fuel": 40}`)
	sh.until(`sos +OPEN(?s:.*)position +-33.500000,18.000000(?s:.*)details +fuel=40`, "who", "acme/van")
	sh.run(0, "who", "--where", "sos", "--json").shows(`"position":{"lat":-33.5,"lon":18,"time":"2`)
	sh.run(statusRefused, "devices", "acknowledge", "acme/van", bridge)
	sh.run(0, "devices", "acknowledge", "acme/van")
	sh.run(statusNobody, "devices", "acknowledge", "acme/van")

	lines := `{"id": "van", "lat": 1, "lon": 2, "ignition": true}` + "\r\n\r\n" + `{"id": "van", "latitude": 1}`
	sh.pipe(lines, 2, "devices", "report", bridge).says(`line 3: .*"latitude"`)
	sh.until(`position  acme/van  1.000000,2.000000.*ignition on`, "history", "acme/van").
		shows(`event     acme/van  sos at -33.5`).shows(`position  acme/van  -33.5.*alarms sos`).shows("acknowledged by mooring/cli")
	sh.run(0, "history", "acme/van", "--kind", "position", "--format", "csv").shows(`ignition,alarms\n.*,,sos\n.*,true,\n$`)
	sh.run(0, "history", "acme/van", "--format", "gpx").shows(`(?s)<trkpt lat="-33.5" lon="18">.*<trkpt lat="1" lon="2">`)

	sh.run(2, "devices", "report", "van", bridge, "--lat", "1").says("lat and lon")
	sh.run(2, "devices", "report", "van", bridge, "--lat", "91", "--lon", "0")
	sh.run(2, "devices", "report", "van", bridge, "--lat", "1", "--lon", "0", "--alarm", "panic")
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
	sh.run(2, "up", "--check", "--devices", "[{protocol: nmea}, {protocol: kv, listen: 7}, {protocol: kv, listen: ':7'}, "+
		"{"+good+", zone: Mars}, {"+good+", networks: [lan]}, {"+good+", tries: 9}]").
		says(`devices\[0\].protocol.*use jt808, gt06, .*kv.*\n.*\[1\].listen.*\n.*\[2\].allow: is missing.*\n.*\[3\].zone.*\n.*\[4\].networks.*\n.*\[5\].tries`)
}
