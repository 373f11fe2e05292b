package topic

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

type subscription struct{ filter *Filter }

func (s *subscription) Filter() *Filter { return s.filter }

func TestATableAgreesWithItsFiltersWhateverTheirGrants(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	text := func(alphabet string) string {
		b := []byte("topic:")
		for range 1 + random.IntN(4) {
			b = append(b, alphabet[random.IntN(len(alphabet))])
		}
		return string(b)
	}
	var table Table[*subscription]
	var all []*subscription
	for range 3000 {
		if len(all) > 30 {
			i := random.IntN(len(all))
			table.Remove(all[i])
			all = slices.Delete(all, i, i+1)
		}
		var topics, grants []string
		for range 1 + random.IntN(3) {
			topics = append(topics, text("ab*"))
		}
		for range random.IntN(4) {
			grants = append(grants, text("aabb*"))
		}
		filter, err := NewFilter(topics, grants)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, &subscription{filter})
		table.Add(all[len(all)-1])

		topic := text("ab")
		found := table.Match(topic)
		want := slices.DeleteFunc(slices.Clone(all), func(s *subscription) bool { return !s.filter.Match(topic) })
		if len(found) != len(want) || slices.ContainsFunc(want, func(s *subscription) bool { return !slices.Contains(found, s) }) {
			t.Fatalf("%s matches %d subscriptions, want %d", topic, len(found), len(want))
		}
	}
	for _, s := range all {
		table.Remove(s)
	}
	if len(table.scopes) > 0 {
		t.Errorf("%d scopes are left", len(table.scopes))
	}
}

// A countingSubscription counts how often a Table looks at it.
type countingSubscription struct {
	filter *Filter
	looks  *int
}

func (s *countingSubscription) Filter() *Filter {
	*s.looks++
	return s.filter
}

func TestAMessageIsNotMatchedAgainstThePatternsOfThoseWithoutAGrantForIt(t *testing.T) {
	var table Table[*countingSubscription]
	looks := 0
	for door := range 1000 {
		filter, _ := NewFilter([]string{"topic:*"}, []string{"queue:jobs", fmt.Sprintf("topic:doors/%d/*", door)})
		table.Add(&countingSubscription{filter, &looks})
	}
	looks = 0
	found := table.Match("topic:doors/7/state")
	if len(found) != 1 || !strings.Contains(found[0].filter.Grants()[1], "/7/") || looks > 5 {
		t.Errorf("it finds %d with %d looks", len(found), looks)
	}
}
