package transport

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxUpgradeRequest limits the HTTP request that opens a WebSocket, cookies included.
	maxUpgradeRequest = 32 << 10
	// acceptGUID is the constant that RFC 6455 has the server hash with the client's key.
	acceptGUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
)

// WebSocketOptions describe the WebSockets that a Listener accepts.
type WebSocketOptions struct {
	// Subprotocols are in the server's order of preference. A client may also ask for none.
	Subprotocols []string
	// Origins are patterns, such as https://*.example.com, for the web pages that may connect. Empty means all.
	Origins []string
	// Text sends what is valid UTF-8 as a text message. Otherwise all messages are binary.
	Text bool
}

// CheckOrigins returns an error for the first of some WebSocketOptions.Origins that no web page could match.
func CheckOrigins(origins []string) error {
	for _, origin := range origins {
		_, host, _ := strings.Cut(origin, "://")
		if _, err := path.Match(origin, ""); err != nil || host == "" || strings.Contains(host, "/") {
			return fmt.Errorf("%q is not an origin; write SCHEME://HOST[:PORT] with no slash after it, and * for any text", origin)
		}
	}
	return nil
}

// isHTTP goes by a connection's first byte. No protocol that shares a port with WebSocket starts as GET does.
func isHTTP(first byte) bool { return first == 'G' }

// upgrade answers the HTTP request that opens a WebSocket. The request starts with the bytes in start.
func (c *Conn) upgrade(start []byte) error {
	options := c.listener.WebSocket
	in := bufio.NewReader(io.LimitReader(io.MultiReader(bytes.NewReader(start), c.stream), maxUpgradeRequest))
	request, err := http.ReadRequest(in)
	if err != nil || !isUpgrade(request) { // The error may quote a header, and so a secret.
		return refuseHTTP(c.stream, http.StatusBadRequest, wire.Fail(wire.Code_CODE_PROTOCOL,
			"expected an HTTP request of at most %d bytes that opens a WebSocket of version 13", maxUpgradeRequest))
	}
	if origin := request.Header.Get("Origin"); !options.allowsOrigin(origin, request.Host, len(c.Certificate()) > 0) {
		return refuseHTTP(c.stream, http.StatusForbidden, wire.Fail(wire.Code_CODE_REFUSED,
			"pages from %.200q may not open a WebSocket here; add that to the listener's origins", origin))
	}

	hash := sha1.Sum([]byte(request.Header.Get("Sec-WebSocket-Key") + acceptGUID))
	response := "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
		"Sec-WebSocket-Accept: " + base64.StdEncoding.EncodeToString(hash[:]) + "\r\n"
	offered := func(protocol string) bool {
		return httpguts.HeaderValuesContainsToken(request.Header.Values("Sec-WebSocket-Protocol"), protocol)
	}
	if i := slices.IndexFunc(options.Subprotocols, offered); i >= 0 {
		response += "Sec-WebSocket-Protocol: " + options.Subprotocols[i] + "\r\n"
	}
	if _, err := io.WriteString(c.stream, response+"\r\n"); err != nil {
		return err
	}
	c.webSocket = new(webSocket)
	if early, _ := in.Peek(in.Buffered()); len(early) > 0 {
		c.unread = slices.Clone(early)
	}
	return nil
}

func isUpgrade(r *http.Request) bool {
	key, err := base64.StdEncoding.DecodeString(r.Header.Get("Sec-WebSocket-Key"))
	return err == nil && len(key) == 16 &&
		r.Method == http.MethodGet && r.ProtoAtLeast(1, 1) &&
		r.Header.Get("Sec-WebSocket-Version") == "13" &&
		httpguts.HeaderValuesContainsToken(r.Header.Values("Connection"), "Upgrade") &&
		httpguts.HeaderValuesContainsToken(r.Header.Values("Upgrade"), "websocket")
}

// allowsOrigin also allows a client that is no browser, and a page from the host that it connects to.
// A client certificate is the only credential that a browser adds by itself. So without one, allowing all pages
// gives nothing away. With one, any page could act as its holder, and only those in Origins may.
func (o *WebSocketOptions) allowsOrigin(origin, host string, hasCertificate bool) bool {
	if len(o.Origins) == 0 && !hasCertificate || origin == "" {
		return true
	}
	page, err := url.Parse(origin)
	if err != nil {
		return false
	}
	return strings.EqualFold(page.Host, host) || slices.ContainsFunc(o.Origins, func(pattern string) bool {
		matches, _ := path.Match(strings.ToLower(pattern), strings.ToLower(page.Scheme+"://"+page.Host))
		return matches
	})
}

// refuseHTTP answers an HTTP client with an error page, and returns the reason.
func refuseHTTP(w io.Writer, status int, reason *wire.Failure) error {
	// The connection is closed next, whether or not this arrives.
	_, _ = fmt.Fprintf(w, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n"+
		"Sec-WebSocket-Version: 13\r\nConnection: close\r\n\r\n%s\n", status, http.StatusText(status), reason.Text)
	return reason
}
