package console

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A route is one call of the API. A test holds openapi.yaml to these.
type route struct {
	pattern string
	params  []string     // the query parameters that it takes
	body    reflect.Type // of its JSON body, if it takes one
	handler apiHandler
	class   callClass
}

// A callClass says who may make a call, and which limits it counts against.
type callClass int

const (
	plainCall    callClass = iota // it needs a token, and lasts at most callTimeout
	publicCall                    // it needs no token, or checks the caller itself
	streamCall                    // it lasts as long as its work, its caller and its token do
	transferCall                  // likewise, for an import or an export
)

func (c *Console) routes() []route {
	filter := []string{"search", "online", "kind", "where", "sort", "descending"}
	period := []string{"name", "since", "until", "format", "limit", "cursor"}
	return []route{
		withBody("POST /api/session", maxRequestBody, c.signIn).as(publicCall),
		withParams("GET /api/openapi.json", describeAPI).as(publicCall),
		withParams("GET /api/overview", c.overview, "since"),
		withParams("GET /api/positions", c.positions, "since"),
		withParams("GET /api/events", streamEvents, "topics").as(streamCall),

		withParams("GET /api/fleet", listFleet, append(filter, "after", "limit")...),
		withParams("GET /api/terminal", c.showTerminal, "name"),
		withParams("GET /api/retained", listRetained, "name"),
		withParams("GET /api/history", listHistory, append(period, "kind")...),
		withParams("GET /api/audit", listAudit, period...),
		withParams("GET /api/export", exportFleet, filter...).as(transferCall),
		withParams("POST /api/import", importFleet).as(transferCall),
		withBody("POST /api/register", maxMessageRequest, register),
		withBody("POST /api/unregister", maxRequestBody, unregister),
		withBody("POST /api/disconnect", maxRequestBody, c.disconnect),
		withBody("POST /api/acknowledge", maxRequestBody, acknowledge),
		withParams("GET /api/refused", listRefused, "search", "limit"),

		withBody("POST /api/token", maxRequestBody, issueToken),
		withBody("POST /api/password", maxRequestBody, issuePassword),
		withBody("POST /api/certificate", maxRequestBody, allowCertificate),
		withBody("POST /api/revoke", maxRequestBody, revoke),

		withBody("POST /api/send", maxMessageRequest, c.post(send)),
		withBody("POST /api/notify", maxMessageRequest, c.post(notify)),
		withBody("POST /api/request", maxMessageRequest, c.post(request)),
		withBody("POST /api/command", maxMessageRequest, commandMany).as(streamCall),

		withParams("GET /api/queues", listQueues, "search", "name", "after", "limit"),
		withParams("GET /api/browse", browse, "queue", "selector", "delayed", "offset", "limit"),
		withBody("POST /api/purge", maxRequestBody, c.purge),
		withBody("POST /api/remove", maxRequestBody, c.remove),
		withBody("POST /api/replay", maxRequestBody, c.replay),
	}
}

// withParams returns a route that takes the given query parameters.
func withParams(pattern string, handler apiHandler, params ...string) route {
	return route{pattern: pattern, params: params, handler: handler}
}

// withBody returns a route that takes a JSON object of at most limit bytes, and no query parameters.
func withBody[Body any](pattern string, limit int64, handler func(*apiRequest, *Body) (any, error)) route {
	return route{pattern: pattern, body: reflect.TypeFor[Body](), handler: func(r *apiRequest) (any, error) {
		body := new(Body)
		if err := r.decode(body, limit); err != nil {
			return nil, err
		}
		return handler(r, body)
	}}
}

func (r route) as(class callClass) route {
	r.class = class
	return r
}

// serve returns the HTTP handler of a route.
func (c *Console) serve(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		r := &apiRequest{Request: request, response: response{w: w}, agents: &c.agents}
		result, err := c.call(route, r)
		r.response.finish(result, err)
	}
}

// call admits a request, and runs the route's handler.
func (c *Console) call(route route, r *apiRequest) (any, error) {
	if route.class != publicCall {
		var err error
		r.caller, err = c.callerClaims(r.Header)
		if err != nil {
			return nil, err
		}
		release, err := c.takeSlot(route, r.caller)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	if err := route.checkParams(r.URL.RawQuery); err != nil {
		return nil, err
	}

	long := route.class == streamCall || route.class == transferCall
	var ctx context.Context
	var stop func()
	if long {
		ctx, stop = c.whileSignedIn(r)
	} else {
		ctx, stop = context.WithTimeout(r.Context(), callTimeout)
	}
	defer stop()
	r.Request = r.WithContext(ctx)
	defer r.releaseAgent()
	// The HTTP server's write timeout suits a metrics scrape. The response sets its own when it writes.
	r.response.setDeadline(time.Time{})
	result, err := route.handler(r)
	if err != nil && long {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return result, err
}

// checkParams refuses a query of which the handler would ignore a part.
func (r route) checkParams(query string) error {
	given, err := url.ParseQuery(query)
	if err != nil {
		return invalid("the query cannot be read: %.100v; percent-encode its values", err)
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		switch {
		case len(r.params) == 0:
			return invalid("%s takes no query parameters; leave out %.40q", r.pattern, key)
		case !slices.Contains(r.params, key):
			return invalid("%s has no parameter %.40q; use %s", r.pattern, key, strings.Join(r.params, ", "))
		case len(given[key]) > 1:
			return invalid("%s is given %d times; give it once", key, len(given[key]))
		}
	}
	return nil
}
