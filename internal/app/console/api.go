package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/common/text"
	"github.com/mooring/mooring/pkg/agent"
)

const (
	maxCalls        = 64       // the most API calls in progress at once
	maxRequestBody  = 16 << 10 // the size limit of a request's body, unless it carries a message
	maxPageSize     = 500      // the most items in one page of a list
	defaultPageSize = 50
	// callTimeout limits the work of an API call, and writeTimeout the writing of its response.
	callTimeout  = 2 * time.Minute
	writeTimeout = 30 * time.Second
)

type object = map[string]any

// An apiHandler serves one route of the API. Its result or its error is sent as JSON.
type apiHandler func(*apiRequest) (any, error)

// An apiRequest is one HTTP request to the API.
type apiRequest struct {
	*http.Request
	admin string // the name in the caller's token; set by forAdmins
}

// serve turns an apiHandler into an HTTP handler with a time limit.
func serve(handler apiHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// The HTTP server's write timeout suits a metrics scrape, but is too short for a request to a slow terminal.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(callTimeout + writeTimeout))
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		result, err := handler(&apiRequest{Request: r.WithContext(ctx)})
		if err != nil {
			writeError(w, err)
		} else {
			writeJSON(w, http.StatusOK, result)
		}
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

// An apiError is an error in the form that the API sends: an HTTP status and a JSON body.
type apiError struct {
	status int
	Code   string `json:"code"`
	Text   string `json:"error"`
	Column int    `json:"column,omitempty"`
}

func (r *apiError) Error() string { return r.Text }

func newAPIError(status int, code, format string, args ...any) *apiError {
	return &apiError{status: status, Code: code, Text: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error {
	return newAPIError(http.StatusBadRequest, "invalid", format, args...)
}

// errorCodes maps errors to HTTP statuses and to the API's codes. The first match counts.
var errorCodes = []struct {
	cause  error
	status int
	code   string
}{
	{agent.ErrInvalid, http.StatusBadRequest, "invalid"},
	{name.ErrInvalid, http.StatusBadRequest, "invalid"},
	{agent.ErrForbidden, http.StatusForbidden, "forbidden"},
	{agent.ErrNobody, http.StatusNotFound, "nobody"},
	{agent.ErrQueueFull, http.StatusConflict, "queue_full"},
	{agent.ErrTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{agent.ErrBusy, http.StatusTooManyRequests, "busy"},
	{agent.ErrHandler, http.StatusBadGateway, "handler"},
	{agent.ErrLeft, http.StatusBadGateway, "left"},
	{context.DeadlineExceeded, http.StatusGatewayTimeout, "timeout"},
	{agent.ErrTimeout, http.StatusGatewayTimeout, "timeout"},
	{agent.ErrDiskFull, http.StatusInsufficientStorage, "disk_full"},
}

func writeError(w http.ResponseWriter, err error) {
	r := toAPIError(err)
	if r.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, r.status, r)
}

// toAPIError gives any error a status and a code. An unknown error means that the service is unavailable.
func toAPIError(err error) *apiError {
	if r, ok := errors.AsType[*apiError](err); ok {
		return r
	}
	if bad, ok := errors.AsType[*selector.Error](err); ok {
		return &apiError{status: http.StatusBadRequest, Code: "selector", Text: bad.Error(), Column: bad.Column}
	}
	for _, r := range errorCodes {
		if errors.Is(err, r.cause) {
			return newAPIError(r.status, r.code, "%v", err)
		}
	}
	return newAPIError(http.StatusServiceUnavailable, "unavailable", "%v", err)
}

// decode reads the request's body as one JSON object, whatever its Content-Type. An empty body counts as an empty object.
func (r *apiRequest) decode(into any, limit int64) error {
	decoder := json.NewDecoder(text.NewReader(http.MaxBytesReader(nil, r.Body, limit)))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	err := decoder.Decode(into)
	if err == nil {
		_, err = decoder.Token() // io.EOF, if the object was all of the body
		if err == nil {
			err = errors.New("more follows the object")
		}
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return newAPIError(http.StatusRequestEntityTooLarge, "too_large",
			"the call's body is over its limit of %d bytes; send less at a time", limit)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return invalid("%s cannot be a JSON %s; docs/console.md gives the fields", wrong.Field, wrong.Value)
	} else if ok {
		return invalid("the body is a JSON %s; send one object", wrong.Value)
	} else if !errors.Is(err, io.EOF) {
		return invalid("the body cannot be read: %.200s; send one JSON object, with the fields that docs/console.md gives",
			strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func (r *apiRequest) param(key string) string { return r.URL.Query().Get(key) }

// number returns an optional query parameter that is a whole number in the given range.
func (r *apiRequest) number(key string, fallback, least, most int64) (int64, error) {
	if r.param(key) == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(r.param(key), 10, 64)
	if err != nil || n < least || n > most {
		return 0, invalid("%s: %.40q is not valid; give a whole number from %d to %d", key, r.param(key), least, most)
	}
	return n, nil
}

// limit returns the page size that the caller asked for.
func (r *apiRequest) limit() (int, error) {
	n, err := r.number("limit", defaultPageSize, 1, maxPageSize)
	return int(n), err
}

// checkName checks a destination, and names the request's field in the error.
func checkName(field, destination string) error {
	if err := name.CheckDestination(destination); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

// checkSource is checkName for what is read, which may also be a pattern of topics.
func checkSource(field, source string) error {
	if err := name.CheckSource(source); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

// checkSelector compiles a selector here, because the gateway's error would give the column only as part of its text.
func checkSelector(text string) error {
	_, err := selector.Compile(text)
	return err
}
