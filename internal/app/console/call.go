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
	maxCalls  = 64 // at once
	maxOrder  = 16 << 10
	maxPage   = 500
	usualPage = 50
	// callTime bounds a call, and writeTime the writing of its answer.
	callTime  = 2 * time.Minute
	writeTime = 30 * time.Second
)

type object = map[string]any

// An endpoint returns what is to be answered as JSON.
type endpoint func(*call) (any, error)

// A call is one request to the API.
type call struct {
	*http.Request
	admin string // the name in its token
}

func (c *Console) serve(answer endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// The port's own limit suits a scrape, but not a request to a slow terminal.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(callTime + writeTime))
		ctx, cancel := context.WithTimeout(r.Context(), callTime)
		defer cancel()
		if result, err := answer(&call{Request: r.WithContext(ctx)}); err != nil {
			fail(w, err)
		} else {
			reply(w, http.StatusOK, result)
		}
	}
}

func reply(w http.ResponseWriter, status int, result any) {
	line, err := text.JSON(result) // curl prints to a terminal
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(line) // there is nobody left to tell
}

// A refusal is an error as the API tells it.
type refusal struct {
	status int
	Code   string `json:"code"`
	Text   string `json:"error"`
	Column int    `json:"column,omitempty"`
}

func (r *refusal) Error() string { return r.Text }

func refuse(status int, code, format string, args ...any) *refusal {
	return &refusal{status: status, Code: code, Text: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "invalid", format, args...)
}

var refusals = []struct {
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

func fail(w http.ResponseWriter, err error) {
	r := explain(err)
	if r.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	reply(w, r.status, r)
}

func explain(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	if bad, ok := errors.AsType[*selector.Error](err); ok {
		return &refusal{http.StatusBadRequest, "selector", bad.Error(), bad.Column}
	}
	for _, r := range refusals {
		if errors.Is(err, r.cause) {
			return refuse(r.status, r.code, "%v", err)
		}
	}
	return refuse(http.StatusServiceUnavailable, "unavailable", "%v", err)
}

// decode reads a body of one JSON object, whatever its Content-Type. No body is an empty object.
func (r *call) decode(into any, limit int64) error {
	decoder := json.NewDecoder(text.NewReader(http.MaxBytesReader(nil, r.Body, limit)))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	err := decoder.Decode(into)
	if err == nil {
		if _, err = decoder.Token(); err == nil {
			err = errors.New("more follows the object")
		}
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return refuse(http.StatusRequestEntityTooLarge, "too_large", "the call's body is over its limit of %d bytes; send less at a time", limit)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return invalid("%s cannot be a JSON %s; docs/console.md gives the fields", wrong.Field, wrong.Value)
	} else if ok {
		return invalid("the body is a JSON %s; send one object", wrong.Value)
	} else if !errors.Is(err, io.EOF) {
		return invalid("the body cannot be read: %.200s; send one JSON object, with the fields that docs/console.md gives", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func (r *call) param(key string) string { return r.URL.Query().Get(key) }

// number reads a parameter that may be left out.
func (r *call) number(key string, usual, least, most int64) (int64, error) {
	if r.param(key) == "" {
		return usual, nil
	}
	n, err := strconv.ParseInt(r.param(key), 10, 64)
	if err != nil || n < least || n > most {
		return 0, invalid("%s: %.40q will not do; give a whole number from %d to %d", key, r.param(key), least, most)
	}
	return n, nil
}

func (r *call) limit() (int, error) {
	n, err := r.number("limit", usualPage, 1, maxPage)
	return int(n), err
}

// checkName says which field is wrong.
func checkName(field, destination string) error {
	if err := name.CheckDestination(destination); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

// checkSelector is done here because the gateway gives the column only in words.
func checkSelector(text string) error {
	_, err := selector.Compile(text)
	return err
}
