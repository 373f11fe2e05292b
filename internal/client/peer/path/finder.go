// Package path chooses the way by which one end of a peer connection sends:
// through the relay, or straight to an address of the other end.
//
// All is done by one mechanism, the check: a question that is repeated until it
// is answered. A check of an address punches the hole and proves the address; a
// check of the path in use notices its death; a check through the relay that lists
// this end's addresses invites the other to punch at the same time.
//
// A Finder does no I/O and reads no clock.
package path

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/codec/peerpb"
	"github.com/mooring/mooring/pkg/retry"
)

// Relay stands for the way through the gateway, wherever an address is expected.
var Relay netip.AddrPort

const (
	ms = time.Millisecond

	// The path in use is checked this long after its last answer. The idle
	// interval keeps open a NAT that forgets after five seconds.
	busyInterval = 500 * ms
	idleInterval = 4 * time.Second
	// A check of an address gives up after this many questions.
	maxTries = 8
	// Waits are stretched where a round trip takes longer than this.
	usualRTT = 250 * ms

	// The other end chooses the addresses, which might be a stranger's. So it
	// gets few at once, and a budget for checks of any but the path in use.
	maxAddresses = 4
	checkBurst   = 16
	checkEvery   = 2 * time.Second
)

var (
	addressWaits = []time.Duration{0, 50 * ms, 100 * ms, 250 * ms}
	inUseWaits   = []time.Duration{0, 200 * ms}
	relayWaits   = []time.Duration{0, 250 * ms, 500 * ms}
	inviteWaits  = []time.Duration{0, 2 * time.Second, 4 * time.Second, 8 * time.Second, 15 * time.Second, 30 * time.Second}
)

// Config is what a Finder needs from the handshake.
type Config struct {
	Peer             ID
	SendKey, OpenKey []byte
	Seed             [32]byte // secret: an answer proves an address only if its challenge cannot be guessed
}

// A Packet is a probe to send.
type Packet struct {
	To   netip.AddrPort
	Data []byte
}

// Work is what a Finder wants done.
type Work struct {
	Send []Packet
	// Lost says that the direct path has died. This end's address may have changed.
	Lost bool
	// Resumed says that a path works after a time in which packets may have been lost.
	Resumed bool
}

// A Finder starts on the relay. After any call, call Tick, and again at Next.
type Finder struct {
	config Config
	random *rand.ChaCha8
	budget *rate.Limiter
	own    []netip.AddrPort
	work   Work

	current   netip.AddrPort
	confirmed time.Time // when current last answered
	busy      bool      // it has carried data since

	checks       map[netip.AddrPort]*check
	invites      retry.Timer // runs while relayed
	asked, heard uint64      // the highest numbers of questions
}

type check struct {
	challenge uint64
	invite    bool
	lost      bool
	tries     retry.Timer
}

// NewFinder returns a Finder for a connection that has just worked through the relay.
func NewFinder(now time.Time, config Config) *Finder {
	return &Finder{
		config: config, random: rand.NewChaCha8(config.Seed), budget: rate.NewLimiter(rate.Every(checkEvery), checkBurst),
		confirmed: now, checks: make(map[netip.AddrPort]*check), invites: retry.Timer{Waits: inviteWaits},
	}
}

// Current returns where to send data.
func (f *Finder) Current() netip.AddrPort { return f.current }

// Used notes that data was sent, so that a dead path is noticed soon.
func (f *Finder) Used() { f.busy = true }

// SetAddresses says where this end might be reached.
func (f *Finder) SetAddresses(now time.Time, own []netip.AddrPort) {
	if slices.Equal(own, f.own) {
		return
	}
	f.own = own
	if f.current == Relay {
		f.invites.Reset(now, 0)
	} else {
		f.invite(now)
	}
}

// Receive takes a probe. One that is forged or replayed has no effect.
func (f *Finder) Receive(now time.Time, from netip.AddrPort, packet []byte) {
	p, ok := open(f.config.OpenKey, packet)
	switch {
	case !ok:
		return
	case p.Number == 0:
		f.onAnswer(now, p.Challenge)
	case from == Relay:
		if p.Lost && f.current != Relay {
			f.fallBack(now)
		}
		answer := &peerpb.PeerProbe{Challenge: p.Challenge}
		if len(p.Addresses) > 0 {
			answer.Addresses = format(f.own)
		}
		f.send(Relay, answer)
	case p.Number > f.heard:
		f.heard = p.Number
		f.send(from, &peerpb.PeerProbe{Challenge: p.Challenge})
		if f.prefers(from) { // behind a symmetric NAT, this is the only way to learn the address
			f.checkAddress(now, from)
		}
	}
	if from == Relay {
		for _, text := range p.Addresses[:min(len(p.Addresses), maxAddresses)] {
			if address, err := netip.ParseAddrPort(text); err == nil && f.plausible(address) {
				f.checkAddress(now, address)
			}
		}
	}
}

