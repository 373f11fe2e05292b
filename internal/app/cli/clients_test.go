package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/mooring/mooring/pkg/agent"
)

// numbers returns the lines from..to, and their bodies as has compares them.
func numbers(from, to int) (lines, bodies string) {
	var all []string
	for i := from; i <= to; i++ {
		all = append(all, fmt.Sprint(i))
	}
	return strings.Join(all, "\n") + "\n", `"` + strings.Join(all, `" "`) + `"`
}

func TestAllThreeKindsReachAListener(t *testing.T) {
	sh, server := up(t)
	remote := sh.elsewhere()
	remote.env = append(remote.env, "MOORING_SERVER="+server.address("balancer"), "MOORING_TOKEN="+sh.token("bob"))
	bob := remote.serve("mooring", "listen", "--echo", "--count", "4", "--json")

	sh.run(0, "notify", "bob", "ring", "--as", "alice", "--type", "bell")
	sh.run(0, "request", "bob", "two\nlines", "--as", "alice").prints("two\nlines\n")
	sh.pipe("\xff\x00", 0, "request", "bob", "--raw", "--as", "alice").prints("\xff\x00")
	id := sh.run(0, "send", "bob", "", "--as", "alice", "--json",
		"--prop", "s=a=b,c", "--prop", "n:long=9007199254740993", "--prop", "x:double=0.5", "--prop", "b:bool=true").has("line", "1").members("id")

	bob.exits(0).has("from", `"alice" "alice" "alice" "alice"`).has("to", `"bob" "bob" "bob" "bob"`).
		has("body", `"ring" "two\nlines"  ""`).has("body_base64", `  "/wA=" `).has("type", `"bell"   `).has("id", `"" "" "" `+id).
		has("properties", `{} {} {} {"b":true,"n":9007199254740993,"s":"a=b,c","x":0.5}`).has("redelivered", "false false false false")
	sh.until(`online +no`, "who", "bob").shows(`session +none`).shows(`last left +\w`)
	sh.run(0, "who", "--json").has("name", `"alice" "bob"`)
}

func TestCountAcknowledgesOnlyWhatItPrinted(t *testing.T) {
	sh, _ := up(t)
	sh.run(0, "status", "--as", "bob") // which gives bob a mailbox
	for dest, consume := range map[string][]string{"queue:a": {"receive", "queue:a"}, "bob": {"listen", "--as", "bob"}} {
		lines, _ := numbers(1, 400)
		sh.pipe(lines, 0, "send", dest, "--lines").prints("kept 400 messages\n")
		next := 1
		for _, count := range []int{1, 3, 200, 1} {
			_, bodies := numbers(next, next+count-1)
			sh.run(0, append(consume, "--json", "--count", fmt.Sprint(count))...).
				has("body", bodies).has("redelivered", strings.Repeat(" false", count)[1:])
			next += count
		}
		_, rest := numbers(next, 400)
		sh.run(0, "browse", dest, "--json").has("body", rest)
	}
}

func TestWhatCannotBePrintedIsReleased(t *testing.T) {
	sh, _ := up(t)
	sh.run(0, "send", "bob", "x", "--as", "bob")
	for _, consume := range [][]string{{"mooring", "receive", "bob"}, {"mooring", "listen", "--as", "bob"}} {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		r.Close()
		p := sh.prepare("", consume...)
		p.cmd.Stdout = w
		p.start().exits(statusFailed)
		w.Close()
	}
	sh.run(0, "receive", "bob", "--count", "1", "--json").has("body", `"x"`).has("redelivered", "false")
}

