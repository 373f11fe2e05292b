package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/common/text"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxRequestBody  = 16 << 10 // the size limit of a request's body, unless it carries a message
	maxPageSize     = 500      // the most items in one page of a list
	defaultPageSize = 50
	// callTimeout limits the work of an API call, unless it is a stream, an import or an export.
	callTimeout = 2 * time.Minute
)

type object = map[string]any

// An apiHandler serves one route of the API. Its result or its error is sent as JSON, unless it has begun the response itself.
type apiHandler func(*apiRequest) (any, error)

// An apiRequest is one HTTP request to the API.
type apiRequest struct {
	*http.Request
	response response
	caller   *wire.Claims // nil on a public route

	agents  *agentPool
	held    *lazyAgent // from agents, once the call needs one
	release func()
}

// holdAgent returns the pool's Agent for some claims. A call holds one Agent, so only its first claims count.
func (r *apiRequest) holdAgent(claims *wire.Claims) (_ *lazyAgent, err error) {
	if r.held == nil {
		r.held, r.release, err = r.agents.acquire(claims)
	}
	return r.held, err
}

func (r *apiRequest) releaseAgent() {
	if r.held != nil {
		r.release()
	}
}

// agent returns a connected Agent that has the caller's role and scope.
func (r *apiRequest) agent() (*agent.Agent, error) {
	held, err := r.holdAgent(r.caller)
	if err != nil {
		return nil, err
	}
	return held.get(r.Context())
}

// refuseViewer spares the console the work of a large call, each part of which the gateway would refuse.
func (r *apiRequest) refuseViewer() error {
	if token.MayOperate(r.caller) {
		return nil
	}
	return fmt.Errorf("%w: %q has the role viewer, which changes nothing; use an operator's token", agent.ErrForbidden, r.caller.Name)
}

// callGateway sends a request to the gateway's own service, and decodes the reply into answer.
func (r *apiRequest) callGateway(verb string, query, answer proto.Message) error {
	body, err := proto.Marshal(query)
	if err != nil {
		return invalid("a parameter is not UTF-8; encode it as UTF-8")
	}
	a, err := r.agent()
	if err != nil {
		return err
	}
	reply, err := a.Request(r.Context(), name.Gateway, &agent.Message{Type: verb, Body: body})
	if err != nil {
		return err
	}
	return proto.Unmarshal(reply.Body, answer)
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
	{agent.ErrSelector, http.StatusBadRequest, "selector"},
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
	if tooLarge := explainTooLarge(err); tooLarge != nil {
		return tooLarge
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return invalid("%s cannot be a JSON %s; /api/openapi.json gives the fields", wrong.Field, wrong.Value)
	} else if ok {
		return invalid("the body is a JSON %s; send one object", wrong.Value)
	} else if !errors.Is(err, io.EOF) {
		return invalid("the body cannot be read: %.200s; send one JSON object, with the fields that /api/openapi.json gives",
			strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// explainTooLarge returns the API's error if err means that a request's body is over its limit, and otherwise nil.
func explainTooLarge(err error) error {
	over, isOver := errors.AsType[*http.MaxBytesError](err)
	if !isOver {
		return nil
	}
	return newAPIError(http.StatusRequestEntityTooLarge, "too_large",
		"the call's body is over its limit of %d bytes; send less at a time", over.Limit)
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

// flag returns an optional query parameter that is true or false.
func (r *apiRequest) flag(key string) (bool, error) {
	value, err := strconv.ParseBool(cmp.Or(r.param(key), "false"))
	if err != nil {
		return false, invalid("%s: %.40q is not valid; give true or false", key, r.param(key))
	}
	return value, nil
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

// checkNames checks a list of names in a call's body.
func checkNames(names []string) error {
	if len(names) > maxNames {
		return fmt.Errorf("%w: %d names, limit %d; give fewer at a time", agent.ErrTooLarge, len(names), maxNames)
	}
	for _, terminal := range names {
		if err := name.CheckDestination(terminal); err != nil {
			return err
		}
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
