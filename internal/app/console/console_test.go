package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

func TestRatesGoByEachServersOwnClock(t *testing.T) {
	var p rateHistory
	for i, step := range []struct {
		at    int64
		total uint64
		want  float64
	}{
		{1000, 500, 0},  // what came before the first look is no rate
		{3000, 520, 10}, // 20 in 2 s
		{3000, 520, 10}, // no report has come since
		{8000, 570, 10},
		{9000, 3, 0}, // it has restarted
		{10_000, 7, 4},
	} {
		counts := &wire.Counts{Time: step.at, Logins: step.total}
		p.sample(time.UnixMilli(int64(i)), &wire.ServerList{Servers: []*wire.Server{{Address: "a", Counts: counts}, {Address: "b", Counts: counts}, {Address: "mute"}}})
		if got := p.samples[i].Logins; got != 2*step.want {
			t.Errorf("step %d: two servers have %v logins a second, want %v", i, got, 2*step.want)
		}
	}
	for range 2 * maxSamples {
		p.sample(time.Time{}, new(wire.ServerList))
	}
	if len(p.samples) != maxSamples || len(p.servers) != 0 {
		t.Errorf("%d samples and %d servers are held", len(p.samples), len(p.servers))
	}
}

func TestAVehicleStaysAtItsLatestFix(t *testing.T) {
	cache := &positionCache{latest: map[string]position{}}
	for i, step := range []struct {
		report position
		lat    float64
	}{
		{position{Time: 10, Received: 10, Lat: 1, Valid: true}, 1},
		{position{Time: 5, Received: 11, Lat: 2, Valid: true}, 1},   // from a backlog
		{position{Time: 12, Received: 12}, 1},                       // no fix
		{position{Time: 999, Received: 13, Lat: 3, Valid: true}, 3}, // its clock is wrong,
		{position{Time: 14, Received: 14, Lat: 4, Valid: true}, 4},  // which must not pin it down
	} {
		cache.update(step.report)
		changed, cursor, _ := cache.since(0)
		if again, _, _ := cache.since(cursor); len(changed) != 1 || changed[0].Lat != step.lat || len(again) != 0 {
			t.Errorf("step %d: %v and then %v, want latitude %v and then nothing", i, changed, again, step.lat)
		}
	}
}

func TestAStoredPlaceReplacesOnlyAnEarlierOne(t *testing.T) {
	stored := position{Time: 10, Received: 10, Lat: 1, Valid: true}
	for _, c := range []struct {
		live position
		lat  float64
	}{
		{position{Time: 9, Received: 9, Lat: 2, Valid: true}, 1},
		{position{Time: 11, Received: 11, Lat: 2, Valid: true}, 2},
		{position{Time: 5, Received: 11, Lat: 2, Valid: true}, 1}, // from a backlog
	} {
		cache := &positionCache{latest: map[string]position{}}
		cache.update(c.live)
		cache.addStored(stored)
		changed, cursor, _ := cache.since(0)
		cache.addStored(stored)
		if again, _, _ := cache.since(cursor); changed[0].Lat != c.lat || len(again) != 0 {
			t.Errorf("after %v: %v and then %v, want latitude %v and then nothing", c.live, changed, again, c.lat)
		}
	}
}

func TestOnlyAPlainTileOriginEntersThePolicy(t *testing.T) {
	for tiles, want := range map[string]string{
		"": "img-src 'self';",
		"https://tiles.example:8443/{z}/{x}/{y}.png?key=k": "img-src 'self' https://tiles.example:8443;",
		"https://a; script-src */{z}/{x}/{y}":              "",
		"https://{s}.example/{z}/{x}/{y}":                  "",
		"https://tiles.example/":                           "",
	} {
		settings, page := Settings{Tiles: tiles}, httptest.NewRecorder()
		New(Options{Settings: settings}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "http://localhost/", nil))
		if got := page.Header().Get("Content-Security-Policy"); (settings.Validate() == nil) != (want != "") || !strings.Contains(got, want) || page.Code != http.StatusOK {
			t.Errorf("%q: %v, status %d, policy %s", tiles, settings.Validate(), page.Code, got)
		}
	}
}

func FuzzMessageRequest(f *testing.F) {
	f.Add(`{"to": "queue:q", "body": "x", "properties": {"n": 1, "x": 1e3, "s": "", "b": true}, "ttl": "1s", "timeout": "2s"}`)
	f.Add(`{"to": "a", "body_base64": "/w==", "properties": {"n": 1e999}, "timeout": "-1s"}`)
	f.Fuzz(func(t *testing.T, body string) {
		var d messageRequest
		err := (&apiRequest{Request: httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))}).decode(&d, maxRequestBody)
		timeout := defaultTimeout
		if err == nil {
			_, timeout, err = d.message()
		}
		if err != nil && toAPIError(err).status >= http.StatusInternalServerError || err == nil && (timeout <= 0 || timeout > callTimeout) {
			t.Errorf("time-out %v, error %v", timeout, err)
		}
	})
}

func TestAWildcardHostCoversOneLabel(t *testing.T) {
	c := new(Console)
	c.options.Settings.Hosts = []string{"*.example.com"}
	for host, want := range map[string]bool{"GW1.example.com.": true, "example.com": false, "a.b.example.com": false, "gw1.example.org": false} {
		if c.isAllowedHost(host) != want {
			t.Errorf("%s: want %v", host, want)
		}
	}
}
