package await

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestACallerWaitsItsTurnForAsLongAsTheStoreMakesProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(10, time.Second)
		b.Acquire(10)
		go func() {
			for range 10 {
				time.Sleep(900 * time.Millisecond)
				b.Release(1)
			}
		}()
		began := time.Now()
		if !b.Acquire(99) || time.Since(began) != 9*time.Second {
			t.Errorf("it gave up, or went on, after %v", time.Since(began))
		}
	})
}

func TestOnlyTheFirstCallerWaitsForAStalledStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(10, time.Second)
		b.Acquire(10)
		began := time.Now()
		if b.Acquire(1) || b.Acquire(2) || time.Since(began) != time.Second {
			t.Fatalf("two refusals took %v", time.Since(began))
		}
		b.Release(1)
		if !b.Acquire(1) {
			t.Error("it is still refused after a release")
		}
	})
}
