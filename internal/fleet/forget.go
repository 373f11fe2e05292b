package fleet

import (
	"context"
	"time"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/fleet/presence"
)

const (
	// The names are counted every countInterval, and their ages are looked at every ageInterval.
	countInterval = time.Second
	ageInterval   = time.Minute
	// startGrace is how long a gateway runs before it forgets a name for its age. The name may have been
	// absent only because the gateway was, and after an upgrade its owner needs time to register it.
	startGrace = 24 * time.Hour
	// forgetBatch is how many mailboxes the queues are asked about at once.
	forgetBatch = 256
)

// forgetAbsent forgets the unregistered names that have been offline too long, or that are too many, until ctx ends.
func (p *Partition) forgetAbsent(ctx context.Context) {
	settings := p.host.Settings
	limit := (settings.MaxUnregistered + p.partitions - 1) / p.partitions
	var swept time.Time
	left := 0 // how many names the last sweep left
	for await.Sleep(ctx, countInterval) {
		count := p.Table.Unregistered()
		// If the names that are over the limit hold mail or are online, a sweep each second would only waste time.
		grown := count > limit && count > left
		interval := ageInterval
		if settings.ForgetAfter > 0 {
			interval = min(interval, settings.ForgetAfter/2)
		}
		if count > 0 && (grown || time.Since(swept) >= interval) {
			p.sweep(ctx, limit)
			swept = time.Now()
			left = p.Table.Unregistered()
		}
	}
}

// sweep forgets the longest absent names, until the rest are within both limits.
func (p *Partition) sweep(ctx context.Context, limit int) {
	var tooOld time.Time // Names that have been absent since before this are forgotten whatever their number.
	if after := p.host.Settings.ForgetAfter; after > 0 && time.Since(p.host.started) >= min(after, startGrace) {
		tooOld = time.Now().Add(-after)
	}
	before := tooOld
	if p.Table.Unregistered() > limit {
		before = time.Now()
	}
	p.forget(ctx, p.Table.Absent(before), limit, tooOld)
	if withSOS := p.Table.AbsentWithSOS(); len(withSOS) > limit { // They go only if they are too many by themselves.
		p.forget(ctx, withSOS[:len(withSOS)-limit], limit, time.Time{})
	}
}

// forget forgets, in their order, those of some names that are over the limit or too old.
func (p *Partition) forget(ctx context.Context, absent []presence.Absence, limit int, tooOld time.Time) {
	for {
		excess := p.Table.Unregistered() - limit
		var batch []string
		for len(absent) > 0 && len(batch) < forgetBatch && (len(batch) < excess || absent[0].Since.Before(tooOld)) {
			batch = append(batch, absent[0].Name)
			absent = absent[1:]
		}
		if len(batch) == 0 {
			return
		}
		withoutMail := make(chan []string, 1)
		p.queues.DeleteEmptyMailboxes(batch, func(deleted []string) { withoutMail <- deleted })
		select {
		case batch = <-withoutMail:
		case <-ctx.Done():
			return
		}
		for _, terminal := range batch {
			if p.Table.Forget(terminal) {
				p.host.forgotten.Inc()
			}
		}
	}
}
