package rig

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// Get returns the status and the body of an HTTP GET. It leaves no idle connection behind.
func Get(t testing.TB, url string) (status int, body string) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	Check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Check(t, err)
	return response.StatusCode, string(text)
}

// Metric returns the value of one series from the server with this HTTP address. The series is written
// as /metrics writes it, such as `mooring_gateway_dropped_total{reason="slow"}`. A missing one fails the test.
func Metric(t testing.TB, address, series string) float64 {
	t.Helper()
	_, page := Get(t, "http://"+address+"/metrics")
	value, found := FindMetric(page, series)
	if !found {
		t.Fatalf("the server at %s has no metric %s", address, series)
	}
	return value
}

// FindMetric returns the value of one series in the text of /metrics.
func FindMetric(page, series string) (value float64, found bool) {
	for line := range strings.Lines(page) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			return Must(strconv.ParseFloat(strings.TrimSpace(text), 64)), true
		}
	}
	return 0, false
}
