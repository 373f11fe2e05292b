// Package endpoint serves what operators and their tools ask of a process
// over HTTP: /metrics, /healthz and /readyz.
package endpoint

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
)

// Limits on callers, who need no token.
const (
	maxConnections = 256
	maxScrapes     = 8
	maxHeaderBytes = 16 << 10
	ioTimeout      = 10 * time.Second
	idleTimeout    = 90 * time.Second // over a usual scrape interval
)

// Handler answers /healthz while the process lives, and /readyz with the verdict of ready.
func Handler(metrics prometheus.Gatherer, ready func() error) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	mux.Handle("GET /healthz", check(func() error { return nil }))
	mux.Handle("GET /readyz", check(ready))
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "Mooring serves /metrics, /healthz and /readyz here.")
	})
	return mux
}

func check(verdict func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := verdict(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

// Serve answers on the listener until ctx ends, and closes it.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: ioTimeout, WriteTimeout: ioTimeout, IdleTimeout: idleTimeout,
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := server.Serve(netutil.LimitListener(listener, maxConnections))
	if ctx.Err() != nil {
		return nil
	}
	return err
}
