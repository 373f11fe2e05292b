// Package gctune tunes the garbage collector to keep a server's memory close to its live heap,
// as long as that costs little processor time.
//
// By default Go lets the heap grow to twice its live size between collections. That suits a busy
// server, but wastes memory in one whose fleet has connected and now only sends pings.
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
	// smallHeap is an amount of memory too small to be worth any work. The other thresholds are multiples of it.
	smallHeap = 8 << 20
	// largeHeap is the live heap of a deep backlog or a large fleet, which must not be allowed to double.
	largeHeap = 8 * smallHeap
	// busyRate is the allocation rate, in bytes a second, above which the server counts as busy.
	busyRate = 4 * smallHeap

	// cpuShare is how much of one core the collector may use before it is made to run less often.
	cpuShare = 0.1
	// maxBudget and minBudget bound tuner.cpuBudget, in seconds.
	maxBudget = 1
	minBudget = -10
)

// Run tunes the collector until ctx ends. It affects the whole process, so only a program's main
// code should call it, not a library. It does nothing if the operator has set GOGC.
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
	t := tuner{cpuBudget: maxBudget}
	percent := 100
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		metrics.Read(samples)
		allocated := samples[0].Value.Uint64()
		live := samples[1].Value.Uint64()
		gcSeconds := samples[2].Value.Float64() - samples[3].Value.Float64() // marking on an idle core costs nothing
		next := t.percent(gcSeconds, allocated-t.allocatedAtTick, live)
		if next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
		if t.trimDue(allocated, live) {
			// A sync.Pool releases its buffers only at the second collection, which FreeOSMemory runs.
			runtime.GC()
			debug.FreeOSMemory()
		}
	}
}

// A tuner makes Run's decisions. Call percent and then trimDue, once a second.
type tuner struct {
	gcSeconds       float64 // the collector's total processor time at the last tick
	cpuBudget       float64 // the processor time that it may still use; negative if it has exceeded cpuShare
	allocatedAtTick uint64  // the total bytes allocated, at the last tick
	allocatedAtTrim uint64  // the total bytes allocated, at the last trim
}

// percent returns the value for GOGC, given the collector's total processor time, the allocation rate
// in bytes a second, and the live heap. A low value also packs long-lived objects more densely. That
// cannot be done afterwards, because Go's collector does not move objects.
func (t *tuner) percent(gcSeconds float64, rate, live uint64) int {
	used := gcSeconds - t.gcSeconds
	t.gcSeconds = gcSeconds
	t.cpuBudget = max(min(t.cpuBudget+cpuShare-used, maxBudget), minBudget)
	busy := t.cpuBudget < 0 || rate > busyRate // the rate reveals a burst of load before the budget does
	switch {
	case busy && live > largeHeap:
		return 75
	case busy, live < smallHeap:
		return 100
	case live < 2*smallHeap:
		return 50
	}
	return 25
}

// trimDue reports whether to return free memory to the operating system now. A trim costs time in
// proportion to the live heap, so it waits until enough garbage has been allocated to be worth that.
// It also waits for a second so quiet that, at that rate, the next trim would be 25 s away.
func (t *tuner) trimDue(allocated, live uint64) bool {
	threshold := max(live/4, smallHeap)
	quiet := allocated-t.allocatedAtTick < threshold/25
	t.allocatedAtTick = allocated
	if !quiet || allocated-t.allocatedAtTrim < threshold {
		return false
	}
	t.allocatedAtTrim = allocated
	return true
}
