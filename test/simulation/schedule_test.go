package simulation

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// faultsPerSeed is how many faults one run tries. Runs are short so that a failure is easy to read.
const faultsPerSeed = 40

// injectFaults returns once all of the run's faults have ended. The seed alone decides
// each fault's kind, start, length and target, whatever the gateways and Agents do.
func (w *world) injectFaults() {
	var running sync.WaitGroup
	defer running.Wait()
	for _, kind := range w.dealFaults() {
		time.Sleep(faultGap(w.random))
		length, random := faultLength(w.random), split(w.random)
		running.Go(func() {
			began := time.Now()
			fault := kind.inject(w, random)
			if fault == nil {
				return
			}
			w.recorder.recordFault(began, kind.name, fault.target, time.Since(began)+length)
			time.Sleep(length)
			fault.undo()
		})
	}
}

// dealFaults returns every kind that applies to this world at least once, in random order.
func (w *world) dealFaults() []faultKind {
	excluded := embedded
	if w.nats == nil {
		excluded = clustered
	}
	kinds := slices.DeleteFunc(slices.Clone(faultKinds), func(k faultKind) bool { return k.needs == excluded })
	deck := slices.Clone(kinds)
	for len(deck) < faultsPerSeed {
		deck = append(deck, pick(w.random, kinds))
	}
	w.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

// faultGap returns the time from one fault's start to the next. Faults come in groups
// that overlap, with time between the groups for service to come back.
func faultGap(random *rand.Rand) time.Duration {
	switch random.IntN(3) {
	case 0:
		return between(random, 0, 50*time.Millisecond)
	case 1:
		return between(random, 0, time.Second)
	}
	return between(random, time.Second, 10*time.Second)
}

// faultLength is mostly too short for anything to time out. Some faults outlast a grace,
// a lease or a connection, and a few outlast every timeout.
func faultLength(random *rand.Rand) time.Duration {
	switch n := random.IntN(20); {
	case n < 9:
		return between(random, 10*time.Millisecond, time.Second)
	case n < 19:
		return between(random, time.Second, 8*time.Second)
	}
	return between(random, 8*time.Second, 25*time.Second)
}
