package tracker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"runtime/debug"
	"sync"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

const (
	// maxHTTPConns limits one listener's HTTP connections, each of which has a goroutine and buffers.
	maxHTTPConns           = 4096
	maxHTTPConnsPerAddress = maxHTTPConns / 4
	// httpTimeout limits the reading of a request, the wait for its reports to be stored, and the life of an idle connection.
	httpTimeout = 30 * time.Second
)

// A response answers a device's HTTP request.
type response struct {
	status int
	body   []byte
}

var unavailable = refuse(http.StatusServiceUnavailable, "the report has not been stored; send it again later")

func refuse(status int, format string, args ...any) response {
	return response{status: status, body: fmt.Appendf(nil, format+"\n", args...)}
}

// httpConns counts a listener's connections.
type httpConns struct {
	mu        sync.Mutex
	total     int
	byAddress map[netip.Addr]int
}

// add changes the count of an address, and reports whether all are within the limits.
func (c *httpConns) add(ip netip.Addr, n int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total += n
	c.byAddress[ip] += n
	if c.byAddress[ip] == 0 {
		delete(c.byAddress, ip)
	}
	return c.total <= maxHTTPConns && c.byAddress[ip] <= maxHTTPConnsPerAddress
}

// isCrowded reports whether connections should no longer be kept alive. It is so before one address can have reached its limit.
func (c *httpConns) isCrowded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.total > maxHTTPConnsPerAddress/2
}

// serveHTTP gives each request to the link of its id, until ctx ends.
func (l *listener) serveHTTP(ctx context.Context, socket net.Listener) error {
	conns := httpConns{byAddress: make(map[netip.Addr]int)}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := l.handleRequest(r)
			if answer.status != http.StatusOK || conns.isCrowded() { // An idle connection must not keep another device out.
				w.Header().Set("Connection", "close")
			}
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.WriteHeader(answer.status)
			_, _ = w.Write(answer.body) // A failure means that the device has gone.
		}),
		ConnState: func(conn net.Conn, state http.ConnState) {
			ip := addrPort(conn.RemoteAddr()).Addr()
			switch {
			case state == http.StateClosed:
				conns.add(ip, -1)
			case state != http.StateNew:
			case !conns.add(ip, 1):
				l.countFault(overrun)
				conn.Close()
			case !l.admits(ip):
				conn.Close()
			}
		},
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ReadTimeout:    httpTimeout,
		WriteTimeout:   2 * httpTimeout,
		MaxHeaderBytes: l.policy.Load().protocol.MaxFrame,
		ErrorLog:       slog.NewLogLogger(l.host.log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(socket); ctx.Err() == nil {
		return err
	}
	return nil
}

func (l *listener) handleRequest(r *http.Request) response {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // The server has written it.
	remote = netip.AddrPortFrom(remote.Addr().Unmap().WithZone(""), remote.Port())
	if !l.admits(remote.Addr()) {
		return refuse(http.StatusForbidden, "this address is not in the listener's networks")
	}
	protocol := l.policy.Load().protocol
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, int64(protocol.MaxFrame)))
	if err != nil {
		l.countFault(device.Unfinished)
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return refuse(http.StatusRequestEntityTooLarge, "the body has over %d bytes; send less at a time", protocol.MaxFrame)
		}
		return refuse(http.StatusBadRequest, "the body is cut short; send it again")
	}
	responded := make(chan response, 1)
	in := inbound{raw: append([]byte(r.Method+" "+r.RequestURI+"\n"), body...), respond: func(answer response) { responded <- answer }}
	in.id, in.frame, err = l.parseRequest(protocol, r, body)
	if err != nil {
		l.countFault(device.Malformed)
		return refuse(http.StatusBadRequest, "%v", err)
	}
	if !l.links.deliver(in.id, remote, nil, in) {
		l.countFault(overrun)
		return unavailable
	}
	ctx, cancel := context.WithTimeout(r.Context(), httpTimeout)
	defer cancel()
	select {
	case answer := <-responded:
		return answer
	case <-ctx.Done():
		return unavailable
	}
}

// parseRequest calls the protocol's Request. A panic in that fails only this request.
func (l *listener) parseRequest(protocol *device.Protocol, r *http.Request, body []byte) (id string, f device.Frame, err error) {
	defer func() {
		if value := recover(); value != nil {
			panicked := &device.PanicError{Value: value, Stack: debug.Stack()}
			l.logPanic(panicked, "")
			err = panicked
		}
	}()
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return "", f, fmt.Errorf("the query cannot be read: %w; escape its values", err)
	}
	id, f, err = protocol.Request(&device.Request{Method: r.Method, Path: r.URL.Path, Query: query, ContentType: r.Header.Get("Content-Type"), Body: body})
	if err == nil && !isID(id) {
		err = fmt.Errorf("%.64q cannot be a device's id; use up to %d letters, digits and . : _ -", id, maxID)
	}
	return id, f, err
}

// readRequest runs the protocol on a request, and responds once its reports are stored.
func (c *connection) readRequest(in inbound) error {
	c.link.respond = in.respond
	fault, err := c.driver.ReadRequest(time.Now(), in.id, in.frame, in.raw)
	switch {
	case errors.Is(err, device.ErrRefused):
		c.link.finishRequest(refuse(http.StatusForbidden, "the id %q is not allowed; register it, or add it to the listener's allow", in.id))
	case fault != "":
		c.link.finishRequest(refuse(http.StatusBadRequest, "%v", fault))
	case err == nil:
		c.afterOutput(func() {
			answer := response{status: http.StatusOK, body: c.link.body}
			if c.link.refused {
				answer = unavailable
			} else {
				c.link.body = nil
			}
			c.link.refused = false
			c.link.finishRequest(answer)
		})
	}
	return err
}

// finishRequest responds to the request that is being handled, if there is one.
func (l *link) finishRequest(answer response) {
	if l.respond != nil {
		l.respond(answer)
		l.respond = nil
	}
}