func TestSendAndReceiveOptions(t *testing.T) {
	sh, _ := up(t)
	sh.pipe("\ufeffa\r\n\r\nb", 0, "send", "queue:a", "--lines", "--json").has("line", "1 2 3")
	sh.run(0, "send", "queue:a", "urgent", "--priority", "9", "--prop", "n:long=5", "--transient", "--ttl", "1h")
	sh.run(0, "send", "queue:a", "later", "--delay", "1h")
	sh.run(0, "browse", "queue:a", "--json").has("body", `"urgent" "a" "" "b"`).has("priority", "9 4 4 4").has("transient", "true   ").shows(`"expires"`)
	sh.run(0, "browse", "queue:a", "--json", "--count", "2").has("body", `"urgent" "a"`)
	sh.run(0, "browse", "queue:a", "--selector", "n > 5").prints("")
	sh.run(0, "receive", "queue:a", "--json", "--selector", "n IS NULL", "--count", "3").has("body", `"a" "" "b"`)
	sh.run(0, "receive", "queue:a", "--selector", "n > 5", "--idle", "50ms").prints("")
	sh.run(0, "queues", "--json").has("name", `"queue:a"`).has("messages", "2")
	sh.run(0, "queues", "purge", "queue:a").prints("purged 2 messages\n")
	sh.run(0, "queues", "delete", "queue:a", "--json").has("deleted", "0")
	sh.run(0, "queues", "list").prints("").says("no queues")

	worker := sh.serve("mooring", "receive", "queue:rpc", "--echo")
	sh.pipe("1\n2\n", 0, "request", "queue:rpc", "--lines").prints("1\n2\n")
	worker.terminate().exits(0)
}

func TestDurableSubscription(t *testing.T) {
	sh, _ := up(t)
	for _, as := range []string{"auditor", ""} {
		receive := []string{"receive", "topic:a", "--durable", "audit", "--as", as, "--json"}
		sh.run(0, append(receive, "--idle", "1ms")...)
		sh.run(0, "send", "topic:a", "while away")
		sh.run(0, "queues", "--json").has("topic", `"topic:a"`).has("messages", "1")
		sh.run(0, append(receive, "--count", "1")...).has("body", `"while away"`)
		sh.run(0, "queues", "unsubscribe", "audit", "--as", as)
		sh.run(0, "queues").prints("")
	}
}

func TestSendSaysWhichLinesWereStored(t *testing.T) {
	sh, _ := up(t, "--queues.max-messages", "3", "--gateway.max-body", "8")
	lines, _ := numbers(1, 20000)
	sh.pipe(lines, statusFailed, "send", "queue:a", "--lines", "--json").has("line", "1 2 3").says(`line 4: queue full.*\(3 messages kept\)`)
	sh.pipe("a\n123456789\nb\n", statusFailed, "send", "queue:b", "--lines", "--json").has("line", "1").says("line 2: too large")
}

func TestInterruptedSendDoesNotWaitForInput(t *testing.T) {
	sh, _ := up(t)
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	defer w.Close()
	p := sh.prepare("", "mooring", "send", "queue:a", "--lines", "--json")
	p.cmd.Stdin = r
	fmt.Fprintln(w, "one")
	p.start().shows(`"line":1`).terminate().exits(statusFailed).says("1 message kept")
}

// join connects an Agent of the test's own.
func (sh *shell) join(server *process, name string, handler agent.Handler) *agent.Agent {
	sh.Helper()
	ctx, cancel := context.WithTimeout(sh.Context(), waitLimit)
	defer cancel()
	a, err := agent.Connect(ctx, agent.Config{
		Server: server.address("balancer"), Token: sh.token(name), NoLogin: true, Handlers: map[string]agent.Handler{"*": handler},
	})
	if err != nil {
		sh.Fatal(err)
	}
	sh.Cleanup(a.Close)
	return a
}

func TestDeadLettersCanBeBrowsedAndReplayed(t *testing.T) {
	sh, server := up(t, "--queues.tries", "1")
	failing := sh.join(server, "bob", func(context.Context, *agent.Message) (*agent.Message, error) { return nil, os.ErrInvalid })
	sh.run(0, "send", "bob", "x", "--prop", "n:long=1")
	sh.until(`dead letter of bob`, "browse", "queue:dead-letters")
	failing.Close()
	sh.run(0, "queues", "replay", "--selector", "n = 2").prints("replayed 0 messages\n")
	sh.run(0, "queues", "replay", "bob").prints("replayed 1 message\n")
	sh.run(0, "browse", "bob", "--json").has("body", `"x"`)
}

