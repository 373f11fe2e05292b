package activemq

import (
	"bufio"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/javarig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A source is a running ActiveMQ broker, with the Java program that fills it.
type source struct {
	address string
	orders  io.Writer
	answers *bufio.Reader
	log     *rig.Buffer
}

func startSource(t *testing.T) *source {
	if testing.Short() {
		t.Skip("starts ActiveMQ, which takes seconds")
	}
	classes := javarig.Compile(t, "java")
	s := &source{address: javarig.StartActiveMQ(t, "openwire"), log: new(rig.Buffer)}
	program := javarig.Command(t, classes, "Source", "tcp://"+s.address)
	program.Stderr = s.log
	s.orders = rig.Must(program.StdinPipe())
	s.answers = bufio.NewReader(rig.Must(program.StdoutPipe()))
	rig.Check(t, program.Start())
	t.Cleanup(func() { _ = program.Wait() }) // The end of the test has killed it.
	return s
}

// A scene is one test's Mooring, next to the source that the tests share.
type scene struct {
	*testbed.Deployment
	source *source
	token  string
	env    []string // of the command
}

func newScene(t *testing.T, s *source, options ...testbed.Option) *scene {
	d := testbed.New(t, options...)
	d.AdminClaims = testbed.Admin("admin")
	d.Start()
	return &scene{Deployment: d, source: s, token: d.Token(testbed.Admin("importer"))}
}

// order gives the Java program an order, and returns the words of its answer. Those are usually message ids.
func (s *scene) order(words ...any) []string {
	s.Helper()
	var escaped []string
	for _, word := range words {
		escaped = append(escaped, url.QueryEscape(fmt.Sprint(word)))
	}
	_, err := fmt.Fprintln(s.source.orders, strings.Join(escaped, " "))
	s.Check(err)
	answer, err := s.source.answers.ReadString('\n')
	if err != nil {
		s.Fatalf("the order %q: %v\n%s", words, err, s.source.log)
	}
	return strings.Fields(answer)
}

// A run is one execution of the command.
type run struct {
	testing.TB
	cmd            *exec.Cmd
	stdout, stderr rig.Buffer
}

// start starts `mooring import activemq` with the arguments.
func (s *scene) start(args ...string) *run {
	program := filepath.Join(rig.Build(s, "cmd/mooring"), "mooring")
	connect := []string{"--server", s.Addr["balancer"], "--gateways", s.Addr["gateway"], fmt.Sprint("--gateway.tls=", s.Settings.Gateway.TLS)}
	r := &run{TB: s.TB, cmd: exec.CommandContext(s.Ctx, program, slices.Concat([]string{"import", "activemq"}, args, connect)...)}
	r.cmd.Env = slices.Concat(os.Environ(), s.env, []string{"MOORING_TOKEN=" + s.token})
	r.cmd.Dir = s.TempDir()
	r.cmd.Stdout = &r.stdout
	r.cmd.Stderr = &r.stderr
	s.Check(r.cmd.Start())
	return r
}

// importing runs the command against the source, and checks its exit status.
func (s *scene) importing(status int, args ...string) *run {
	s.Helper()
	return s.start(append([]string{"tcp://" + s.source.address}, args...)...).exits(status)
}

func (r *run) exits(status int) *run {
	r.Helper()
	_ = r.cmd.Wait() // ProcessState has the outcome.
	if got := r.cmd.ProcessState.ExitCode(); got != status {
		r.Fatalf("exit status %d, want %d\n%s%s", got, status, &r.stdout, &r.stderr)
	}
	return r
}

// says checks that the output, on either stream, has each of the texts.
func (r *run) says(texts ...string) *run {
	r.Helper()
	for _, text := range texts {
		if r.stdout.Count(text)+r.stderr.Count(text) == 0 {
			r.Errorf("the output lacks %q:\n%s%s", text, &r.stdout, &r.stderr)
		}
	}
	return r
}

func (s *scene) stored(queue string) []*agent.Message { return s.Browse(s.Admin, "queue:"+queue, "") }

// expectSplit checks that Mooring's queue has the first n of the ids, once and in order, and that the source has the rest.
func (s *scene) expectSplit(queue string, ids []string, n int) {
	s.Helper()
	var moved []string
	for _, m := range s.stored(queue) {
		moved = append(moved, m.SenderID)
	}
	if !slices.Equal(moved, ids[:n]) {
		s.Errorf("Mooring's %q has the messages %s, want the first %d in order", queue, runsOf(moved, ids), n)
	}
	if left := s.order("browse", queue); !slices.Equal(left, ids[n:]) {
		s.Errorf("ActiveMQ's %q has the messages %s, want the last %d in order", queue, runsOf(left, ids), len(ids)-n)
	}
}

// runsOf returns the places of some ids among all, as pairs of the first and the last of each unbroken run.
func runsOf(some, all []string) string {
	var runs [][2]int
	for _, id := range some {
		place := slices.Index(all, id)
		if len(runs) == 0 || runs[len(runs)-1][1] != place-1 {
			runs = append(runs, [2]int{place})
		}
		runs[len(runs)-1][1] = place
	}
	return fmt.Sprint(runs)
}

func (s *scene) expectMoved(queue string, ids []string) {
	s.Helper()
	s.expectSplit(queue, ids, len(ids))
}

func (s *scene) expectNoMarker() {
	s.Helper()
	if markers := s.Browse(s.Admin, "topic:mooring/import/*", ""); len(markers) > 0 {
		s.Errorf("a marker is left for %v", markers[0].Properties)
	}
}
