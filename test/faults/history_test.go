package faults

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

// parse reads events such as "kept 1 a,b", "received 1 a", "received 1 a again" and "received 1 a by-other".
func parse(script string) (history []Event) {
	for line := range strings.SplitSeq(script, ";") {
		words := strings.Fields(line)
		n, _ := strconv.Atoi(words[1])
		has := func(word string) bool { return slices.Contains(words, word) }
		qos := byte(slices.IndexFunc([]string{"qos1", "qos2"}, has) + 1)
		history = append(history, Event{
			What: What(words[0]), N: n, Places: strings.Split(words[2], ","), Redelivered: has("again"), Passed: has("passed"),
			Sender: strconv.FormatBool(has("from-other")), Consumer: strconv.FormatBool(has("by-other")),
			Unacknowledged: has("unacknowledged"), Certain: has("certain"), Grouped: has("grouped"), Retained: has("retained"), QoS: qos,
		})
	}
	return history
}

func TestCheck(t *testing.T) {
	for script, want := range map[string]string{
		"kept 1 a; received 1 a; received 2 a; kept 2 a": "",
		"kept 1 a; received 1 a again":                   "",
		"received 1 a; received 2 a; received 1 a again": "",
		"received 2 a; received 1 a by-other":            "",
		"received 2 a; received 1 a from-other":          "",
		"received 2 a; received 1 b":                     "",
		"received 2 a passed; received 1 a passed":       "",
		"received 1 a again by-other; received 1 a":      "",
		"refused 1 a,b": "",
		"kept 1 a; received 1 a grouped; received 2 a grouped by-other; received 1 a grouped again":       "",
		"kept 1 a; received 1 a grouped unacknowledged; received 2 a grouped; received 1 a grouped again": Overtook,
		"kept 2 a retained; received 2 a; seen 2 b; seen 1 b; seen 2 b":                                   "",
		"kept 2 a retained; received 2 a; seen 2 b; seen 1 b":                                             Stale,
		"kept 2 a retained; received 2 a":                                                                 Stale,
		"refused 1 a,b; received 1 a; received 1 b":                                                       "",
		"notified 1 a; notified 3 a":                                                                      "",
		"kept 1 a":                                                                                        Lost,
		"kept 1 a; received 1 a from-other":                                                               Lost,
		"kept 1 a,b; received 1 a":                                                                        Lost,
		"refused 1 a,b; received 1 b":                                                                     Split,
		"received 1 a; received 1 a":                                                                      Doubled,
		"received 1 a; received 1 a by-other":                                                             Doubled,
		"received 1 a again; received 1 a":                                                                Doubled,
		"received 1 a passed; received 1 a passed":                                                        Doubled,
		"notified 1 a; notified 1 a":                                                                      Doubled,
		"received 2 a; received 1 a":                                                                      Swapped,
		"notified 3 a; notified 1 a; notified 2 a":                                                        Swapped + Swapped,
		"kept 3 a; received 2 a; received 1 a; refused 1 a":                                               Swapped + Lost,

		"kept 1 a; received 1 a unacknowledged; received 1 a again": "",
		"kept 1 a; received 1 a unacknowledged":                     Lost,
		"kept 1 a; received 1 a unacknowledged; received 1 a":       Doubled,

		"refused 1 a certain":               "",
		"refused 1 a certain; received 1 a": KeptAnyway,

		"received 1 a qos1; received 2 a qos1; received 1 a qos1": "",
		"received 2 a qos1 passed; received 1 a qos1 passed":      "",
		"received 2 a qos2; received 1 a qos2 by-other":           "",
		"received 1 a qos2; received 1 b qos2":                    "",
		"received 2 a qos1; received 1 a qos1":                    Swapped,
		"received 2 a qos2; received 1 a qos2 again":              Swapped,
		"received 1 a qos2; received 1 a qos2 again":              NotOnce,
		"received 1 a qos2; received 1 a qos2 by-other":           NotOnce,
		"kept 1 a,b; received 1 a qos2":                           Lost,
		"failed 0 a":                                              BadSession,

		"called 1 a; kept 1 a; received 1 a":  "",
		"called 1 a; refused 1 a":             "",
		"called 1 a; answered 1 a":            "",
		"called 1 a":                          Unanswered,
		"called 1 a; received 1 a":            Unanswered,
		"called 1 a; answered 1 a from-other": Unanswered,
		"called 1 a; called 2 a; refused 2 a": Unanswered,
	} {
		got := ""
		for _, v := range Check(parse(script)) {
			got += v.Promise
		}
		if got != want {
			t.Errorf("%s: found %q, want %q", script, got, want)
		}
	}
}
