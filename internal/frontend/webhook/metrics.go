package webhook

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mooring/mooring/internal/common/meter"
)

const metricPrefix = "mooring_webhook_"

// The values of the label "result".
const (
	resultOK      = "ok"
	resultStatus  = "status"
	resultTimeout = "timeout"
	resultError   = "error"
)

type metrics struct {
	posts    *prometheus.CounterVec
	duration prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer, failing func() int64) metrics {
	set := meter.NewSet(registry, metricPrefix)
	set.GaugeFunc("failing", "Webhooks that cannot subscribe, or whose latest post failed within the last five minutes.", failing)
	return metrics{
		posts: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: metricPrefix + "posts_total",
			Help: "Posts of each webhook. A failed one got a status other than 2xx, timed out, or met another error.",
		}, []string{"webhook", "result"}),
		duration: set.Histogram("post_seconds", "How long the webhooks' posts took.", prometheus.ExponentialBuckets(0.005, 4, 8)),
	}
}

// forWebhook returns the metrics of one webhook, and starts its series at 0.
func (m metrics) forWebhook(name string) metrics {
	m.posts = m.posts.MustCurryWith(prometheus.Labels{"webhook": name})
	for _, result := range []string{resultOK, resultStatus, resultTimeout, resultError} {
		m.posts.WithLabelValues(result)
	}
	return m
}

func (m metrics) countPost(err error, took time.Duration) {
	result := resultError
	switch {
	case err == nil:
		result = resultOK
	case errors.Is(err, errStatus):
		result = resultStatus
	case errors.Is(err, errTimeout):
		result = resultTimeout
	}
	m.posts.WithLabelValues(result).Inc()
	m.duration.Observe(took.Seconds())
}
