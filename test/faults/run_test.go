//go:build linux

package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// serviceLimit is how soon after a gateway's death every lane must carry messages again.
const serviceLimit = 10 * time.Second

func number(t *testing.T, variable, fallback string) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(variable), fallback))
	if err != nil {
		t.Fatalf("%s must be a whole number: %v", variable, err)
	}
	return n
}

// TestFaults makes MOORING_FAULTS faults, chosen by MOORING_SEED, and then restarts every server in turn.
// After the first fault, and then after every tenth, it adds overload, slow and greedy clients, and clock steps.
func TestFaults(t *testing.T) {
	count, seed := number(t, "MOORING_FAULTS", "0"), number(t, "MOORING_SEED", "1")
	if count == 0 {
		t.Skip("needs the machine to itself; set MOORING_FAULTS to the number of faults, such as 50")
	}
	changes := newOverlay(t)
	changes.useSteppedClock()
	s := startCluster(t, setup{changes: changes, settings: scaledLimits})
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	s.awaitService()
	var deaths []time.Duration
	for round := 0; count > 0; round++ {
		if round%3 == 0 || count == 1 {
			deaths = append(deaths, s.death(pick(random, s.gateways), len(deaths)%2 == 1))
			count--
		} else {
			s.trouble(random)
			count -= 2
		}
		s.awaitRecovery()
		if round%6 == 0 { // Six rounds make ten faults.
			gateway := seed + round/6
			s.misbehave(gateway)
			s.floodTrunk(gateway)
			s.awaitRecovery()
			s.overload(gateway)
			s.awaitRecovery()
			s.stepClock(gateway)
			s.awaitRecovery()
		}
	}
	s.roll()

	slices.Sort(deaths)
	t.Logf("service was back after deaths in %v", deaths)
	if deaths[len(deaths)-1] > serviceLimit {
		t.Errorf("the limit is %v", serviceLimit)
	}
	s.finishAndCheck()

	s.exhaustStorage()
	missing := s.missing()
	t.Logf("it reached %d of %d branches that refuse or shed work", len(branches)-len(missing), len(branches))
	for _, b := range missing {
		t.Errorf("never reached: %s", b)
	}
}

func (s *labCluster) awaitRecovery() {
	s.Helper()
	s.awaitHealth()
	s.awaitService()
	s.awaitAnswers()
}

// finishAndCheck ends the load, and fails the test for each broken promise.
func (s *labCluster) finishAndCheck() {
	history, answered := s.finish()
	if !answered {
		s.Errorf("some sends still have no receipt after %v", stepTimeout)
	}
	for _, v := range s.check(history) {
		s.Error(v)
	}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func (s *labCluster) logf(format string, args ...any) {
	s.Helper()
	s.Log(time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// others returns all the servers on other hosts than p's.
func (s *labCluster) others(p *process) []*process {
	return slices.DeleteFunc(s.processes(), func(other *process) bool { return other.host == p.host })
}

// death kills a gateway, and returns how long the others take to do without it. A silent
// death is that of its machine, which closes no connection.
func (s *labCluster) death(p *process, silent bool) time.Duration {
	heal, how := func() {}, "is killed"
	if silent {
		heal, how = p.cut(s.others(p)), "loses its machine"
	}
	s.logf("%s %s", p.name, how)
	p.stop(syscall.SIGKILL)
	took := s.awaitService()
	s.logf("service is back after %v", took)
	heal()
	p.start()
	return took
}

// trouble makes two faults that overlap, one of a gateway and one of a NATS server.
// Some end before anything times out, and some after everything has.
func (s *labCluster) trouble(random *rand.Rand) {
	type step struct {
		at time.Duration
		do func()
	}
	var steps []step
	for _, tier := range [][]*process{s.gateways, s.nats} {
		p, kind := pick(random, tier), pick(random, faults)
		from, length := time.Duration(random.IntN(2000))*time.Millisecond, time.Duration(500+random.IntN(7500))*time.Millisecond
		var undo func()
		steps = append(steps, step{from, func() {
			s.logf("%s is %s for %v", p.name, kind.name, length)
			undo = kind.make(p)
		}}, step{from + length, func() { undo() }})
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	began := time.Now()
	for _, step := range steps {
		time.Sleep(time.Until(began.Add(step.at)))
		step.do()
	}
}

type fault struct {
	name string
	make func(*process) (undo func())
}

var faults = []fault{
	{"killed", func(p *process) func() { p.stop(syscall.SIGKILL); return p.start }},
	{"paused", pause},
	{"cut off from all", func(p *process) func() { return p.cut(p.cluster.others(p)) }},
	{"cut off from NATS", func(p *process) func() { return p.cut(p.cluster.nats) }},
}

func pause(p *process) (resume func()) {
	p.signal(syscall.SIGSTOP)
	return func() { p.signal(syscall.SIGCONT) }
}

// roll restarts every server, one after another, as an upgrade would.
func (s *labCluster) roll() {
	for _, p := range s.processes() {
		s.logf("%s restarts", p.name)
		p.stop(syscall.SIGTERM)
		p.start()
		s.awaitHealth()
	}
	s.awaitService()
}

// check returns the first few violations of each promise.
func (s *labCluster) check(history []Event) (shown []Violation) {
	counts := make(map[string]int)
	for _, e := range history {
		counts[string(e.What)]++
		if e.Redelivered {
			counts["redelivered"]++
		}
	}
	for _, v := range Check(history) {
		counts[v.Promise]++
		if counts[v.Promise] <= 5 {
			shown = append(shown, v)
		}
	}
	delete(counts, string(finished))
	s.Logf("the history has %v", counts)
	return shown
}
