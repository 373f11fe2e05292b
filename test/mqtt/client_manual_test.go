package mqtt

import (
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// TestTheManualsFirstCommands runs the three blocks with which docs/mqtt.md starts. Only the ports differ, because the usual ones may be taken.
func TestTheManualsFirstCommands(t *testing.T) {
	t.Parallel()
	needMosquittoClients(t)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(rig.Must(os.ReadFile("../../docs/mqtt.md"))), 3)
	up, subscribe, publish := blocks[0][1], blocks[1][1], blocks[2][1]
	folder := t.TempDir()
	env := []string{"PATH=" + rig.Build(t, "cmd/mooring") + string(os.PathListSeparator) + os.Getenv("PATH")}
	// script has a block's last command replace the shell, so that the end of the test kills that command.
	script := func(block, port string) []string {
		lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(block, "8883", port)), "\n")
		lines[len(lines)-1] = "exec " + lines[len(lines)-1]
		return []string{"-ec", "cd \"$0\"\n" + strings.Join(lines, "\n"), folder}
	}

	free := "MOORING_BALANCER_PORT=0 MOORING_LOGIN_PORT=0 MOORING_GATEWAY_PORT=0 MOORING_HTTP_LISTEN=0 MOORING_QUEUES_DISK_RESERVE=1MiB"
	server := &rig.Process{T: t, Program: "mooring", Path: "sh", Args: script(up, "0"), Env: append(strings.Fields(free), env...)}
	_, port, err := net.SplitHostPort(server.Start().Ready["mqtt"])
	rig.Check(t, err)
	shell := func(block string) *clientProgram {
		cmd := exec.CommandContext(rig.Context(t), "sh", script(block, port)...)
		cmd.Env = append([]string{"MOORING_SERVER=" + server.Ready["balancer"]}, env...)
		return startClientProgram(t, cmd)
	}

	// The subscriber prints nothing when it has subscribed, except a retained message.
	shell("mooring send topic:home/ready yes --retain").finish()
	subscriber := shell(subscribe).expect("home/", "ready yes")
	shell(publish).finish()
	subscriber.expect("home/", "door open").expect("home/", "lamp on")
}
