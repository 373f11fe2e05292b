// Package path chooses the route on which one end of a peer connection sends: through the gateway's
// relay, or directly to an address of the other end.
//
// It has one mechanism, the check: a probe that is repeated until it is answered. Checks serve
// three purposes:
//
//   - A check of a new address punches a hole in the NAT, and proves that the address works.
//   - A check of the path in use notices when that path fails.
//   - A check through the relay can list this end's addresses. Such an invitation makes the other
//     end punch at the same time.
//
// A [Finder] does no I/O and reads no clock. Package peer drives it.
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

// Relay stands for the route through the gateway, wherever an address is expected.
var Relay netip.AddrPort

const (
	ms = time.Millisecond

	// The path in use is checked this long after its last answer. The idle
	// interval keeps open a NAT that forgets after five seconds.
	busyInterval = 500 * ms
	idleInterval = 4 * time.Second
	// A check of an address gives up after this many probes.
	maxTries = 8
	// Waits are stretched where a round trip takes longer than this.
	usualRTT = 250 * ms

	// The other end chooses the addresses to check, and could name a third party's. So only a few
	// are taken from one probe, and checks of any path but the one in use are rate-limited.
	maxAddresses = 4
	checkBurst   = 16
	checkEvery   = 2 * time.Second
)

// The waits before each probe of a check, by what is checked, and before each invitation.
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

// Work is what the Finder's driver must do.
type Work struct {
	Send []Packet
	// Lost says that the direct path has failed. This end's address may have changed.
	Lost bool
	// Resumed says that a path works after a time in which packets may have been lost.
	Resumed bool
}

// A Finder chooses the path of one connection, and starts on the relay. Call Tick after any other
// method that changes it, and at the time that Next returns.
type Finder struct {
	config Config
	random *rand.ChaCha8
	budget *rate.Limiter    // for checks of addresses other than current
	own    []netip.AddrPort // this end's addresses
	work   Work

	current   netip.AddrPort // the path in use
	confirmed time.Time      // when current last answered
	busy      bool           // current has carried data since then

	checks       map[netip.AddrPort]*check
	invites      retry.Timer // runs while current is Relay
	lastSent     uint64      // the number of the last probe sent
	lastReceived uint64      // the highest number received on a direct path; lower ones are replays
}

type check struct {
	challenge uint64 // random; the answer repeats it
	invite    bool   // its probes list this end's addresses
	lost      bool   // its probes say that this end has given up the direct path
	tries     retry.Timer
}

// NewFinder returns a Finder for a connection that has just worked through the relay.
func NewFinder(now time.Time, config Config) *Finder {
	return &Finder{
		config:    config,
		random:    rand.NewChaCha8(config.Seed),
		budget:    rate.NewLimiter(rate.Every(checkEvery), checkBurst),
		confirmed: now,
		checks:    make(map[netip.AddrPort]*check),
		invites:   retry.Timer{Waits: inviteWaits},
	}
}

// Current returns where to send data.
func (f *Finder) Current() netip.AddrPort { return f.current }

// Used records that data was sent. The path is then checked more often, so that a failure is noticed soon.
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

// Receive handles a probe or an answer. One that is forged or replayed has no effect.
func (f *Finder) Receive(now time.Time, from netip.AddrPort, packet []byte) {
	p, ok := open(f.config.OpenKey, packet)
	switch {
	case !ok:
		return
	case p.Number == 0: // only answers have no number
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
	case p.Number > f.lastReceived:
		f.lastReceived = p.Number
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

// onAnswer ends the check with the given challenge, and moves to its path if that is preferred.
func (f *Finder) onAnswer(now time.Time, challenge uint64) {
	for to, c := range f.checks {
		if c.challenge != challenge {
			continue
		}
		if to == f.current || (to != Relay && f.prefers(to)) {
			f.work.Resumed = f.work.Resumed || f.missedAnswer()
			f.current = to
			f.confirmed = now
			f.busy = false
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
		f.startCheck(now, Relay).lost = true
	}
	if f.invites.Try(now) {
		f.invite(now)
	}
	if f.checks[f.current] == nil && !now.Before(f.nextCheck()) {
		f.startCheck(now, f.current)
	}
	for _, to := range slices.SortedFunc(maps.Keys(f.checks), netip.AddrPort.Compare) {
		switch c := f.checks[to]; {
		case c.tries.RunOut(now):
			delete(f.checks, to)
		case c.tries.Try(now):
			c.tries.Scale = max(1, float64(rtt)/float64(usualRTT))
			f.lastSent++
			request := &peerpb.PeerProbe{Challenge: c.challenge, Number: f.lastSent, Lost: c.lost}
			if c.invite {
				request.Addresses = format(f.own)
			}
			f.send(to, request)
		}
	}
	work := f.work
	f.work = Work{}
	return work
}

// fallBack gives up the direct path, returns to the relay, and starts to invite again.
func (f *Finder) fallBack(now time.Time) {
	delete(f.checks, f.current)
	f.current = Relay
	f.work.Lost = true
	f.work.Resumed = true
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

// nextCheck returns when the path in use is to be checked again.
func (f *Finder) nextCheck() time.Time {
	if f.busy {
		return f.confirmed.Add(busyInterval)
	}
	return f.confirmed.Add(idleInterval)
}

// invite sends this end's addresses through the relay.
func (f *Finder) invite(now time.Time) {
	if len(f.own) == 0 {
		return
	}
	if c := f.checks[Relay]; c != nil {
		c.invite = true
		c.challenge = f.random.Uint64() // a late answer to an earlier probe does not confirm these addresses
	} else {
		f.startCheck(now, Relay).invite = true
	}
}

func (f *Finder) checkAddress(now time.Time, to netip.AddrPort) {
	if f.checks[to] == nil && (to == f.current || f.budget.AllowN(now, 1)) {
		f.startCheck(now, to)
	}
}

func (f *Finder) startCheck(now time.Time, to netip.AddrPort) *check {
	waits, limit := addressWaits, maxTries
	switch to {
	case Relay:
		waits, limit = relayWaits, 0 // there is nothing to fall back on
	case f.current:
		waits = inUseWaits
	}
	c := &check{challenge: f.random.Uint64(), tries: retry.Timer{Waits: waits}}
	c.tries.Reset(now, limit)
	f.checks[to] = c
	return c
}

func (f *Finder) send(to netip.AddrPort, p *peerpb.PeerProbe) {
	f.work.Send = append(f.work.Send, Packet{To: to, Data: seal(f.config.SendKey, f.config.Peer, p)})
}

// prefers reports whether to move to an address if that answers. A direct path that works is left
// only for one that stays within the local network.
func (f *Finder) prefers(to netip.AddrPort) bool {
	moreLocal := to.Addr().IsPrivate() && !f.current.Addr().IsPrivate()
	return to != f.current && (f.current == Relay || f.missedAnswer() || moreLocal)
}

// missedAnswer reports whether a probe of the path in use has gone unanswered.
func (f *Finder) missedAnswer() bool {
	c := f.checks[f.current]
	return c != nil && c.tries.Tries() > 1
}

// plausible reports whether an address that the other end has named may be probed. Multicast and
// link-local addresses may not. Loopback may only if this end's own address is on loopback too.
func (f *Finder) plausible(address netip.AddrPort) bool {
	ip := address.Addr()
	if ip.IsLoopback() {
		return slices.ContainsFunc(f.own, func(own netip.AddrPort) bool { return own.Addr().IsLoopback() })
	}
	return len(f.own) > 0 && ip.IsGlobalUnicast() && address.Port() != 0
}
