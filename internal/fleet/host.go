package fleet

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/common/meter"
	"github.com/mooring/mooring/internal/fleet/history"
	"github.com/mooring/mooring/internal/fleet/label"
	"github.com/mooring/mooring/internal/fleet/presence"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	metricPrefix = "mooring_fleet_"
	// maxGroups limits the labels that have series of their own, in case a key in Settings.Groups has a value for each terminal.
	maxGroups = 1000
)

// These are the causes for which history drops a record.
const (
	causeOverflow    = "overflow"
	causeDiskFull    = "disk_full"
	causeUnavailable = "unavailable"
)

// A Host holds what the Partitions and the Recorder of one gateway share: the settings, the log and the metrics.
type Host struct {
	Settings Settings
	log      *slog.Logger
	started  time.Time
	warnings rate.Sometimes

	dropped                    *prometheus.CounterVec
	forgotten, enrolled        prometheus.Counter
	groupSize, groupOnline     *prometheus.Desc
	historyBytes, groupsMissed *prometheus.Desc

	mu      sync.Mutex
	running map[*Partition]bool
}

// NewHost returns a Host. The registry may be nil.
func NewHost(settings Settings, log *slog.Logger, registry prometheus.Registerer) *Host {
	set := meter.NewSet(registry, metricPrefix)
	group := []string{"label", "value"}
	h := &Host{
		Settings: settings, log: log, started: time.Now(), warnings: rate.Sometimes{Interval: time.Minute}, running: make(map[*Partition]bool),
		dropped: set.Counters("history_dropped_total", "Records that history could not store.", "cause",
			causeOverflow, causeDiskFull, causeUnavailable),
		forgotten: set.Counter("forgotten_total", "Unregistered names that were forgotten."),
		enrolled:  set.Counter("enrolled_total", "Terminals that have completed their enrolment."),
		groupSize: prometheus.NewDesc(metricPrefix+"group_terminals",
			"Terminals that have this label, whose key is in fleet.groups, and that have ever been online.", group, nil),
		groupOnline:  prometheus.NewDesc(metricPrefix+"group_online", "Those of them that are online.", group, nil),
		groupsMissed: prometheus.NewDesc(metricPrefix+"groups_omitted", "Labels that have no series, because there are over 1,000.", nil, nil),
		historyBytes: prometheus.NewDesc(metricPrefix+"history_bytes", "The size of history, before compression.", []string{"kind"}, nil),
	}
	set.GaugeFunc("registered", "Names in the registry.", h.sum(func(p *Partition) int { return int(p.Table.Counts(nil, nil).Registered) }))
	set.GaugeFunc("unregistered", "Known names that nobody has registered.", h.sum(func(p *Partition) int { return p.Table.Unregistered() }))
	set.GaugeFunc("flapping", "Terminals that have lately lost five connections within ten minutes.",
		h.sum(func(p *Partition) int { return p.Table.Flapping() }))
	set.GaugeFunc("open_sos", "Trackers with an SOS that nobody has acknowledged.", h.sum(func(p *Partition) int { return p.Table.OpenSOS() }))
	if registry != nil {
		registry.MustRegister(h)
	}
	return h
}

func (h *Host) setRunning(p *Partition, running bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if running {
		h.running[p] = true
	} else {
		delete(h.running, p)
	}
}

func (h *Host) partitions() []*Partition {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.running))
}

// sum returns a gauge's function that adds up this gateway's partitions.
func (h *Host) sum(of func(*Partition) int) func() int64 {
	return func() (sum int64) {
		for _, p := range h.partitions() {
			sum += int64(of(p))
		}
		return sum
	}
}

// Describe implements prometheus.Collector.
func (h *Host) Describe(descriptions chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{h.groupSize, h.groupOnline, h.groupsMissed, h.historyBytes} {
		descriptions <- d
	}
}

// Collect implements prometheus.Collector.
func (h *Host) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value int64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), labels...)
	}
	for i, kind := range history.Kinds {
		gauge(h.historyBytes, h.sum(func(p *Partition) int { return int(p.historyBytes[i].Load()) })(), kindName(kind))
	}

	var keys []string
	for _, key := range h.Settings.Groups {
		keys = append(keys, strings.ToLower(key))
	}
	groups := make(map[label.Label]presence.Group)
	for _, p := range h.partitions() {
		p.Table.CountGroups(slices.Compact(slices.Sorted(slices.Values(keys))), groups)
	}
	// The order makes each scrape choose the same labels.
	labels := slices.SortedFunc(maps.Keys(groups), func(a, b label.Label) int { return strings.Compare(a.Key+"="+a.Value, b.Key+"="+b.Value) })
	for _, l := range labels[:min(len(labels), maxGroups)] {
		gauge(h.groupSize, int64(groups[l].Terminals), l.Key, l.Value)
		gauge(h.groupOnline, int64(groups[l].Online), l.Key, l.Value)
	}
	gauge(h.groupsMissed, int64(max(len(labels)-maxGroups, 0)))
}

func kindName(kind wire.HistoryKind) string {
	return strings.ToLower(strings.TrimPrefix(kind.String(), "HISTORY_KIND_"))
}

// add puts a record in a buffer, under a name, and reports whether it has. It does nothing if history is off.
func (h *Host) add(buffer *history.Buffer, under string, record *wire.HistoryRecord) bool {
	if h.Settings.HistoryBytes == 0 {
		return false
	}
	added := buffer.Add(history.StoredUnder(under), record)
	if !added {
		h.countDropped(causeOverflow, 1)
	}
	return added
}

// countDropped counts and logs records that history has not stored.
func (h *Host) countDropped(cause string, records uint64) {
	h.dropped.WithLabelValues(cause).Add(float64(records))
	h.warnings.Do(func() { h.log.Warn("history is dropping records", "cause", cause) })
}

func countRecords(chunks []*registrypb.HistoryChunk) (records uint64) {
	for _, chunk := range chunks {
		records += chunk.Count
	}
	return records
}
