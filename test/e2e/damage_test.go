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
	c, ctx := newCluster(t), rig.Context(t)
	receipt, err := c.connect("office", nil).Send(ctx, "queue:jobs", agent.Text("kept"))
	rig.Check(t, err)
	rig.Check(t, receipt.Wait(ctx))
	c.gateway.Stop(os.Kill)
	data := c.gateway.Args[slices.Index(c.gateway.Args, "--data")+1]
	for _, log := range rig.Must(filepath.Glob(filepath.Join(data, "store", "*.log"))) {
		rig.Check(t, os.Remove(log))
	}

	again := exec.CommandContext(ctx, c.gateway.Cmd.Path, c.gateway.Args...)
	again.Env = c.gateway.Cmd.Env
	said, _ := again.CombinedOutput()
	if status := again.ProcessState.ExitCode(); status != 1 || !strings.Contains(string(said), "commits are lost; restore a back-up") {
		t.Errorf("status %d: %s", status, said)
	}
}
