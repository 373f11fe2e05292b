package console

import (
	"bytes"
	"fmt"
	"net/http"
	"time"

	"github.com/mooring/mooring/internal/common/text"
)

// writeTimeout is how long a caller may take to read one part of a response.
const writeTimeout = 30 * time.Second

const eventStream = "text/event-stream"

// A response is the answer to one call of the API. It is one JSON object, unless the handler begins a file or a stream of events.
type response struct {
	w           http.ResponseWriter
	contentType string // set once the handler has begun the response itself
}

func (r *response) setDeadline(deadline time.Time) {
	_ = http.NewResponseController(r.w).SetWriteDeadline(deadline) // if the connection has gone, the next write says so
}

// Write writes within writeTimeout. No deadline applies between writes, since a stream may be quiet.
func (r *response) Write(p []byte) (int, error) {
	r.setDeadline(time.Now().Add(writeTimeout))
	defer r.setDeadline(time.Time{})
	return r.w.Write(p)
}

func (r *response) flush() error {
	r.setDeadline(time.Now().Add(writeTimeout))
	defer r.setDeadline(time.Time{})
	return http.NewResponseController(r.w).Flush()
}

// begin makes the response a file or a stream. Its status is then 200.
func (r *response) begin(contentType string) {
	r.contentType = contentType
	r.w.Header().Set("Content-Type", contentType)
}

// beginFile begins a response that a browser would save under fileName.
func (r *response) beginFile(contentType, fileName string) {
	r.begin(contentType)
	r.w.Header().Set("Content-Disposition", fmt.Sprintf("attachment; filename=%q", fileName))
}

// writeEvent writes a server-sent event with data as JSON. It may wait in a buffer until flush is called.
func (r *response) writeEvent(event string, data any) error {
	line, err := text.JSON(data)
	if err != nil {
		return err
	}
	if r.contentType == "" {
		r.begin(eventStream)
		r.w.Header().Set("X-Accel-Buffering", "no") // otherwise nginx would hold events back
	}
	_, err = fmt.Fprintf(r, "event: %s\ndata: %s\n\n", event, bytes.TrimSpace(line))
	return err
}

// sendEvent is writeEvent followed by flush.
func (r *response) sendEvent(event string, data any) error {
	if err := r.writeEvent(event, data); err != nil {
		return err
	}
	return r.flush()
}

// finish sends what a handler has returned.
func (r *response) finish(result any, err error) {
	if r.contentType == eventStream && err != nil {
		_ = r.sendEvent("error", toAPIError(err)) // a failure means that the caller has gone
	}
	r.setDeadline(time.Now().Add(writeTimeout))
	switch {
	case r.contentType == "" && err != nil:
		writeError(r.w, err)
	case r.contentType == "":
		writeJSON(r.w, http.StatusOK, result)
	case r.contentType != eventStream && err != nil:
		panic(http.ErrAbortHandler) // net/http then breaks the connection, so that a part of a file cannot pass for all of it
	}
}

func writeJSON(w http.ResponseWriter, status int, result any) {
	body, err := text.JSON(result) // escapes control characters, because curl may print the response to a tty
	if err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // a failure means that the caller has gone
}

func writeError(w http.ResponseWriter, err error) {
	r := toAPIError(err)
	if r.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, r.status, r)
}
