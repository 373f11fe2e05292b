package simulation

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
)

const (
	defaultFaults = 300
	// extraSeeds is how many more seeds may run to reach what the planned ones have not.
	// Goroutines are scheduled differently each time, so a rare effect is not certain in any one seed.
	extraSeeds = 20
	// maxFailedSeeds ends a long run early.
	maxFailedSeeds = 5
)

// TestSimulation runs one seed after another, until MOORING_SIMULATED_FAULTS faults have
// happened. MOORING_SEED is the first seed or, if it is set alone, the only one.
func TestSimulation(t *testing.T) {
	seed, seedGiven := numberFromEnv(t, "MOORING_SEED", 1)
	wanted, countGiven := numberFromEnv(t, "MOORING_SIMULATED_FAULTS", defaultFaults)
	if seedGiven && !countGiven {
		counts, _ := runSeed(t, seed)
		t.Logf("the run had:\n%v", counts)
		return
	}
	if testing.Short() && !countGiven {
		// The race detector makes a seed ten times dearer, so this is one cluster and one single gateway.
		runSeed(t, 2)
		runSeed(t, 3)
		return
	}

	total, failed := make(counts), 0
	runNext := func() {
		counts, passed := runSeed(t, seed)
		total.add(counts)
		seed++
		if !passed {
			failed++
		}
	}
	for total.faults() < int(wanted) && failed < maxFailedSeeds {
		runNext()
	}
	for extra := 0; extra < extraSeeds && len(total.missing()) > 0 && failed == 0; extra++ {
		runNext()
	}
	t.Logf("%d faults, up to seed %d:\n%v", total.faults(), seed-1, total)
	if missing := total.missing(); len(missing) > 0 && failed == 0 {
		t.Errorf("the simulation never had these: %q", missing)
	}
}

func numberFromEnv(t *testing.T, variable string, fallback uint64) (n uint64, given bool) {
	text := os.Getenv(variable)
	if text == "" {
		return fallback, false
	}
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		t.Fatalf("%s must be a whole number: %v", variable, err)
	}
	return n, true
}

// runSeed simulates one seed in a bubble of its own.
func runSeed(t *testing.T, seed uint64) (_ counts, passed bool) {
	r := newRecorder()
	command := fmt.Sprintf("MOORING_SEED=%d go test -count=20 -failfast -artifacts ./test/simulation", seed)
	describe := func() string { return fmt.Sprintf("seed %d failed:\n%s\nto repeat it: %s", seed, r.report(), command) }
	// A panic in a gateway or an Agent ends the binary without the test's log, so the seed is printed first.
	fmt.Println("running", command)

	// The NATS client and Pebble keep timers and channels in sync.Pools, and using those of
	// an earlier bubble is a fatal error. Two collections empty every pool.
	runtime.GC()
	runtime.GC()

	var dog watchdog
	var watching sync.WaitGroup
	finished := make(chan struct{})
	watching.Go(func() { dog.watch(finished, describe) })
	defer watching.Wait()
	defer close(finished)

	synctest.Test(t, func(*testing.T) {
		done := make(chan struct{})
		defer close(done)
		go dog.tick(done) // synctest.Test waits for it.
		simulate(seed, r)
	})
	if !r.failed() {
		return r.counts, true
	}
	t.Error(describe())
	if err := r.save(filepath.Join(t.ArtifactDir(), fmt.Sprint("seed-", seed))); err != nil {
		t.Error(err)
	}
	return r.counts, false
}
