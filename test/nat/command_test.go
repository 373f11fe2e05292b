package nat

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/internal/testkit/natlab"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestKernelCommandLine(t *testing.T) {
	rig.Long(t)
	l := natlab.New(t)
	mooring, data := filepath.Join(rig.Build(t, "cmd/mooring"), "mooring"), t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Timeout)
	defer cancel()
	serve := func(host *natlab.Host, args ...string) {
		cmd := host.Command(ctx, mooring, args...)
		rig.Check(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // killed when ctx ends
	}
	run := func(host *natlab.Host, args ...string) (string, error) {
		out, err := host.Command(ctx, mooring, args...).Output()
		return strings.TrimSpace(string(out)), err
	}
	as := func(name string, args ...string) []string {
		var token string
		rig.Eventually(t, "the key is made", func() bool {
			token, _ = run(l.Server, "token", name, "--data", data)
			return token != ""
		})
		return append(args, "--server", serverIP, "--token", token)
	}
	serve(l.Server, "up", "--data", data, "--host", serverIP, "--alt-host", altIP)
	// echo returns how long a new terminal on the host takes to answer a request.
	echo := func(host *natlab.Host, name string) time.Duration {
		listen, request := as(name, "listen", "--echo"), as("asker", "request", name, "hello")
		start := time.Now()
		serve(host, listen...)
		rig.Eventually(t, name+" answers", func() bool {
			out, _ := run(host, request...)
			return out == "hello"
		})
		return time.Since(start)
	}
	echo(l.Server, "local")

	var host *natlab.Host
	for _, want := range verdicts {
		host = l.Add(want.Kind.String(), want.Kind)
		out, err := run(host, as(want.Kind.String(), "netcheck", "--json")...)
		var got struct{ Kind, Mapping, Filtering, Public string }
		if err != nil || json.Unmarshal([]byte(out), &got) != nil ||
			got.Kind != want.Kind.String() || got.Mapping != want.Mapping.String() || got.Filtering != want.Filtering.String() ||
			want.Kind != nat.UDPBlocked && !strings.HasPrefix(got.Public, host.Public.String()+":") {
			t.Errorf("netcheck behind %v: %s, %v", want.Kind, out, err)
		}
	}

	times := []time.Duration{echo(host, "a"), echo(host, "b"), echo(host, "c")} // the last host's UDP is blocked
	t.Logf("from start to first answer without UDP: %v", times)
	if slices.Min(times) > 3*time.Second {
		t.Error("that is over 3s")
	}
	who := as("operator", "who", "a", "--json")
	rig.Eventually(t, "who shows that its UDP is blocked", func() bool {
		out, _ := run(l.Server, who...)
		return strings.Contains(out, `"kind":"udp-blocked"`)
	})
}
