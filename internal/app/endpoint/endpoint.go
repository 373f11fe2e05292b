// Package endpoint serves what operators and their tools ask of a process
// over HTTP: /metrics, /healthz and /readyz.
package endpoint

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/mooring/mooring/internal/transport/socket"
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
	return mux
}

// Index is the front page of a port that has no console.
func Index(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintln(w, "Mooring serves /metrics, /healthz and /readyz here.")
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
	return serve(ctx, limited(listener), handler)
}

// ServeTLS is Serve for HTTPS.
func ServeTLS(ctx context.Context, listener net.Listener, secure *tls.Config, handler http.Handler) error {
	return serve(ctx, tls.NewListener(limited(listener), secure), handler)
}

func limited(listener net.Listener) net.Listener {
	return netutil.LimitListener(socket.Sparing(listener), maxConnections)
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes, ConnState: new(lobby).follow,
		ReadTimeout: ioTimeout, WriteTimeout: ioTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug), // or any stranger could fill the log with failed handshakes
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := server.Serve(listener)
	if ctx.Err() != nil {
		return nil
	}
	return err
}