func TestExitStatuses(t *testing.T) {
	sh, server := up(t)
	sh.join(server, "bob", func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		if m.Type == "slow" {
			<-sh.Context().Done()
		}
		return nil, errors.New("no\x1b[2J\nway")
	})
	sh.run(statusFailed, "request", "bob", "x").says(`no\\x1b\[2J\\nway`)
	sh.run(statusTimeout, "request", "bob", "x", "--type", "slow", "--timeout", "100ms")
	for _, args := range [][]string{{"request", "nobody", "x"}, {"request", "queue:idle", "x"}, {"send", "nobody", "x"}, {"who", "nobody"}} {
		sh.run(statusNobody, args...).says("nobody there")
	}

	limited := sh.token("door", "--send", "queue:a", "--receive", "queue:a")
	for _, args := range [][]string{{"send", "bob", "x"}, {"notify", "bob", "x"}, {"receive", "queue:b"}, {"browse", "bob"}, {"queues"}, {"who"}, {"backup"}} {
		sh.run(statusRefused, append(args, "--token", limited)...).says("forbidden")
	}
	altered := limited[:len(limited)-43] + strings.Repeat("A", 43)
	for given, cause := range map[string]string{"rubbish": "malformed", altered: "secret", sh.token("old", "--ttl", "1ms"): "expired"} {
		sh.run(statusRefused, "status", "--token", given).says(cause)
		sh.run(statusRefused, "listen", "--token", given).says(cause)
	}

	first := sh.serve("mooring", "listen", "--as", "carol")
	sh.run(0, "status", "--as", "carol")
	first.exits(statusFailed).says("replaced")
}

func TestUnauthenticatedRefusalsExit5AfterTrying(t *testing.T) {
	sh, server := up(t)
	other := sh.elsewhere()
	plain := other.serve("mooring", "up", "--gateway.tls=false")
	try := func(command string, at *process) *process {
		return other.prepare("", "mooring", command, "--server", at.address("balancer"), "--connect-timeout", "0").start()
	}
	for p, cause := range map[*process]string{
		try("status", server): "another cluster", try("listen", server): "another cluster", try("status", plain): "does not speak TLS",
	} {
		p.exits(statusRefused).says("still trying").says("mooring [a-z]+: .*" + cause)
	}
}

func TestUnreachableBalancerIsNamed(t *testing.T) {
	sh := newShell(t)
	sh.run(0, "keygen", "--out", "mooring-data/cluster.key")
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	for _, command := range []string{"status", "listen", "simulate"} {
		sh.run(statusFailed, command, "--server", silent.Addr().String(), "--connect-timeout", "200ms").says(silent.Addr().String())
	}
}

func TestIdleIsNotAnOutage(t *testing.T) {
	sh, server := up(t)
	p := sh.serve("mooring", "receive", "queue:a", "--idle", "5s", "--connect-timeout", "4s")
	if err := server.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	p.exits(statusFailed).says("messages may be waiting")
}

func TestNoMessageActsOnATTYOrIsUnprintable(t *testing.T) {
	const hostile = "\x1b]0;x\a\u009b\x7f\u202e\r\n"
	entries, err := agent.Map(map[string]any{hostile: math.Inf(1)})
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range []*agent.Message{
		{From: hostile, Type: hostile, Body: []byte(hostile), Properties: map[string]any{hostile: hostile, "n": math.NaN()}},
		{Body: []byte("\x9b2J")}, {Kind: agent.StreamBody, Body: []byte(hostile)}, entries,
	} {
		for _, asJSON := range []bool{false, true} {
			var printed strings.Builder
			if err := (&output{json: asJSON, stdout: &printed}).message(m); err != nil {
				t.Fatal(err)
			}
			if line := strings.TrimSuffix(printed.String(), "\n"); line == "" || strings.ContainsFunc(line, func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Errorf("printed %q", line)
			}
		}
	}
}
