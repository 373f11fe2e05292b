// Package console serves the web console for operators, and the JSON API that its pages use.
// The pages are plain JavaScript modules in the folder web, which is embedded in the program.
//
// The console decides nothing about what a caller may see or do. It reaches the cluster through an Agent that has
// the caller's own role and scope, and the gateway enforces those. An Agent is connected only while it is in use.
// At other times the console only samples the servers' counters, for the plots on the overview page.
package console

import (
	"context"
	"embed"
	"io/fs"
	"log/slog"
	"net/http"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

//go:embed web
var web embed.FS

// Options configure a Console.
type Options struct {
	Settings Settings
	Key      *token.Key
	// Agent says how to reach a gateway. The Console adds the token.
	Agent agent.Config
	// CheckToken authenticates a caller's token. The Console itself checks only that it is an admin's or has a role.
	CheckToken func(text string) (*token.Token, *wire.Failure)
	// Status returns the servers and their counters. It is called every few seconds, also while no Agent is connected.
	Status func() *wire.ServerList
	Logger *slog.Logger
}

// A Console is the http.Handler of the pages and the API. It expects every path that no other handler serves.
type Console struct {
	options Options
	mux     *http.ServeMux
	policy  string // the Content-Security-Policy header
	tickets ticketChecker
	agents  agentPool
	history rateHistory

	calls, streams, transfers *slots
}

// New returns a Console that is ready to Run.
func New(options Options) *Console {
	c := &Console{
		options: options,
		mux:     http.NewServeMux(),
		policy:  contentSecurityPolicy(options.Settings.Tiles),
		tickets: ticketChecker{key: options.Key, since: time.Now(), used: map[string]time.Time{}},
		agents:  agentPool{key: options.Key, config: options.Agent, entries: make(map[string]*poolEntry)},

		calls:     newSlots("calls", maxCalls),
		streams:   newSlots("streams and commands to many", maxStreams),
		transfers: newSlots("imports and exports", maxTransfers),
	}
	pages, _ := fs.Sub(web, "web") // cannot fail: the folder is embedded
	c.mux.Handle("/", http.FileServerFS(pages))
	c.mux.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, newAPIError(http.StatusNotFound, "no_route",
			"the API has no %s %.80s; /api/openapi.json lists its routes", r.Method, r.URL.Path))
	})
	for _, route := range c.routes() {
		c.mux.Handle(route.pattern, c.serve(route))
	}
	return c
}

// Run samples the servers' counters, and disconnects idle Agents, until ctx ends.
func (c *Console) Run(ctx context.Context) error {
	defer c.agents.close()
	ticks := time.Tick(sampleEvery)
	for now := time.Now(); ; {
		c.history.sample(now, c.options.Status())
		c.agents.closeIdle(now)
		select {
		case now = <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}
