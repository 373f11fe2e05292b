package openwire

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"

	"github.com/mooring/mooring/internal/testkit/testbed"
)

// A javaProgram is a running class of the folder java/programs. It takes lines and prints lines, and
// ends when its input does. Its standard error goes to the test's log.
type javaProgram struct {
	d      *testbed.Deployment
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Scanner
}

// startProgram starts a class with a URL as its argument, and with a shared token that has the name "java".
// The program is killed when the test ends.
func startProgram(d *testbed.Deployment, class, url string) *javaProgram {
	d.Helper()
	cmd := javaCommand(d, "programs", class, url)
	cmd.Env = append(cmd.Env, "OPENWIRE_PASSWORD="+d.Token(testbed.Shared("java")))
	cmd.Stderr = d.Output()
	input, err := cmd.StdinPipe()
	d.Check(err)
	output, err := cmd.StdoutPipe()
	d.Check(err)
	d.Check(cmd.Start())
	d.Cleanup(func() {
		_ = cmd.Wait() // The end of the test's context has killed it, unless finish has waited already.
	})
	return &javaProgram{d: d, cmd: cmd, input: input, output: bufio.NewScanner(output)}
}

func (p *javaProgram) writeLine(line string) {
	p.d.Helper()
	_, err := fmt.Fprintln(p.input, line)
	p.d.Check(err)
}

// do writes a line, and returns the next one that the program prints.
func (p *javaProgram) do(line string) string {
	p.d.Helper()
	p.writeLine(line)
	return p.readLine()
}

func (p *javaProgram) readLine() string {
	p.d.Helper()
	if !p.output.Scan() {
		p.d.Fatal("the Java program has ended")
	}
	return p.output.Text()
}
