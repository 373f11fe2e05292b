package stream

import (
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mooring/mooring/internal/transport/poller"
)

// A parker treats its connection as the gateway treats a link.
type parker struct {
	*testing.T
	conn      *Conn
	spot      *poller.Spot
	receivers atomic.Int32
	received  int // unguarded, so the race detector sees each hand-over
	ended     chan error
}

func (p *parker) Wake() { go p.receive() }

func (p *parker) receive() {
	if p.receivers.Add(1) != 1 {
		p.Error("two Receivers at once, or one after the end")
	}
	err := p.conn.ReceiveWhileBusy(func(data []byte) error {
		for _, b := range data {
			p.received++
			if b != byte(p.received) {
				return errors.New("a byte is out of place")
			}
		}
		return nil
	})
	if err == nil {
		p.receivers.Add(-1)
		p.spot.Park()
		return
	}
	p.spot.Leave()
	p.conn.socket.Close()
	p.ended <- err
}

// Descriptors are reused all the while, so late events meet new owners too.
func TestParkingWakingAndClosingAtOnce(t *testing.T) {
	lot, err := poller.NewLot(2)
	check(t, err)
	defer lot.Close()
	var players sync.WaitGroup
	for seed := range uint64(8) {
		players.Go(func() {
			dice := rand.New(rand.NewPCG(seed, 0))
			for range 250 {
				playOneLink(t, lot, dice.IntN(12), dice.IntN(3) == 0, dice.IntN(20))
			}
		})
	}
	players.Wait()
}

func playOneLink(t *testing.T, lot *poller.Lot, writes int, hangsUp bool, yields int) {
	near, far := tcpPair(t)
	defer far.Close()
	p := &parker{T: t, conn: NewConn(near, nil), ended: make(chan error, 1)}
	p.spot = lot.Reserve(near, p)
	p.Wake()
	var sides sync.WaitGroup
	defer sides.Wait()
	sides.Go(func() {
		for i := range writes {
			_, _ = far.Write([]byte{byte(i + 1)}) // the other side may have closed
			runtime.Gosched()
		}
		if hangsUp {
			far.Close()
		}
	})
	for i := 0; i < 2 && !hangsUp; i++ {
		sides.Go(func() {
			for range yields {
				runtime.Gosched()
			}
			p.conn.Interrupt()
			p.spot.Rouse()
		})
	}
	switch err := <-p.ended; {
	case hangsUp && (!errors.Is(err, io.EOF) || p.received != writes):
		t.Errorf("%d of %d bytes, and then %v", p.received, writes, err)
	case !hangsUp && !errors.Is(err, ErrInterrupted):
		t.Errorf("an interrupted link ended with %v", err)
	}
}
