package cli

import (
	"fmt"
	"time"

	"github.com/mooring/mooring/internal/app/activemq"
	"github.com/mooring/mooring/internal/common/text"
)

// An importProgress prints the progress and the results of an import.
// Its bar counts queues, because OpenWire does not tell how many messages a queue holds.
type importProgress struct {
	out          *output
	bar          progressBar
	done, queues int
	total        activemq.Report // the sums of the finished queues
}

func newImportProgress(out *output, queues int) *importProgress {
	return &importProgress{out: out, bar: progressBar{out: out, drawn: time.Now()}, queues: queues}
}

// show draws the state of the queue that is being moved.
func (p *importProgress) show(r activemq.Report) {
	// On a tty the bar is written as it is, and must fit one line.
	label := fmt.Sprintf("%d/%d %.22s: %d moved", p.done+1, p.queues, text.Escape(r.Queue), r.Moved)
	p.bar.draw(p.done, p.queues, label)
}

// finish prints the result for one queue.
func (p *importProgress) finish(r activemq.Report) error {
	p.done++
	p.total.Moved += r.Moved
	p.total.NonPersistent += r.NonPersistent
	p.total.TemporaryReplyTo += r.TemporaryReplyTo

	object := map[string]any{"queue": r.Queue, "to": r.To, "moved": r.Moved, "already_stored": r.AlreadyStored, "drained": r.Err == nil}
	line := fmt.Sprintf("%s: moved %s", r.Queue, plural(r.Moved, "message"))
	if r.AlreadyStored > 0 {
		line += fmt.Sprintf(", and removed %d that an earlier run had stored", r.AlreadyStored)
	}
	if r.Err != nil {
		object["error"] = r.Err.Error()
		line += ", and stopped"
	}
	p.bar.clear()
	return p.out.result(object, line)
}

// end prints the totals, and what the user should know about them.
func (p *importProgress) end() {
	p.out.notice("moved %s from %s", plural(p.total.Moved, "message"), plural(p.done, "queue"))
	if n := p.total.NonPersistent; n > 0 {
		p.out.notice("non-persistent, and so lost if the gateway restarts: %s", plural(n, "message"))
	}
	if n := p.total.TemporaryReplyTo; n > 0 {
		p.out.notice("with a temporary reply-to in ActiveMQ, which no reply will reach: %s", plural(n, "message"))
	}
	p.out.notice("scheduled messages and durable subscriptions are not moved; keep ActiveMQ until they are done with")
}
