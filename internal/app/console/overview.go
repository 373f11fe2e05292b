package console

import (
	"math"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	sampleEvery = 2 * time.Second
	maxSamples  = 450 // a quarter of an hour
)

// rates holds numbers of events per second.
type rates struct {
	Logins     float64 `json:"logins"`
	Heartbeats float64 `json:"heartbeats"`
	Retries    float64 `json:"retries"`
	Messages   float64 `json:"messages"`
	Requests   float64 `json:"requests"`
}

func (r *rates) add(other rates) {
	r.Logins += other.Logins
	r.Heartbeats += other.Heartbeats
	r.Retries += other.Retries
	r.Messages += other.Messages
	r.Requests += other.Requests
}

// ratesBetween returns the rates between two reports of one server's counters, rounded to hundredths.
func ratesBetween(before, after *wire.Counts) rates {
	rate := func(from, to uint64) float64 {
		if to < from || after.Time < before.Time { // the server has restarted, or its clock was set back
			return 0
		}
		return math.Round(float64(to-from)*1e5/float64(after.Time-before.Time)) / 100 // the times are in milliseconds
	}
	return rates{
		Logins: rate(before.Logins, after.Logins), Heartbeats: rate(before.Heartbeats, after.Heartbeats),
		Retries: rate(before.Retries, after.Retries), Messages: rate(before.Messages, after.Messages),
		Requests: rate(before.Requests, after.Requests),
	}
}

// A sample is the sum of all servers' rates at one time, in Unix milliseconds.
type sample struct {
	Time int64 `json:"time"`
	rates
}

type server struct {
	Role    string `json:"role"`
	Address string `json:"address"`
	Load    uint64 `json:"load"`
	Rates   rates  `json:"rates"`

	counts *wire.Counts // from its last report
}

// A rateHistory turns the servers' counters into rates for the overview's plots. It measures each server by the
// times in that server's own reports, so the sum stays smooth when reports and samples are out of step.
type rateHistory struct {
	mu      sync.Mutex
	servers map[[2]string]server // by role and address
	samples []sample
}

// sample adds a sample, and drops the oldest if there are more than maxSamples.
func (h *rateHistory) sample(now time.Time, status *wire.ServerList) {
	h.mu.Lock()
	defer h.mu.Unlock()
	sum := sample{Time: now.UnixMilli()}
	servers := make(map[[2]string]server)
	for _, s := range status.Servers {
		id := [2]string{s.Role, s.Address}
		known := h.servers[id]
		if known.counts != nil && s.Counts != nil && s.Counts.Time != known.counts.Time {
			known.Rates = ratesBetween(known.counts, s.Counts)
		}
		known.counts = s.Counts
		servers[id] = known
		sum.add(known.Rates)
	}
	h.servers = servers
	excess := max(len(h.samples)+1-maxSamples, 0)
	h.samples = append(h.samples[excess:], sum)
}

// overview returns the servers, the size of the fleet, and the samples after the time in the parameter since.
// The servers and the samples tell of the whole cluster, so a caller with a scope gets only the totals that the gateway gives it.
func (c *Console) overview(r *apiRequest) (any, error) {
	since, err := r.number("since", 0, 0, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	if len(r.caller.Scope) > 0 {
		var status wire.ServerList
		err := r.callGateway("status", new(emptypb.Empty), &status)
		return overviewOf(&status, []server{}, []sample{}), err
	}
	status := c.options.Status()
	c.history.mu.Lock()
	defer c.history.mu.Unlock()
	servers := make([]server, len(status.Servers))
	for i, s := range status.Servers {
		known := c.history.servers[[2]string{s.Role, s.Address}]
		servers[i] = server{Role: s.Role, Address: s.Address, Load: s.Load, Rates: known.Rates}
	}
	samples := slices.DeleteFunc(append([]sample{}, c.history.samples...), func(s sample) bool { return s.Time <= since })
	return overviewOf(status, servers, samples), nil
}

func overviewOf(status *wire.ServerList, servers []server, samples []sample) object {
	var online uint64
	kinds := make(map[string]uint64)
	for kind, n := range status.Online {
		kinds[kind] = n
		online += n
	}
	return object{
		"known": status.Known, "registered": status.Registered, "devices": status.Devices, "online": online, "kinds": kinds,
		"servers": servers, "samples": samples,
	}
}
