package cli

import (
	"strings"
	"testing"
)

func TestPatternsAndRetainedValues(t *testing.T) {
	sh, _ := up(t)
	sh.run(0, "send", "topic:doors/7/state", "open", "--retain")
	sh.run(0, "notify", "topic:doors/8/state", "shut", "--retain")
	sh.run(0, "browse", "topic:doors/*/state", "--json").has("body", `"open" "shut"`).has("retained", "true true")
	sh.run(2, "send", "topic:doors/*", "x")
	sh.run(2, "send", "queue:q", "x", "--retain").says("only a named topic")
	sh.run(0, "browse", "topic:doors/+/state").prints("").says(`\+ is a plain character`)

	reader := sh.serve("mooring", "receive", "topic:doors/7/*", "topic:gates/*", "--retained", "--count", "3", "--json")
	sh.run(0, "send", "topic:gates/1", "ajar")
	reader.shows("ajar")
	sh.run(0, "queues", "purge", "topic:doors/*").shows("purged 2")
	reader.exits(0).has("to", `"topic:doors/7/state" "topic:gates/1" "topic:doors/7/state"`).has("body", `"open" "ajar" ""`)

	sh.run(0, "receive", "topic:doors/*", "--durable", "all", "--expiry", "1h", "--as", "audit", "--idle", "1ms")
	sh.run(0, "send", "topic:doors/9", "new", "--group", "9")
	sh.run(0, "queues").shows(`durable:audit:all +1 .* topic:doors/\* until unused for 1h`)
	sh.run(0, "queues", "--json").has("groups", "1")
	sh.run(2, "receive", "topic:doors/*", "--expiry", "1h").says("only a durable subscription")
}

func TestAKilledCommandsWillIsSent(t *testing.T) {
	sh, _ := up(t)
	door := sh.serve("mooring", "receive", "queue:q", "--as", "door", "--will", "topic:state", "--will-body", "gone", "--will-retain")
	if err := door.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	sh.until(`door -> topic:state \[retained\]: gone`, "browse", "topic:state")
	sh.run(2, "receive", "queue:q", "--will-body", "gone").says("add --will DEST")
}

func TestADelayedMessageIsCalledOff(t *testing.T) {
	sh, _ := up(t)
	alice, bob := sh.token("alice"), sh.token("bob")
	id := strings.TrimSpace(sh.run(0, "send", "queue:q", "stop", "--delay", "1h", "--token", alice).stdout.String())
	sh.run(0, "browse", "queue:q").prints("")
	sh.run(0, "browse", "queue:q", "--delayed", "--selector", "JMSXUserID = 'alice'").shows("id " + id + ", due ")
	sh.run(3, "queues", "remove", "queue:q", id, "--token", bob)
	sh.run(0, "queues", "remove", "queue:q", id, "--token", alice)
	sh.run(3, "queues", "remove", "queue:q", id)
	sh.run(0, "browse", "queue:q", "--delayed").prints("")
}

func TestNarrowPropertiesKeepTheirTypes(t *testing.T) {
	sh, _ := up(t)
	sh.run(0, "send", "queue:q", "", "--prop", "b:byte=-7", "--prop", "f:float=0.5", "--prop", "c:char=é", "--prop", "n:null=")
	sh.run(0, "browse", "queue:q", "--json").
		has("properties", `{"b":-7,"c":"é","f":0.5,"n":null}`).has("property_types", `{"b":"byte","c":"char","f":"float"}`)
	sh.run(2, "send", "queue:q", "", "--prop", "b:byte=128")
	sh.run(2, "send", "queue:q", "", "--prop", "c:char=ab")
}
