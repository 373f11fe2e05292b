package await

import (
	"testing"
	"testing/synctest"
	"time"
)

func always() bool { return true }

func TestACallerWaitsItsTurnForAsLongAsTheStoreMakesProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(10, time.Second)
		b.Acquire(10, always)
		go func() {
			for range 10 {
				time.Sleep(900 * time.Millisecond)
				b.Release(1)
			}
		}()
		began := time.Now()
		if !b.Acquire(99, always) || time.Since(began) != 9*time.Second {
			t.Errorf("it gave up, or went on, after %v", time.Since(began))
		}
	})
}

func TestOnlyTheFirstCallerWaitsForAStalledStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(10, time.Second)
		b.Acquire(10, always)
		began := time.Now()
		if b.Acquire(1, always) || b.Acquire(2, always) || time.Since(began) != time.Second {
			t.Fatalf("two refusals took %v", time.Since(began))
		}
		b.Release(1)
		if !b.Acquire(1, always) {
			t.Error("it is still refused after a release")
		}
	})
}

func TestCallersKeepTheirPlacesAndOneThatIsNotWantedLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, served := NewBudget(1, time.Second), make(chan int, 10)
		b.Acquire(1, always)
		for n := range 5 {
			go func() {
				if b.Acquire(1, func() bool { return n != 2 }) {
					served <- n
				}
			}()
			time.Sleep(100 * time.Millisecond)
		}
		for _, want := range []int{0, 1, 3, 4} {
			b.Release(1)
			if got := <-served; got != want {
				t.Errorf("caller %d was served, want %d", got, want)
			}
			time.Sleep(900 * time.Millisecond)
		}
	})
}
