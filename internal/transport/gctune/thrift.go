// Package gctune keeps a server's memory close to what is live, where that is cheap.
//
// Go keeps as much again as is live, ready for garbage to come. That suits a busy
// server, and is waste in one whose fleet has connected and now only pings.
package gctune

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// slack is too little memory to be worth any work.
	slack = 8 << 20
	// share is how much of one core the collector may take before it gets more room.
	share = 0.1
)

// Run tends the whole process until ctx ends, so it is for a program to call and
// not a library. It leaves alone one whose operator has set GOGC.
func Run(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/cpu/classes/gc/total:cpu-seconds"}, {Name: "/cpu/classes/gc/mark/idle:cpu-seconds"},
	}
	l := ledger{allowance: 1}
	for percent := 100; ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		if next := l.percent(samples[2].Value.Float64()-samples[3].Value.Float64(), allocated-l.looked, live); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
		if l.trimDue(allocated, live) {
			runtime.GC() // pools let go of their buffers only with the second
			debug.FreeOSMemory()
		}
	}
}

// A ledger is asked once a second.
type ledger struct {
	collecting      float64 // the collector's seconds so far
	allowance       float64 // those that it has in hand, or owes
	looked, trimmed uint64  // how much had been allocated at the last look and the last trim
}

// percent returns the room for garbage, which comes at a pace in bytes a second.
// With less of it, what stays is also packed
// more tightly, and Go cannot do that later.
func (l *ledger) percent(collecting float64, pace, live uint64) int {
	l.allowance = max(min(l.allowance+share-(collecting-l.collecting), 1), -10)
	l.collecting = collecting
	busy := l.allowance < 0 || pace > 4*slack // the second before it shows in the allowance
	switch {
	case busy && live > 8*slack: // a deep backlog or a large fleet, which is not to double
		return 75
	case busy, live < slack:
		return 100
	case live < 2*slack:
		return 50
	}
	return 25
}

// trimDue reports whether to give memory back. A trim's cost goes with what is live, so it
// waits for garbage worth that, and for a second so calm that the next is 25 s away at that pace.
func (l *ledger) trimDue(allocated, live uint64) bool {
	worth := max(live/4, slack)
	calm := allocated-l.looked < worth/25
	l.looked = allocated
	if !calm || allocated-l.trimmed < worth {
		return false
	}
	l.trimmed = allocated
	return true
}
