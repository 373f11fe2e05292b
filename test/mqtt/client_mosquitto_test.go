package mqtt

import (
	"bufio"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

func needMosquittoClients(t *testing.T) {
	t.Helper()
	_, err := exec.LookPath("mosquitto_sub")
	needForClients(t, "mosquitto-clients", err)
	rig.Need(t, "stdbuf")
}

func runMosquittoScenarios(t *testing.T, stage clientStage) {
	needMosquittoClients(t)
	var running sync.WaitGroup
	for name, version := range map[string]byte{"3.1.1": mqttrig.V311, "5": mqttrig.V5} {
		own := stage
		own.library = clientLibrary{name: "mosquitto-" + name, version: version}
		running.Go(func() { t.Run(name, func(t *testing.T) { own.runAll(t, mosquittoScenarios) }) })
	}
	running.Wait()
}

// A clientProgram is a running program whose lines of output a test reads.
type clientProgram struct {
	t     *testing.T
	cmd   *exec.Cmd
	lines *bufio.Scanner // of standard output and standard error
	seen  []string
}

// startClientProgram starts a command whose context ends with the test, or earlier.
func startClientProgram(t *testing.T, cmd *exec.Cmd) *clientProgram {
	t.Helper()
	output := rig.Must(cmd.StdoutPipe())
	cmd.Stderr = cmd.Stdout
	rig.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // The end of its context has killed it.
	})
	return &clientProgram{t: t, cmd: cmd, lines: bufio.NewScanner(output)}
}

// await skips to the next line that has the given part, and returns what follows that.
func (p *clientProgram) await(part string) (rest string) {
	p.t.Helper()
	for p.lines.Scan() {
		p.seen = append(p.seen, p.lines.Text())
		if _, rest, found := strings.Cut(p.lines.Text(), part); found {
			return rest
		}
	}
	p.t.Fatalf("%q has ended without a line with %q, after:\n%s", p.cmd.Args, part, strings.Join(p.seen, "\n"))
	return ""
}

// expect checks what follows the part in the next line that has it.
func (p *clientProgram) expect(part, want string) *clientProgram {
	p.t.Helper()
	if got := p.await(part); got != want {
		p.t.Fatalf("%q prints %q, want %q", p.cmd.Args, part+got, part+want)
	}
	return p
}

// finish waits for the program to succeed.
func (p *clientProgram) finish() {
	p.t.Helper()
	for p.lines.Scan() {
		p.seen = append(p.seen, p.lines.Text())
	}
	output := strings.Join(p.seen, "\n")
	if err := p.cmd.Wait(); err != nil || strings.Contains(output, "Warning:") { // mosquitto_pub only warns of a refused message.
		p.t.Fatalf("%q has ended with %v, after:\n%s", p.cmd.Args, err, output)
	}
}

// mosquittoMark starts each message that mosquitto_sub prints, to tell it from the lines of -d.
const mosquittoMark = "message: "

func (p *clientProgram) expectMessages(messages ...string) {
	p.t.Helper()
	for _, want := range messages {
		p.expect(mosquittoMark, want)
	}
}

// expectGranted checks the codes in SUBACK, which are in decimal.
func (p *clientProgram) expectGranted(codes string) *clientProgram {
	p.t.Helper()
	return p.expect("Subscribed (mid: 1): ", codes)
}

// mosquitto starts one of the programs. In its flags, @ stands for the scenario's name, and no value can hold a space.
func (s *clientStage) mosquitto(d *testbed.Deployment, program, flags string) *clientProgram {
	s.Helper()
	host, port, err := net.SplitHostPort(d.Addr["mqtt"])
	d.Check(err)
	version := "mqttv311"
	if s.isV5() {
		version = "mqttv5"
	}
	// stdbuf makes the program write each line at once, as it would to a terminal.
	args := []string{"-oL", program, "-h", host, "-p", port, "--cafile", s.caFile, "-u", "any", "-P", s.token, "-V", version, "--nodelay", "-d"}
	if program != "mosquitto_pub" {
		args = append(args, "-F", mosquittoMark+"%p")
	}
	for flag := range strings.FieldsSeq(strings.ReplaceAll(flags, "@", s.name)) {
		if strings.HasPrefix(flag, "%") { // This format replaces the one above.
			args[slices.Index(args, "-F")+1] = mosquittoMark + flag
		} else {
			args = append(args, flag)
		}
	}
	return startClientProgram(s.T, exec.CommandContext(rig.Context(s), "stdbuf", args...))
}

// mosquittoPub publishes on the first gateway.
func (s *clientStage) mosquittoPub(flags string) {
	s.Helper()
	s.mosquitto(s.a, "mosquitto_pub", flags).finish()
}

// mosquittoSub returns once it has subscribed on the second gateway. A flag that starts with % is the format of its messages.
func (s *clientStage) mosquittoSub(qos int, flags string) *clientProgram {
	s.Helper()
	return s.mosquitto(s.b, "mosquitto_sub", fmt.Sprint("-q ", qos, " ", flags)).expectGranted(fmt.Sprint(qos))
}

// mosquittoLeave leaves a persistent session with the client id "door" behind, on the first gateway.
func (s *clientStage) mosquittoLeave(flags string) {
	s.Helper()
	s.mosquitto(s.a, "mosquitto_sub", "-c -i door -E "+flags).finish()
	s.awaitOffline("door")
}

// mosquittoReturn resumes that session on the second gateway. It subscribes only to the topic "marker".
func (s *clientStage) mosquittoReturn(flags string) *clientProgram {
	s.Helper()
	return s.mosquitto(s.b, "mosquitto_sub", "-c -i door -q 1 -t @/marker "+flags)
}
