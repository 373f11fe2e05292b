// Package endpoint is the HTTP server of every Mooring process. It serves /metrics, /healthz and /readyz,
// and a gateway adds the console to it.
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

// Callers need no token, so these limits bound what they can use.
const (
	maxConnections = 256
	maxScrapes     = 8
	maxHeaderBytes = 16 << 10
	ioTimeout      = 10 * time.Second
	idleTimeout    = 90 * time.Second // longer than a typical scrape interval
)

// Handler serves /metrics, /healthz, which always succeeds, and /readyz, which fails with the error that ready returns.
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

func check(probe func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := probe(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

// Serve serves HTTP on the listener until ctx ends, and then closes the listener. It uses TLS unless secure is nil.
func Serve(ctx context.Context, listener net.Listener, secure *tls.Config, handler http.Handler) error {
	// Cap the number of open connections, and close new ones when the store would run short of file descriptors.
	listener = netutil.LimitListener(socket.ReserveDescriptors(listener), maxConnections)
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes, ConnState: new(idleConns).track,
		ReadTimeout: ioTimeout, WriteTimeout: ioTimeout, IdleTimeout: idleTimeout,
		// The level is debug, because otherwise anyone could fill the log with failed handshakes.
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := server.Serve(listener)
	if ctx.Err() != nil {
		return nil
	}
	return err
}