func (f *Finder) onAnswer(now time.Time, challenge uint64) {
	for to, c := range f.checks {
		if c.challenge != challenge {
			continue
		}
		if to == f.current || to != Relay && f.prefers(to) {
			f.work.Resumed = f.work.Resumed || f.inDoubt()
			f.current, f.confirmed, f.busy = to, now, false
		}
		if f.current != Relay {
			f.invites.Stop()
		}
		delete(f.checks, to)
	}
}

// Tick returns the work due at now, given the connection's round-trip time.
func (f *Finder) Tick(now time.Time, rtt time.Duration) Work {
	if c := f.checks[f.current]; c != nil && c.tries.RunOut(now) {
		f.fallBack(now)
		f.start(now, Relay).lost = true
	}
	if f.invites.Try(now) {
		f.invite(now)
	}
	if f.checks[f.current] == nil && !now.Before(f.nextCheck()) {
		f.start(now, f.current)
	}
	for _, to := range slices.SortedFunc(maps.Keys(f.checks), netip.AddrPort.Compare) {
		switch c := f.checks[to]; {
		case c.tries.RunOut(now):
			delete(f.checks, to)
		case c.tries.Try(now):
			c.tries.Scale = max(1, float64(rtt)/float64(usualRTT))
			f.asked++
			question := &peerpb.PeerProbe{Challenge: c.challenge, Number: f.asked, Lost: c.lost}
			if c.invite {
				question.Addresses = format(f.own)
			}
			f.send(to, question)
		}
	}
	work := f.work
	f.work = Work{}
	return work
}

func (f *Finder) fallBack(now time.Time) {
	delete(f.checks, f.current)
	f.current, f.work.Lost, f.work.Resumed = Relay, true, true
	f.invites.Reset(now, 0)
}

// Next returns when Tick has work again.
func (f *Finder) Next() time.Time {
	times := []time.Time{f.invites.Next()}
	if f.checks[f.current] == nil {
		times = append(times, f.nextCheck())
	}
	for _, c := range f.checks {
		times = append(times, c.tries.Next())
	}
	return slices.MinFunc(slices.DeleteFunc(times, time.Time.IsZero), time.Time.Compare)
}

func (f *Finder) nextCheck() time.Time {
	if f.busy {
		return f.confirmed.Add(busyInterval)
	}
	return f.confirmed.Add(idleInterval)
}

func (f *Finder) invite(now time.Time) {
	if len(f.own) == 0 {
		return
	}
	if c := f.checks[Relay]; c != nil {
		c.invite, c.challenge = true, f.random.Uint64() // a late answer does not count for these addresses
	} else {
		f.start(now, Relay).invite = true
	}
}

func (f *Finder) checkAddress(now time.Time, to netip.AddrPort) {
	if f.checks[to] == nil && (to == f.current || f.budget.AllowN(now, 1)) {
		f.start(now, to)
	}
}

func (f *Finder) start(now time.Time, to netip.AddrPort) *check {
	waits, most := addressWaits, maxTries
	switch to {
	case Relay:
		waits, most = relayWaits, 0 // there is nothing to fall back on
	case f.current:
		waits = inUseWaits
	}
	c := &check{challenge: f.random.Uint64(), tries: retry.Timer{Waits: waits}}
	c.tries.Reset(now, most)
	f.checks[to] = c
	return c
}

func (f *Finder) send(to netip.AddrPort, p *peerpb.PeerProbe) {
	f.work.Send = append(f.work.Send, Packet{to, seal(f.config.SendKey, f.config.Peer, p)})
}

// prefers reports whether to move to an address, should it answer. A path that
// works is left only for one that stays within the local network.
func (f *Finder) prefers(to netip.AddrPort) bool {
	return to != f.current && (f.current == Relay || f.inDoubt() || to.Addr().IsPrivate() && !f.current.Addr().IsPrivate())
}

// inDoubt reports whether the path in use has missed a question.
func (f *Finder) inDoubt() bool {
	c := f.checks[f.current]
	return c != nil && c.tries.Tries() > 1
}

// plausible keeps probes from groups, from link-local addresses, and from this
// host's loopback unless the whole cluster lives there.
func (f *Finder) plausible(address netip.AddrPort) bool {
	ip := address.Addr()
	if ip.IsLoopback() {
		return slices.ContainsFunc(f.own, func(own netip.AddrPort) bool { return own.Addr().IsLoopback() })
	}
	return len(f.own) > 0 && ip.IsGlobalUnicast() && address.Port() != 0
}
