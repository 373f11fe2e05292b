package openwire

import (
	"bufio"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mooring/mooring/pkg/agent"
)

// loadClients are the producers and consumers of Load.java.
var loadClients = []string{
	"archive", "copies", "jobs", "calls", "news",
	"auto-consumer", "client-consumer", "puller", "subscriber", "single-worker", "batch-worker",
}

// A loadHistory is what Load.java has printed so far.
type loadHistory struct {
	mu       sync.Mutex
	events   map[string]int      // how many lines each client has printed
	sent     map[string][]string // the texts of each producer, in order
	received map[string]int      // how often each text was delivered
	unmarked map[string]int      // how many of those deliveries were not marked as redelivered
	stopped  bool                // the producers have ended
	ended    bool                // the program has ended
}

func newLoadHistory() *loadHistory {
	return &loadHistory{
		events:   make(map[string]int),
		sent:     make(map[string][]string),
		received: make(map[string]int),
		unmarked: make(map[string]int),
	}
}

// read records lines until the program ends.
func (h *loadHistory) read(lines *bufio.Scanner) {
	for lines.Scan() {
		h.record(lines.Text())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ended = true
}

func (h *loadHistory) record(line string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if line == "stopped" {
		h.stopped = true
		return
	}
	event, rest, _ := strings.Cut(line, " ")
	client, text, _ := strings.Cut(rest, " ")
	h.events[client]++
	switch event {
	case "sent":
		h.sent[client] = append(h.sent[client], text)
	case "received":
		h.received[text]++
		h.unmarked[text]++
	case "redelivered":
		h.received[text]++
	}
}

// progress returns how many lines each client has printed, and whether the producers have stopped.
// It fails the test if the program has ended, so that no wait outlasts it.
func (h *loadHistory) progress(t testing.TB) (events map[string]int, stopped bool) {
	t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended {
		t.Fatalf("the Java program has ended early, after these numbers of messages: %v", h.events)
	}
	return maps.Clone(h.events), h.stopped
}

// The checks below take no lock, because they run once read has returned.

// checkDeliveries checks that the consumers got every message, and that at most one delivery of each was not marked.
func (h *loadHistory) checkDeliveries(t testing.TB) {
	t.Helper()
	var lost, unmarked []string
	repeats := 0
	for _, text := range slices.Concat(h.sent["jobs"], h.sent["calls"], h.sent["news"]) {
		switch {
		case h.received[text] == 0:
			lost = append(lost, text)
		case h.unmarked[text] > 1:
			unmarked = append(unmarked, text)
		case h.received[text] > 1:
			repeats++
		}
	}
	reportTexts(t, "were never delivered", lost)
	reportTexts(t, "were delivered again without the mark", unmarked)
	t.Logf("messages by client: %v; delivered again with the mark: %d", h.events, repeats)
}

// checkDeadLetters checks that the only dead letters are copies of consumed messages, which the client has dropped as duplicates.
func (h *loadHistory) checkDeadLetters(t testing.TB, dead []*agent.Message) {
	t.Helper()
	var others []string
	for _, m := range dead {
		if h.received[m.Text()] == 0 || !strings.HasPrefix(m.DeadLetter.Reason, "dropped as a duplicate") {
			others = append(others, m.Text()+": "+m.DeadLetter.Reason)
		}
	}
	reportTexts(t, "have become dead letters", others)
	t.Logf("duplicates that the client has dropped: %d", len(dead)-len(others))
}

// checkStoredOnce checks that a queue's texts are exactly those of a producer, in any order.
func (h *loadHistory) checkStoredOnce(t testing.TB, producer, queue string, stored []string) {
	t.Helper()
	copies := make(map[string]int)
	for _, text := range stored {
		copies[text]++
	}
	var lost, doubled []string
	for _, text := range h.sent[producer] {
		switch {
		case copies[text] == 0:
			lost = append(lost, text)
		case copies[text] > 1:
			doubled = append(doubled, text)
		}
		delete(copies, text)
	}
	reportTexts(t, "are missing from "+queue, lost)
	reportTexts(t, "are in "+queue+" more than once", doubled)
	reportTexts(t, "are in "+queue+" but were never sent", slices.Sorted(maps.Keys(copies)))
}

func reportTexts(t testing.TB, fault string, texts []string) {
	t.Helper()
	if len(texts) > 0 {
		t.Errorf("%d messages %s, such as %q", len(texts), fault, texts[:min(len(texts), 10)])
	}
}
