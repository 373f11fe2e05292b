package balancer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	reportEvery    = time.Second
	firstReportGap = 25 * time.Millisecond // doubles up to reportEvery, in case the balancer is still starting
	resolveTimeout = 2 * time.Second
	warnAfter      = 5 * time.Second // without a receipt, a balancer counts as down
)

func newSigner(key *token.Key) noise.Signer { return noise.NewSigner(key, "load reports") }

// ReporterConfig is what a Reporter is made from. The fields down to Load are required.
type ReporterConfig struct {
	Key       *token.Key
	Balancers []string // HOST[:PORT]; a name is resolved for every report, to all its addresses
	Role      Role
	Address   string // the advertised "host:port"
	// Load is called for every report, possibly from several goroutines.
	Load func() (load uint64, draining bool)

	// OnReceipt is called with the servers that a balancer knows, possibly from several goroutines.
	OnReceipt func(*serverpb.LoadReceipt)
	Logger    *slog.Logger
	Network   socket.Network // nil for the operating system's
}

// A Reporter runs in a login server or a gateway, and reports that server's load to every balancer.
type Reporter struct {
	cfg    ReporterConfig
	signer noise.Signer
	known  atomic.Bool // some balancer has confirmed a report
	counts sync.Map    // the *wire.Counts of each balancer's latest receipt, by the balancer's address
}

// NewReporter checks cfg and returns a Reporter, which starts to report when Run is called.
func NewReporter(cfg ReporterConfig) (*Reporter, error) {
	if len(cfg.Balancers) == 0 {
		return nil, errors.New("no balancer to report to; give the address of at least one")
	}
	if _, _, err := socket.Split(cfg.Address); err != nil {
		return nil, fmt.Errorf("advertised address: %w", err)
	}
	balancers := make([]string, len(cfg.Balancers))
	for i, b := range cfg.Balancers {
		var err error
		if balancers[i], err = socket.WithPort(b, uint16(DefaultSettings().Port)); err != nil {
			return nil, fmt.Errorf("balancer: %w", err)
		}
	}
	cfg.Balancers = balancers
	cfg.Network = socket.OrOS(cfg.Network)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	return &Reporter{cfg: cfg, signer: newSigner(cfg.Key)}, nil
}

// Ready returns nil once a balancer has confirmed a report, and so hands out this server.
func (r *Reporter) Ready() error {
	if !r.known.Load() {
		return fmt.Errorf("no balancer has answered at %s; check that one runs there, with the same key",
			strings.Join(r.cfg.Balancers, ", "))
	}
	return nil
}

// Balancers returns the balancers that have answered in the last few seconds.
func (r *Reporter) Balancers() (servers []*wire.Server) {
	for _, balancer := range r.cfg.Balancers {
		stored, _ := r.counts.Load(balancer)
		if counts, _ := stored.(*wire.Counts); time.Since(time.UnixMilli(counts.GetTime())).Abs() < warnAfter {
			servers = append(servers, &wire.Server{Role: "balancer", Address: balancer, Counts: counts})
		}
	}
	return servers
}

// Run reports until ctx ends. It then tells the balancers that the server is draining, and returns nil.
func (r *Reporter) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	for _, balancer := range r.cfg.Balancers {
		wg.Go(func() { r.reportTo(ctx, balancer) })
	}
	wg.Wait()
	return nil
}

// reportTo reports to one balancer until ctx ends.
func (r *Reporter) reportTo(ctx context.Context, balancer string) {
	var addrs []netip.AddrPort
	var stamp int64
	report := func(leaving bool) *serverpb.LoadReport {
		load, draining := r.cfg.Load()
		stamp = nextStamp(stamp, time.Now())
		return &serverpb.LoadReport{
			Time: stamp, Role: string(r.cfg.Role), Address: r.cfg.Address, Load: load, Draining: draining || leaving,
		}
	}
	warnings := rate.Sometimes{Interval: time.Minute}
	lastHeard := time.Now()
	for gap := firstReportGap; ctx.Err() == nil; gap = min(2*gap, reportEvery) {
		lookup, cancel := context.WithTimeout(ctx, resolveTimeout)
		found, resolveErr := socket.Resolve(lookup, balancer)
		cancel()
		if resolveErr == nil { // otherwise keep using the last known addresses
			addrs = found
		}
		round, cancel := context.WithTimeout(ctx, gap)
		answered, err := r.exchange(round, balancer, addrs, report(false))
		<-round.Done()
		cancel()
		if answered {
			gap = reportEvery
			lastHeard = time.Now()
		} else if time.Since(lastHeard) > warnAfter {
			warnings.Do(func() {
				r.cfg.Logger.Warn("balancer does not answer; check that it runs, with the same key",
					"balancer", balancer, "err", cmp.Or(resolveErr, err))
			})
		}
	}
	for range 2 { // the last report is sent twice, since no later one makes up for its loss
		_, _ = r.exchange(ctx, balancer, addrs, report(true))
	}
}

// nextStamp returns the time to put in a report. Stamps rise, so that a balancer can recognise a
// replay, unless the clock has been set so far back that no balancer would accept a later stamp.
func nextStamp(last int64, now time.Time) int64 {
	if noise.WithinSkew(last+1, now) {
		return max(last+1, now.UnixNano())
	}
	return now.UnixNano()
}

// exchange sends one report, and reads receipts until ctx ends. Each report uses a new socket, so
// that one stale entry in a firewall's connection tracking cannot block every report.
func (r *Reporter) exchange(
	ctx context.Context, balancer string, addrs []netip.AddrPort, report *serverpb.LoadReport,
) (answered bool, err error) {
	conn, err := r.cfg.Network.ListenUDP(netip.AddrPort{})
	if err != nil {
		return false, err
	}
	defer conn.Close()
	id := rand.Uint64()
	request := r.signer.Sign(wire.DatagramSigned, id, report, wire.MaxDatagram)
	for _, addr := range addrs {
		err = errors.Join(err, conn.Write(request, socket.Path{Remote: addr}))
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	buf := make([]byte, socket.BufferSize)
	for {
		n, _, readErr := conn.Read(buf)
		if readErr != nil {
			return answered, err
		}
		var receipt serverpb.LoadReceipt
		d, parseErr := wire.ParseDatagram(buf[:n])
		if parseErr != nil || d.Kind != wire.DatagramReceipt || d.ID != id || r.signer.Verify(buf[:n], &receipt) != nil {
			continue
		}
		if r.cfg.OnReceipt != nil {
			r.cfg.OnReceipt(&receipt)
		}
		counts := &wire.Counts{Time: time.Now().UnixMilli()}
		if len(addrs) == 1 { // the totals of several balancers under one name would be mixed up
			counts.Requests = receipt.Requests
		}
		r.counts.Store(balancer, counts)
		answered = true
		r.known.Store(true)
	}
}
