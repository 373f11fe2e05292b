// Package console serves the web console for operators, and the JSON API that its pages use.
// The pages are plain JavaScript modules in the folder web, which is embedded in the program.
//
// The console reaches the cluster through one admin Agent, which is connected only while the console
// is in use. At other times it only samples the servers' counters, for the plots on the overview page.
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
	// CheckToken authenticates a caller's token. The Console itself checks only that it is an admin token.
	CheckToken func(text string) (*token.Token, *wire.Failure)
	// Status returns the servers and their counters. It is called every few seconds, also while the Agent is not connected.
	Status func() *wire.ServerList
	Logger *slog.Logger
}

// A Console is the http.Handler of the pages and the API. It expects every path that no other handler serves.
type Console struct {
	options Options
	mux     *http.ServeMux
	policy  string        // the Content-Security-Policy header
	calls   chan struct{} // a semaphore that limits the API calls in progress
	tickets ticketChecker
	agent   lazyAgent
	history rateHistory
}

// New returns a Console that is ready to Run.
func New(options Options) *Console {
	c := &Console{
		options: options,
		mux:     http.NewServeMux(),
		policy:  contentSecurityPolicy(options.Settings.Tiles),
		calls:   make(chan struct{}, maxCalls),
		tickets: ticketChecker{key: options.Key, since: time.Now(), used: map[string]time.Time{}},
		agent:   lazyAgent{key: options.Key, config: options.Agent, lock: make(chan struct{}, 1)},
	}
	pages, _ := fs.Sub(web, "web") // cannot fail: the folder is embedded
	c.mux.Handle("/", http.FileServerFS(pages))
	c.mux.Handle("/api/", serve(func(r *apiRequest) (any, error) {
		return nil, newAPIError(http.StatusNotFound, "no_route",
			"the API has no %s %.80s; docs/console.md lists its routes", r.Method, r.URL.Path)
	}))
	c.mux.Handle("POST /api/session", serve(c.signIn))
	for pattern, handler := range map[string]apiHandler{
		"GET /api/overview": c.overview, "GET /api/positions": c.positions,
		"GET /api/fleet": c.fleet, "GET /api/terminal": c.terminal, "POST /api/disconnect": c.disconnect,
		"GET /api/queues": c.queues, "GET /api/browse": c.browse, "POST /api/purge": c.purge, "POST /api/replay": c.replay,
		"POST /api/remove": c.remove,
		"POST /api/send":   c.post(send), "POST /api/notify": c.post(notify), "POST /api/request": c.post(request),
	} {
		c.mux.Handle(pattern, serve(c.forAdmins(handler)))
	}
	return c
}

// Run samples the servers' counters, and disconnects the Agent when the console is idle, until ctx ends.
func (c *Console) Run(ctx context.Context) error {
	defer c.agent.close()
	ticks := time.Tick(sampleEvery)
	for now := time.Now(); ; {
		c.history.sample(now, c.options.Status())
		c.agent.releaseIdle(now)
		select {
		case now = <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}
