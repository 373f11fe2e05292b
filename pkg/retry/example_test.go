package retry_test

import (
	"fmt"
	"time"

	"github.com/mooring/mooring/pkg/retry"
)

// A request that is never answered is sent four times, and then given up.
func ExampleTimer() {
	timer := retry.Timer{Waits: []time.Duration{0, 2 * time.Second, 4 * time.Second}}
	start := time.Now()
	timer.Reset(start, 4)
	// A real program would wait until timer.Next(), or until an answer comes.
	for now := timer.Next(); timer.Try(now); now = timer.Next() {
		fmt.Println("try", timer.Tries(), "at", now.Sub(start))
	}
	fmt.Println("run out at", timer.Next().Sub(start), timer.RunOut(timer.Next()))
	// Output:
	// try 1 at 0s
	// try 2 at 2s
	// try 3 at 6s
	// try 4 at 10s
	// run out at 14s true
}

// A Timer can be asked at any time. A caller that comes late gets one try, and the next wait counts from then.
func ExampleTimer_Try() {
	timer := retry.Timer{Waits: []time.Duration{time.Second}}
	start := time.Now()
	timer.Reset(start, 0) // no limit on tries

	late := start.Add(time.Minute)
	fmt.Println(timer.Try(start), timer.Try(late), timer.Try(late))
	fmt.Println("next try at", timer.Next().Sub(start))
	// Output:
	// false true false
	// next try at 1m1s
}
