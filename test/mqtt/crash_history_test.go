package mqtt

import (
	"fmt"
	"math"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// crashLead is how many messages a publisher may be ahead of the slowest subscriber.
// So a crash finds exchanges at every stage, and no session fills while its client is away.
const crashLead = 32

// A crashHistory checks what the clients of a crashLoad report, and paces its publishers.
type crashHistory struct {
	t testing.TB

	mu          sync.Mutex
	changed     sync.Cond
	flows       map[string]*crashFlow // by topic
	subscribers []*crashSubscriber
	stopped     bool
	faults      []string
}

// A crashFlow is the numbered messages of one publisher.
type crashFlow struct {
	topic   string
	qos     byte
	ordered bool

	sent, refused int
	acknowledged  []int
	backsOff      bool // Its last answer was a refusal.
}

// A crashSubscriber is a client, or the members of a shared subscription together.
type crashSubscriber struct {
	name    string
	qos     byte
	ordered bool

	arrived map[string]map[int]bool // by topic
	highest map[string]int
}

func newCrashHistory(t testing.TB) *crashHistory {
	h := &crashHistory{t: t, flows: make(map[string]*crashFlow)}
	h.changed.L = &h.mu
	return h
}

func (h *crashHistory) addFlow(topic string, qos byte, ordered bool) *crashFlow {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.flows[topic] = &crashFlow{topic: topic, qos: qos, ordered: ordered}
	for _, s := range h.subscribers {
		s.arrived[topic] = make(map[int]bool)
	}
	return h.flows[topic]
}

// addSubscriber must be called before addFlow.
func (h *crashHistory) addSubscriber(name string, ordered bool) *crashSubscriber {
	s := &crashSubscriber{name: name, qos: 2, ordered: ordered, arrived: make(map[string]map[int]bool), highest: make(map[string]int)}
	h.subscribers = append(h.subscribers, s)
	return s
}

func (h *crashHistory) fail(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.faults = append(h.faults, fmt.Sprintf(format, args...))
}

// next waits until a publisher may send again, and returns the message's number. It reports false once the publishers are to stop.
func (h *crashHistory) next(flow *crashFlow) (n int, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if flow.backsOff {
		h.mu.Unlock()
		time.Sleep(crashRetry)
		h.mu.Lock()
	}
	for !h.stopped && flow.sent-flow.refused >= h.slowest()+crashLead {
		h.changed.Wait()
	}
	if h.stopped {
		return 0, false
	}
	flow.sent++
	return flow.sent, true
}

// slowest returns the least number of messages that any subscriber has of any flow.
func (h *crashHistory) slowest() int {
	least := math.MaxInt
	for _, s := range h.subscribers {
		for _, arrived := range s.arrived {
			least = min(least, len(arrived))
		}
	}
	return least
}

// answered notes a publisher's answer. A message that was not accepted may arrive or not.
func (h *crashHistory) answered(flow *crashFlow, payload []byte, accepted bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	flow.backsOff = !accepted
	if accepted {
		flow.acknowledged = append(flow.acknowledged, rig.Must(strconv.Atoi(string(payload))))
	} else {
		flow.refused++
		h.changed.Broadcast()
	}
}

// received checks a delivery. With QoS 1 it may be a repeat, so only the first arrivals must be in order.
func (h *crashHistory) received(s *crashSubscriber, topic string, qos byte, payload []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	flow, n := h.flows[topic], rig.Must(strconv.Atoi(string(payload)))
	var fault string
	switch repeat := s.arrived[topic][n]; {
	case qos != min(flow.qos, s.qos):
		fault = fmt.Sprint("with QoS ", qos)
	case repeat && qos == 2:
		fault = "twice"
	case !repeat && n < s.highest[topic] && flow.ordered && s.ordered:
		fault = fmt.Sprint("after number ", s.highest[topic])
	}
	if fault != "" {
		h.faults = append(h.faults, fmt.Sprintf("%s got number %d of %s %s", s.name, n, topic, fault))
	}
	s.arrived[topic][n] = true
	s.highest[topic] = max(s.highest[topic], n)
	h.changed.Broadcast()
}

// await waits until pending, which runs under the lock, returns "". It ends the test at the first fault.
func (h *crashHistory) await(pending func() string) {
	h.t.Helper()
	var waitsFor string
	defer func() {
		if waitsFor != "" {
			h.t.Log("it was waiting because", waitsFor)
		}
	}()
	rig.Eventually(h.t, "the load has got on", func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		if len(h.faults) > 0 {
			h.t.Fatalf("%d faults, the first of which are %q", len(h.faults), h.faults[:min(len(h.faults), 10)])
		}
		waitsFor = pending()
		return waitsFor == ""
	})
}

// awaitProgress waits until every subscriber has got messages of every flow that are yet to be sent.
func (h *crashHistory) awaitProgress() {
	h.t.Helper()
	h.mu.Lock()
	goal := h.slowest() + 2*crashLead
	h.mu.Unlock()
	h.await(func() string {
		if h.slowest() >= goal {
			return ""
		}
		return "no more messages arrive; " + h.unfinished()
	})
}

func (h *crashHistory) stopPublishing() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopped = true
	h.changed.Broadcast()
}

// finish stops the publishers. It waits until each message has been answered, and each accepted one has reached every subscriber.
func (h *crashHistory) finish() {
	h.t.Helper()
	h.stopPublishing()
	h.await(h.unfinished)
}

// unfinished describes one message that lacks its answer or has not arrived everywhere. If there is none, it returns "".
func (h *crashHistory) unfinished() string {
	for topic, flow := range h.flows {
		if unanswered := flow.sent - flow.refused - len(flow.acknowledged); unanswered > 0 {
			return fmt.Sprintf("%d messages of %s have no answer", unanswered, topic)
		}
		for _, s := range h.subscribers {
			for _, n := range flow.acknowledged {
				if !s.arrived[topic][n] {
					return fmt.Sprintf("%s lacks number %d of %s, which was acknowledged", s.name, n, topic)
				}
			}
		}
	}
	return ""
}
