package transport

import "time"

// A connection becomes busy after busyWakes reads that each came within busyGap of the one before.
// It stays busy until a busyPeriod has fewer reads than that pace would give.
const (
	busyWakes  = 4
	busyGap    = 50 * time.Millisecond
	busyPeriod = 500 * time.Millisecond
)

// Posted tasks go before a blocking read. But after maxSkippedReads in a row, the
// socket is read for up to briefRead, so that a steady stream of tasks cannot starve it.
const (
	maxSkippedReads = 200
	briefRead       = time.Millisecond
)

// epoch lets a time be stored in eight bytes.
var epoch = time.Now()

// activity decides whether a connection is busy. A busy connection keeps its Receiver and blocks on
// its socket, which answers sooner than the poller can. Any other is parked between reads.
type activity struct {
	// since is when the last read was made or, while busy, when the current period began. It counts from epoch.
	since time.Duration
	// reads counts the quick reads in a row or, while busy, the reads of the current period.
	reads   int32
	busy    bool
	skipped uint8 // blocking reads in a row
}

// countWake notes a read of a parked connection, and reports whether that has made it busy.
func (a *activity) countWake() bool {
	now := time.Since(epoch)
	a.reads++
	if now-a.since >= busyGap {
		a.reads = 0
	}
	a.since = now
	a.busy = a.reads >= busyWakes
	return a.busy
}

// nextRead says whether to make a blocking read now, and its deadline. The zero time means none.
func (a *activity) nextRead(tasksWaiting bool) (deadline time.Time, mayRead bool) {
	if tasksWaiting && a.skipped < maxSkippedReads {
		a.skipped++
		return time.Time{}, false
	}
	a.skipped = 0
	switch {
	case tasksWaiting:
		deadline = time.Now().Add(briefRead)
	case a.busy:
		deadline = epoch.Add(a.since + busyPeriod)
	}
	return deadline, true
}

// calmedDown starts a new period if the current one is over, and reports whether the connection has just ceased to be busy.
func (a *activity) calmedDown() bool {
	now := time.Since(epoch)
	if !a.busy || now-a.since < busyPeriod {
		return false
	}
	*a = activity{since: now, busy: a.reads > int32(busyPeriod/busyGap)}
	return !a.busy
}
