package selector

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// A generator writes random selectors and works out their values on sample as it goes. It uses parentheses
// only where precedence needs them.
type generator struct{ *rand.Rand }

func newGenerator() generator { return generator{rand.New(rand.NewPCG(3, 81))} }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) factor(depth int) (string, int64) {
	switch choice := g.IntN(4); {
	case choice == 0 && depth > 0:
		text, n := g.sum(depth - 1)
		return "(" + text + ")", n
	case choice == 1:
		text, n := g.factor(depth)
		return "-" + text, -n
	case choice == 2:
		name := g.pick("n", "z", "max", "min")
		return name, sample[name].(int64)
	}
	n := g.Int64N(20)
	return fmt.Sprintf(g.pick("%d", "%dL", "%#x", "%#o", "%#b"), n), n
}

func (g generator) product(depth int) (string, int64) {
	text, n := g.factor(depth)
	for range g.IntN(3) {
		if more, m := g.factor(depth); m != 0 && g.IntN(2) == 0 {
			text, n = text+"/"+more, n/m
		} else {
			text, n = text+"*"+more, n*m
		}
	}
	return text, n
}

func (g generator) sum(depth int) (string, int64) {
	text, n := g.product(depth)
	for range g.IntN(3) {
		if more, m := g.product(depth); g.IntN(2) == 0 {
			text, n = text+"+"+more, n+m
		} else {
			text, n = text+"-"+more, n-m
		}
	}
	return text, n
}

// The specification's truth tables, with T, F and U in the order of its rows and columns.
var (
	place    = map[truth]int{yes: 0, no: 1, unknown: 2}
	andTable = [3][3]truth{{yes, no, unknown}, {no, no, no}, {unknown, no, unknown}}
	orTable  = [3][3]truth{{yes, yes, yes}, {yes, no, unknown}, {yes, unknown, unknown}}
	notTable = [3]truth{no, yes, unknown}
)

func (g generator) negation(depth int) (string, truth) {
	switch choice := g.IntN(5); {
	case choice == 0 && depth > 0:
		text, t := g.disjunction(depth - 1)
		return "(" + text + ")", t
	case choice == 1:
		text, t := g.negation(depth)
		return g.pick("NOT ", "not ") + text, notTable[place[t]]
	case choice == 2:
		return g.pick("gone", "gone = 1", "n < gone", "gone LIKE '%'"), unknown
	}
	left, a := g.sum(1)
	right, b := g.sum(1)
	op := g.pick("=", "<>", "<", "<=", ">", ">=")
	results := map[string]bool{"=": a == b, "<>": a != b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b}
	return left + op + right, truthOf(results[op])
}

func (g generator) chain(op string, table [3][3]truth, part func(int) (string, truth), depth int) (string, truth) {
	text, t := part(depth)
	for range g.IntN(3) {
		more, u := part(depth)
		text, t = text+op+more, table[place[t]][place[u]]
	}
	return text, t
}

func (g generator) conjunction(depth int) (string, truth) {
	return g.chain(" AND ", andTable, g.negation, depth)
}

func (g generator) disjunction(depth int) (string, truth) {
	return g.chain(" OR ", orTable, g.conjunction, depth)
}

func TestGeneratedConditions(t *testing.T) {
	g := newGenerator()
	for range 500 {
		text, want := g.disjunction(2)
		if got := evaluate(t, text, sample); got != want {
			t.Fatalf("%s is %v, want %v", text, got, want)
		}
	}
}

func TestLikeAgreesWithRegexp(t *testing.T) {
	g := newGenerator()
	asRegexp := strings.NewReplacer("!%", "%", "!_", "_", "!!", "!", "%", ".*", "_", ".")
	word := func(choices ...string) string {
		var b strings.Builder
		for range g.IntN(7) {
			b.WriteString(g.pick(choices...))
		}
		return b.String()
	}
	for range 3000 {
		like := word("a", "a", "é", "😀", "%", "%", "_", "_", "!")
		s := mustCompile(t, "s LIKE '"+like+"' ESCAPE '!'")
		re := regexp.MustCompile("(?s)^" + asRegexp.Replace(like) + "$")
		for range 20 {
			text := word("a", "a", "a", "é", "😀", "%", "_", "!", "\n", "\xff")
			if got, want := s.Match(message{"s": text}.lookup), re.MatchString(text); got != want {
				t.Fatalf("%q LIKE %q is %v, want %v", text, like, got, want)
			}
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, texts := range conditions {
		for _, text := range texts {
			f.Add(text, "abc")
		}
	}
	for _, c := range refusals {
		f.Add(c.text, "")
	}
	f.Fuzz(func(t *testing.T, text, property string) {
		s, err := Compile(text)
		if err != nil {
			e, ok := errors.AsType[*Error](err)
			if !ok || e.Column < 1 || e.Column > utf8.RuneCountInString(text)+1 {
				t.Fatalf("error without a place in the text: %v", err)
			}
			if len(e.Cause) > 500 || !utf8.ValidString(e.Cause) || strings.ContainsFunc(e.Cause, unicode.IsControl) {
				t.Fatalf("cause unfit to print: %q", e.Cause)
			}
			return
		}
		if s == nil || len(text) > MaxDepth/2 { // wrapping a longer one could pass a limit
			return
		}
		if s.String() != text {
			t.Fatalf("String = %q", s)
		}
		m := message{"s": property, "n": int64(len(property)), "t": true}
		negation := "NOT (" + strings.TrimPrefix(text, byteOrderMark) + ")"
		if plain, negated := evaluate(t, text, m), evaluate(t, negation, m); negated != notTable[place[plain]] {
			t.Fatalf("the selector is %v and its negation is %v", plain, negated)
		}
	})
}
