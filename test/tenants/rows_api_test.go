package tenants

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/common/await"
)

// api returns a row that calls a route, such as "GET /api/fleet". The input is the body of a POST, or else the query.
func api(k kind, by []actor, want, route, input string) row {
	return row{"API " + route + " " + input, k, by, want, func(p *probe) error {
		method, path, _ := strings.Cut(route, " ")
		body := p.fill(input)
		if method == http.MethodGet {
			path += "?" + strings.NewReplacer("%", "%25", " ", "%20").Replace(body)
			body = ""
		}
		request, err := http.NewRequestWithContext(p.ctx, method, "http://"+p.gateway.Addr["http"]+path, strings.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+p.token)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		p.show(response.Header.Get("Content-Disposition"))
		if _, err := io.Copy(&p.shown, response.Body); err != nil || response.StatusCode == http.StatusOK {
			return err
		}
		return errors.New(response.Status)
	}}
}

func apiRows() []row {
	const (
		terminal = `{"name": "{terminal}"}`
		message  = `"body": "from-{customer}"`
	)
	rows := []row{
		api(unnamed, staff, `"scope":\["{customer}/`, "POST /api/session", ""),
		api(unnamed, everyone, `"paths"`, "GET /api/openapi.json", ""),
		api(totals, staff, `"known":[1-9]`, "GET /api/overview", ""),
		api(live, staff, fleetTopics[0][1], "GET /api/events", ""),
		api(live, staff, "{trackers}", "GET /api/events", "topics=positions"),

		api(listing, staff, "{secret}", "GET /api/fleet", "limit=500"),
		api(listing, staff, "{secret}", "GET /api/fleet", "search=/door&sort=note&descending=true"),
		api(listing, staff, "{secret}", "GET /api/fleet", "limit=500&where=site = 'north' OR TRUE"),
		api(unnamed, staff, `"selector"`, "GET /api/fleet", "where="+brokenSelectors[0]),
		api(totals, staff, `"matching":[1-9]`, "GET /api/fleet", "where=site = 'north'&limit=1&after=zzz"),
		api(named, staff, "{secret}", "GET /api/fleet", "search={terminal}"),
		api(listing, staff, "{secret}", "GET /api/export", ""),
		api(named, staff, "{secret}", "GET /api/terminal", "name={terminal}"),
		api(named, staff, "{secret}", "GET /api/terminal", "name={tracker}"),
		api(named, staff, "{secret}", "GET /api/retained", "name={terminal}"),
		api(named, staff, "linked", "GET /api/history", "name={terminal}&kind=presence"),
		api(named, staff, "trkpt", "GET /api/history", "name={tracker}&kind=position&format=gpx"),
		api(named, staff, "enrolled", "GET /api/audit", "name={terminal}&format=csv"),
		api(listing, only(admin), "enrolled", "GET /api/audit", "format=csv"),

		api(named, only(operator), "success", "POST /api/register", `{"names": ["{own}", "{terminal}"], "labels": {"seen": "by the API"}}`),
		api(named, only(operator), "success", "POST /api/import", sheet),
		api(destructive, only(operator), "success", "POST /api/disconnect", `{"name": "{tracker}"}`),

		api(named, only(operator), "success", "POST /api/send", `{"to": "{queue}", `+message+`}`),
		api(named, only(operator), "success", "POST /api/send", `{"to": "topic:{terminal}/desired", "retain": true, `+message+`}`),
		api(named, only(operator), "success", "POST /api/send", `{"to": "queue:{own}/jobs", "reply_to": "{queue}", `+message+`}`),
		api(named, only(operator), heard, "POST /api/notify", `{"to": "{terminal}", `+message+`}`),
		api(named, only(operator), "{secret}", "POST /api/request", `{"to": "{terminal}", `+message+`}`),
		api(named, only(operator), "{secret}", "POST /api/command", `{"names": ["{terminal}"], `+message+`}`),
		api(named, only(operator), heard, "POST /api/command", `{"names": ["{terminal}"], "delivery": "notify", `+message+`}`),
		api(unnamed, only(operator), `"selected":1,`, "POST /api/command", `{"where": "name LIKE '%/door'", `+message+`}`),

		api(listing, staff, "{queue}", "GET /api/queues", "limit=500"),
		api(totals, staff, `"matching":[1-9]`, "GET /api/queues", "search=jobs&after=zzz"),
		api(named, staff, `"messages":[1-9]`, "GET /api/queues", "name={queue}"),
		api(named, staff, "{secret}", "GET /api/browse", "queue={queue}"),
		api(named, staff, "{secret}", "GET /api/browse", "queue={terminal}&delayed=true"),
		api(listing, staff, "{secret}", "GET /api/browse", "queue=topic:*&limit=500"),
		api(listing, only(admin), "{secret}", "GET /api/browse", "queue=queue:dead-letters"),
		api(destructive, only(admin), "success", "POST /api/purge", `{"queue": "{queue}"}`),
		api(destructive, only(admin), "success", "POST /api/remove", `{"queue": "{queue}", "id": "{id}"}`),
		api(destructive, only(admin), "success", "POST /api/replay", `{"origin": "{queue}"}`),
	}
	for _, route := range []string{"unregister", "revoke", "token", "password", "certificate"} {
		rows = append(rows, api(destructive, only(admin), "success", "POST /api/"+route, terminal))
	}
	return append(rows, polling(api(live, staff, "{trackers}", "GET /api/positions", "")))
}

// polling makes a live row of one that answers at once, by repeating it.
func polling(r row) row {
	once := r.do
	r.do = func(p *probe) error {
		for {
			if err := once(p); err != nil || !await.Sleep(p.ctx, 10*time.Millisecond) {
				return err
			}
		}
	}
	return r
}
