package route

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func mustCompile(t testing.TB, text string) *Pattern {
	t.Helper()
	p, err := Compile(text)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestEachSyntaxMatchesAsItsBrokerDoes(t *testing.T) {
	for text, c := range map[string]struct{ yes, no string }{
		"fleet/*/gps":           {"fleet/7/gps fleet//gps fleet/a/b/gps", "fleet/gps fleet/7/gps2 xfleet/7/gps"},
		"a**":                   {"a ab a/b", "b"},
		"a/+/#>*":               {"a/+/#>", "a/b/c"},
		MQTT("", "a/+/c"):       {"a/b/c a//c a/b.b/c", "a/c a/b/b/c a/b/c/"},
		MQTT("", "a/#"):         {"a a/ a/b a/b/c", "ab b/a"},
		MQTT("", "+/#"):         {"a /a a/b/c", ""},
		MQTT("t:", "+"):         {"t:a t:a.b", "t:a/b a"},
		MQTT("", "a.>"):         {"a.>", "a.b"},
		ActiveMQ("", "a.*.c"):   {"a.b.c a.b/b.c", "a.c a.b.b.c"},
		ActiveMQ("", "a.>"):     {"a a.b a.b.c", "ab a/b"},
		ActiveMQ("t:", ">"):     {"t:a t:a.b", "a"},
		ActiveMQ("", "a.>.b"):   {"a.>.b", "a.x.b"},
		ActiveMQ("", "a/#.*.+"): {"a/#.x.+", "a/b.x.y"},
	} {
		p := mustCompile(t, text)
		for name := range strings.FieldsSeq(c.yes + " " + c.no) {
			if want := slices.Contains(strings.Fields(c.yes), name); p.Match(name) != want {
				t.Errorf("%q matches %q: %v", text, name, !want)
			}
		}
	}
}

func TestABadPatternIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		MQTT("", "a/#/b"):        "# as the last level",
		MQTT("", "a+"):           "+ as a whole level",
		MQTT("", "a/*"):          `the level "*"`,
		ActiveMQ("", "fleet*"):   "* as a whole level",
		strings.Repeat("*a", 33): "33 wildcards, limit 32",
	} {
		if _, err := Compile(text); !errors.Is(err, ErrPattern) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want an error with %q", text, err, want)
		}
	}
}

// randomPattern returns a pattern in any syntax, and a regular expression that means the same.
func randomPattern(random *rand.Rand) (text string, same *regexp.Regexp) {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var parts []string
	if random.IntN(3) == 0 {
		for range 1 + random.IntN(3) {
			parts = append(parts, pick("a", "b", "/", ".", "*", "*"))
		}
		text = strings.Join(parts, "")
		return text, regexp.MustCompile("^" + strings.NewReplacer(".", `\.`, "*", ".*").Replace(text) + "$")
	}
	syntax, write := mqtt, MQTT
	if random.IntN(2) == 0 {
		syntax, write = activeMQ, ActiveMQ
	}
	for range 1 + random.IntN(2) {
		parts = append(parts, pick("a", "b", syntax.one))
	}
	filter := strings.Join(parts, syntax.separator)
	expression := strings.NewReplacer(".", `\.`, syntax.one, "[^"+syntax.separator+"]*").Replace(filter)
	if random.IntN(3) == 0 {
		filter += syntax.separator + syntax.rest
		expression += "([" + syntax.separator + "].*)?"
	}
	return write("", filter), regexp.MustCompile("^" + expression + "$")
}

// allNames returns every name of up to six characters of the patterns' alphabet.
func allNames() []string {
	names := []string{""}
	for i := 0; len(names[i]) < 6; i++ {
		for _, c := range "ab/." {
			names = append(names, names[i]+string(c))
		}
	}
	return names
}

func TestPatternsAgreeWithRegularExpressions(t *testing.T) {
	random, names := rand.New(rand.NewPCG(1, 2)), allNames()
	for range 200 {
		textA, sameA := randomPattern(random)
		textB, sameB := randomPattern(random)
		a, b := mustCompile(t, textA), mustCompile(t, textB)
		overlap := false
		for _, name := range names {
			want := sameA.MatchString(name)
			if a.Match(name) != want || want && !strings.HasPrefix(name, a.Prefix()) {
				t.Fatalf("%q, with prefix %q, matches %q: %v", textA, a.Prefix(), name, a.Match(name))
			}
			overlap = overlap || want && sameB.MatchString(name)
		}
		if a.Overlaps(b) != overlap {
			t.Fatalf("%q overlaps %q: %v", textA, textB, !overlap)
		}
	}
}

func TestAnIndexFindsExactlyThePatternsThatMatch(t *testing.T) {
	random, names := rand.New(rand.NewPCG(3, 4)), allNames()
	var index Index
	var added []*Pattern
	for range 3000 {
		if random.IntN(40) < len(added) {
			i := random.IntN(len(added))
			index.Remove(mustCompile(t, added[i].String()))
			added = slices.Delete(added, i, i+1)
		} else {
			text, _ := randomPattern(random)
			added = append(added, mustCompile(t, text))
			index.Add(added[len(added)-1])
		}
		name := names[random.IntN(1+random.IntN(len(names)))]
		var got, want []string
		for _, p := range index.AppendMatches(nil, name) {
			got = append(got, p.String())
		}
		for _, p := range added {
			if p.Match(name) && !slices.Contains(want, p.String()) {
				want = append(want, p.String())
			}
		}
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Fatalf("%q finds %q, want %q", name, got, want)
		}
	}
	for _, p := range added {
		index.Remove(p)
	}
	if root := &index.root; !root.onlyLeadsOn() || len(root.literals) > 0 {
		t.Errorf("an emptied index still has nodes: %+v", root)
	}
}

func TestASearchAllocatesNothing(t *testing.T) {
	var index Index
	for i := range 1000 {
		index.Add(mustCompile(t, fmt.Sprintf("topic:fleet/*/sensor-%d", i)))
	}
	matches := make([]*Pattern, 0, 1)
	allocations := testing.AllocsPerRun(10, func() { matches = index.AppendMatches(matches[:0], "topic:fleet/car-7/sensor-99") })
	if allocations > 0 || len(matches) != 1 {
		t.Errorf("%v allocations, and the matches %v", allocations, matches)
	}
}

func FuzzPattern(f *testing.F) {
	f.Add("a*b*", "aabb")
	f.Add(MQTT("t:", "+/a/#"), "t:x/a")
	f.Add(strings.Repeat("*a", 32)+"b", strings.Repeat("a", 500))
	f.Fuzz(func(t *testing.T, text, name string) {
		p, err := Compile(text)
		if err != nil {
			return
		}
		var index Index
		index.Add(p)
		var want []*Pattern
		if p.Match(name) {
			want = append(want, p)
		}
		if got := index.AppendMatches(nil, name); !reflect.DeepEqual(got, want) {
			t.Errorf("the index finds %v, want %v", got, want)
		}
		index.Remove(p)
	})
}

func ExampleIndex() {
	var index Index
	for _, text := range []string{"topic:fleet/*/gps", MQTT("topic:", "fleet/+/#"), "topic:doors/*"} {
		p, _ := Compile(text)
		index.Add(p)
	}
	fmt.Println(len(index.AppendMatches(nil, "topic:fleet/car-7/gps")), "patterns match")
	// Output: 2 patterns match
}
