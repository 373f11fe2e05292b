package jms

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/testkit/seeded"
	"github.com/mooring/mooring/pkg/route"
	"github.com/mooring/mooring/pkg/wire"
)

var app = Names{Token: "app"}

func queueNamed(given string) *command.Destination {
	return &command.Destination{Kind: command.TypeQueue, Name: given}
}

func topicNamed(given string) *command.Destination {
	return &command.Destination{Kind: command.TypeTopic, Name: given}
}

func TestParse(t *testing.T) {
	for given, want := range map[*command.Destination][]string{
		queueNamed("orders"):                {"queue:orders"},
		topicNamed("a.b"):                   {"topic:a.b"},
		topicNamed("fleet.*.>"):             {route.ActiveMQ("topic:", "fleet.*.>")},
		queueNamed("a, topic://b ,a"):       {"queue:a", "topic:b"},
		topicNamed("queue://a,b"):           {"queue:a", "topic:b"},
		queueNamed("mooring://door-7"):      {"door-7"},
		queueNamed("mooring://queue:a%2Cb"): {"queue:a,b"},
		queueNamed("ActiveMQ.Advisory.X"):   {"queue:ActiveMQ.Advisory.X"},
	} {
		if got, failure := app.Parse(given); failure != nil || !slices.Equal(got, want) {
			t.Errorf("%v gives %q, %v; want %q", given, got, failure, want)
		}
	}
}

func TestABadNameGetsARemedy(t *testing.T) {
	for given, remedy := range map[*command.Destination]string{
		nil:                                   "name a queue or a topic",
		queueNamed(""):                        "add a name",
		queueNamed("a,,b"):                    "add a name",
		queueNamed("a.>"):                     "wildcards are for topics",
		topicNamed("a>"):                      "put a dot before it",
		queueNamed("a\x1b"):                   "control",
		queueNamed(strings.Repeat("n", 129)):  "choose a shorter one",
		queueNamed("mooring://%zz"):           "escape",
		topicNamed("ActiveMQ.Advisory.Queue"): "read the metrics",
		queueNamed(strings.Repeat("a,", MaxDestinations) + "a"): "at most 256 parts",
	} {
		if _, failure := app.Parse(given); failure.GetCode() != wire.Code_CODE_INVALID || !strings.Contains(failure.Text, remedy) {
			t.Errorf("%.60v gives %v, want %q", given, failure, remedy)
		}
	}
	if _, failure := app.Parse(queueNamed(strings.Repeat("a,", MaxDestinations-1) + "a")); failure != nil {
		t.Errorf("at the limit: %v", failure)
	}
}

func TestParseOneRefusesListsAndWildcards(t *testing.T) {
	for _, given := range []string{"a,b", "a.*", "mooring://topic:a*"} {
		if dest, failure := app.ParseOne(topicNamed(given)); failure == nil {
			t.Errorf("%q gives %q", given, dest)
		}
	}
}

func TestShow(t *testing.T) {
	for dest, want := range map[string]*command.Destination{
		"queue:orders":                  queueNamed("orders"),
		"topic:a/b":                     topicNamed("a/b"),
		"door-7":                        queueNamed("mooring://door-7"),
		"queue:a,b?c%":                  queueNamed("mooring://queue:a%2Cb%3Fc%25"),
		"topic:a.>":                     topicNamed("mooring://topic:a.>"),
		"queue:go/~00000000000000a1/33": {Kind: command.TypeTemporaryQueue, Name: "mooring://queue:go/~00000000000000a1/33"},
	} {
		if got := app.Show(dest); *got != *want {
			t.Errorf("%q is shown as %v, want %v", dest, got, want)
		}
	}
	if got := app.Show(""); got != nil {
		t.Errorf("no destination is shown as %v", got)
	}
}

// The client recognises its own temporary destination by name. An application can choose how its connection's id starts.
func TestATemporaryDestinationKeepsItsNameForItsOwnToken(t *testing.T) {
	for _, connection := range []string{"ID:host-1-2-1:1", "ID:billing/eu-1:1"} {
		for _, kind := range []command.Type{command.TypeTemporaryQueue, command.TypeTemporaryTopic} {
			given := &command.Destination{Kind: kind, Name: connection + ":7"}
			dest, failure := app.ParseOne(given)
			if failure != nil || name.Owner(dest) != name.Instance("app", Number(connection)) {
				t.Fatalf("%v gives %q, %v", given, dest, failure)
			}
			if shown := app.Show(dest); *shown != *given {
				t.Errorf("%v comes back as %v", given, shown)
			}
			other := Names{Token: "other"}
			if got, failure := other.ParseOne(other.Show(dest)); got != dest {
				t.Errorf("another token would answer %q at %q, %v", dest, got, failure)
			}
		}
	}
}

// checkShowAndParse checks that a valid destination is shown under a name that stands for it alone.
func checkShowAndParse(t interface{ Fatalf(string, ...any) }, dest string) {
	shown := app.Show(dest)
	got, failure := app.Parse(shown)
	if failure != nil || !slices.Equal(got, []string{dest}) || strings.ContainsAny(shown.Name, ",?") {
		t.Fatalf("%q is shown as %q, which stands for %q, %v", dest, shown.Name, got, failure)
	}
}

func TestParseTakesBackWhatShowGives(t *testing.T) {
	own := func(given string) string { return app.temporary(kinds[2], given) }
	pieces := rapid.SampledFrom([]string{
		"a", ".", ",", "?", "%", "%2C", "*", ">", " ", ":", "/", "/~", "é", "queue://", "topic://", verbatimPrefix, AdvisoryPrefix,
	})
	seeded.Check(t, func(t *rapid.T) {
		for range 20 {
			rest := strings.Join(rapid.SliceOfN(pieces, 1, 5).Draw(t, "pieces"), "")
			for _, dest := range []string{rest, "queue:" + rest, "topic:" + rest, "durable:" + rest, own(rest)} {
				if name.CheckSource(dest) == nil {
					checkShowAndParse(t, dest)
				}
			}
		}
	})
}
