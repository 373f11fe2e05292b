package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
)

func TestAGatewayDoesNotStartOnAStoreWithoutItsLog(t *testing.T) {
	t.Parallel()
	d, ctx := startTiers(t), rig.Context(t)
	d.Send(d.Connect("office", nil), "queue:jobs", agent.Text("kept"))
	d.Gateway.Stop(os.Kill)
	data := d.Gateway.Args[slices.Index(d.Gateway.Args, "--data")+1]
	for _, log := range rig.Must(filepath.Glob(filepath.Join(data, "store", "*.log"))) {
		rig.Check(t, os.Remove(log))
	}

	again := exec.CommandContext(ctx, d.Gateway.Cmd.Path, d.Gateway.Args...)
	again.Env = d.Gateway.Cmd.Env
	said, _ := again.CombinedOutput()
	if status := again.ProcessState.ExitCode(); status != 1 || !strings.Contains(string(said), "commits are lost; restore a back-up") {
		t.Errorf("status %d: %s", status, said)
	}
}
