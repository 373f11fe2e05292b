package endpoint

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestUnreadyProcessIsAliveAndSaysWhy(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewCounter(prometheus.CounterOpts{Name: "mooring_test_total"}))
	handler := Handler(registry, func() error { return errors.New("the disk is full") })
	for _, want := range []struct {
		path   string
		status int
		body   string
	}{
		{"/healthz", http.StatusOK, "ok"},
		{"/readyz", http.StatusServiceUnavailable, "the disk is full"},
		{"/metrics", http.StatusOK, "mooring_test_total 0"},
		{"/other", http.StatusNotFound, "not found"},
	} {
		got := httptest.NewRecorder()
		handler.ServeHTTP(got, httptest.NewRequest(http.MethodGet, want.path, nil))
		if got.Code != want.status || !strings.Contains(got.Body.String(), want.body) {
			t.Errorf("%s: %d %q, want %d %q", want.path, got.Code, got.Body, want.status, want.body)
		}
	}
}
