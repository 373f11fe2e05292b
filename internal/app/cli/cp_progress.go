package cli

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// A copyProgress is the progress bar of cp. It redraws on a timer, so that a stall or a change of path is visible.
type copyProgress struct {
	out  *output
	peer *peerConn

	done, size atomic.Int64
	start      sync.Once
	drawing    sync.WaitGroup
	stopped    chan struct{}
}

// set records the progress. The first call starts the drawing.
func (p *copyProgress) set(done, size int64) {
	p.done.Store(done)
	p.size.Store(size)
	p.start.Do(func() { p.drawing.Go(func() { p.drawLoop(done) }) })
}

// drawLoop draws the bar until stop is called. The rate leaves out the bytes that an earlier run had copied.
func (p *copyProgress) drawLoop(resumed int64) {
	began := time.Now()
	bar := progressBar{out: p.out, drawn: began}
	defer bar.end()
	for last := false; !last; {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-p.stopped:
			last = true
		}
		done, size := p.done.Load(), p.size.Load()
		percent := 100
		if done < size {
			percent = int(100 * float64(done) / float64(size))
		} else if !last {
			percent = 99 // the file has yet to be checked and synced
		}
		rate := float64(done-resumed) / max(time.Since(began), time.Millisecond).Seconds()
		label := fmt.Sprintf("%3d%% of %s, %s/s, %v", percent, byteSize(size), byteSize(int64(rate)), p.peer.path())
		bar.draw(percent, 100, label)
	}
}

func (p *copyProgress) stop() {
	close(p.stopped)
	p.drawing.Wait()
}

// byteSize returns "512 B" or "1.5 MiB".
func byteSize(n int64) string {
	if n < 1024 {
		return fmt.Sprint(n, " B")
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}
