// Package console serves the operators' pages, and the JSON API under them.
//
// It reaches the cluster as one admin Agent, which is connected only while the
// console is in use. Unopened, it does nothing but sample the servers' totals.
package console

import (
	"cmp"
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

// Options are what a Console is made of. Logger may be nil.
type Options struct {
	Settings Settings
	Key      *token.Key
	// Agent says how to reach a gateway. The Console adds the token.
	Agent agent.Config
	// CheckToken is the one check of a caller's token, apart from its being an admin's.
	CheckToken func(text string) (*token.Token, error)
	// Status returns the servers and their totals. It is called every few seconds, so it needs no link.
	Status func() *wire.ServerList
	Logger *slog.Logger
}

// A Console is an http.Handler for every path that nothing else serves.
type Console struct {
	options Options
	log     *slog.Logger
	mux     *http.ServeMux
	policy  string
	calls   chan struct{} // one element for each in progress
	tickets tickets
	line    line
	plots   plots
}

// New returns a Console that is ready to Run.
func New(options Options) *Console {
	c := &Console{
		options: options, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), mux: http.NewServeMux(),
		policy: policy(options.Settings.Tiles), calls: make(chan struct{}, maxCalls),
		tickets: tickets{key: options.Key, since: time.Now(), used: map[string]time.Time{}},
		line:    line{key: options.Key, config: options.Agent, turn: make(chan struct{}, 1)},
	}
	pages, _ := fs.Sub(web, "web") // it is embedded
	c.mux.Handle("/", http.FileServerFS(pages))
	c.mux.Handle("/api/", c.serve(func(r *call) (any, error) {
		return nil, refuse(http.StatusNotFound, "no_route", "the API has no %s %.80s; docs/console.md lists what it has", r.Method, r.URL.Path)
	}))
	c.mux.Handle("POST /api/session", c.serve(c.signIn))
	for pattern, answer := range map[string]endpoint{
		"GET /api/overview": c.overview, "GET /api/positions": c.positions,
		"GET /api/fleet": c.fleet, "GET /api/terminal": c.terminal, "POST /api/disconnect": c.disconnect,
		"GET /api/queues": c.queues, "GET /api/browse": c.browse, "POST /api/purge": c.purge, "POST /api/replay": c.replay,
		"POST /api/send": c.send, "POST /api/notify": c.notify, "POST /api/request": c.request,
	} {
		c.mux.Handle(pattern, c.serve(c.forAdmins(answer)))
	}
	return c
}

// Run keeps the plots, and hangs up when the console is not in use, until ctx ends.
func (c *Console) Run(ctx context.Context) error {
	defer c.line.close()
	tick := time.NewTicker(sampleEvery)
	defer tick.Stop()
	for now := time.Now(); ; {
		c.plots.sample(now, c.options.Status())
		c.line.rest(now)
		select {
		case now = <-tick.C:
		case <-ctx.Done():
			return nil
		}
	}
}
