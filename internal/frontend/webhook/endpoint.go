package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// maxResponse limits a response's headers, and also how much of its body is read.
	maxResponse = 64 << 10
	idleTimeout = 90 * time.Second
)

var (
	errStatus  = errors.New("the endpoint answered")
	errTimeout = errors.New("the endpoint did not answer")
)

// An endpoint is the HTTP address of one webhook. It has its own connections, so a slow one holds up no other.
//
// It uses an http.Transport without an http.Client. A Transport follows no redirect, and its errors do not quote the URL.
// It has no proxy either, so that only the settings decide where a post goes.
type endpoint struct {
	settings
	transport *http.Transport
}

func newEndpoint(s settings) *endpoint {
	return &endpoint{settings: s, transport: &http.Transport{
		MaxConnsPerHost:        s.concurrency,
		MaxIdleConnsPerHost:    s.concurrency,
		IdleConnTimeout:        idleTimeout,
		TLSHandshakeTimeout:    s.timeout, // A handshake may outlive the post that began it.
		MaxResponseHeaderBytes: maxResponse,
		DisableCompression:     true,
	}}
}

// post signs and sends one body, and returns nil if the endpoint has taken it. An error
// becomes a dead letter's reason, so it leaves out the response's text, which may repeat the address.
func (e *endpoint) post(ctx context.Context, id string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	request, err := e.newRequest(ctx, id, body)
	if err != nil {
		return err
	}
	response, err := e.transport.RoundTrip(request)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%w within the webhook-timeout of %v", errTimeout, e.timeout)
	}
	if err != nil {
		return fmt.Errorf("the post failed: %w", err)
	}
	defer response.Body.Close()
	// Only the status counts. The body is read so that the connection can be used again.
	_, _ = io.CopyN(io.Discard, response.Body, maxResponse)
	return checkStatus(response.StatusCode)
}

func (e *endpoint) newRequest(ctx context.Context, id string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.address.String(), bytes.NewReader(body))
	if err != nil { // That error quotes the address.
		return nil, errors.New("the webhook's address is not a URL; correct it in queues.declare")
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header = http.Header{
		"Content-Type":      {"application/json"},
		"User-Agent":        {"Mooring"},
		"Webhook-Id":        {id},
		"Webhook-Timestamp": {timestamp},
		"Webhook-Signature": {sign(e.key, id, timestamp, body)},
		// An empty list is not sent. It lets net/http repeat the post if the endpoint has just closed an idle connection.
		"Idempotency-Key": {},
	}
	if user := e.address.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	return request, nil
}

// sign returns the signature that Standard Webhooks defines.
func sign(key []byte, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func checkStatus(code int) error {
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code)))
	switch code / 100 {
	case 2:
		return nil
	case 3:
		return fmt.Errorf("%w %s, and redirects are not followed; give the final address in queues.declare", errStatus, status)
	}
	return fmt.Errorf("%w %s", errStatus, status)
}
