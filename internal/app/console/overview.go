package console

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	sampleEvery = 2 * time.Second
	maxSamples  = 450 // a quarter of an hour
)

// rates are events a second.
type rates struct {
	Logins     float64 `json:"logins"`
	Heartbeats float64 `json:"heartbeats"`
	Retries    float64 `json:"retries"`
	Messages   float64 `json:"messages"`
	Requests   float64 `json:"requests"`
}

type sample struct {
	Time int64 `json:"time"`
	rates
}

type server struct {
	Role    string `json:"role"`
	Address string `json:"address"`
	Load    uint64 `json:"load"`
	Rates   rates  `json:"rates"`

	counts *wire.Counts
}

// plots turns the servers' totals into rates. Each server is measured by its own
// clock, so reports that come out of step with the samples put no ripple in the sum.
type plots struct {
	mu      sync.Mutex
	servers map[[2]string]server // by role and address
	samples []sample
}

func (p *plots) sample(now time.Time, status *wire.ServerList) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sum, servers := sample{Time: now.UnixMilli()}, make(map[[2]string]server)
	for _, s := range status.Servers {
		id := [2]string{s.Role, s.Address}
		known := p.servers[id]
		if before, after := known.counts, s.Counts; before != nil && after != nil && after.Time != before.Time {
			rate := func(from, to uint64) float64 {
				if to < from || after.Time < before.Time { // it has restarted, or its clock was set
					return 0
				}
				return math.Round(float64(to-from)*1e5/float64(after.Time-before.Time)) / 100
			}
			known.Rates = rates{
				rate(before.Logins, after.Logins), rate(before.Heartbeats, after.Heartbeats), rate(before.Retries, after.Retries),
				rate(before.Messages, after.Messages), rate(before.Requests, after.Requests),
			}
		}
		known.counts = s.Counts
		servers[id] = known
		r := known.Rates
		sum.rates = rates{sum.Logins + r.Logins, sum.Heartbeats + r.Heartbeats, sum.Retries + r.Retries, sum.Messages + r.Messages, sum.Requests + r.Requests}
	}
	p.servers, p.samples = servers, append(p.samples[max(len(p.samples)+1-maxSamples, 0):], sum)
}

func (c *Console) overview(r *call) (any, error) {
	since, err := r.number("since", 0, 0, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	status, p := c.options.Status(), &c.plots
	p.mu.Lock()
	defer p.mu.Unlock()
	servers := make([]server, len(status.Servers))
	for i, s := range status.Servers {
		servers[i] = server{Role: s.Role, Address: s.Address, Load: s.Load, Rates: p.servers[[2]string{s.Role, s.Address}].Rates}
	}
	var online uint64
	kinds := make(map[string]uint64)
	for kind, n := range status.Online {
		kinds[kind], online = n, online+n
	}
	samples := slices.DeleteFunc(append([]sample{}, p.samples...), func(s sample) bool { return s.Time <= since })
	return object{"servers": servers, "known": status.Known, "online": online, "kinds": kinds, "samples": samples}, nil
}
