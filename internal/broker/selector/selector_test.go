package selector

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
)

type message map[string]any

func (m message) lookup(name string) any { return m[name] }

var sample = message{
	"t": true, "f": false, "n": int64(7), "z": int64(0), "d": 2.5, "s": "abc", "u": "b", "empty": "",
	"max": int64(math.MaxInt64), "min": int64(math.MinInt64), "nan": math.NaN(), "bytes": []byte("abc"),
	"速度": int64(80), "größe": int64(1), "$_€1": true, "नाम": "x", "ın": true, "plate": "粤B😀7", "offer": "5%_!",
	"JMSPriority": int64(4), "JMSDeliveryMode": "PERSISTENT",
}

// conditions lists selectors by their value on sample.
var conditions = map[truth][]string{
	yes: {
		// Logic and precedence.
		"TRUE", "t", "NOT f", "NOT NOT t", "t OR gone", "gone OR t", "t OR t AND f", "NOT t OR t", "NOT n = 8",
		"NOT gone IS NOT NULL", "(n > 1) = TRUE", "t <> f", "n between 1 aNd 7 oR fAlSe",
		// Literals.
		"n = 7L", "n = 07", "0x1f = 31", "0XFFl = 255", "017 = 15", "0b101 = 5", "1_000 = 1000", "00 = 0", "0x1e+1 = 31",
		"0xFFFFFFFF = 4294967295", "0xFFFFFFFFFFFFFFFFL = -1", "0x8000000000000000L = min",
		"min = -9223372036854775808", "min = - 9223372036854775808L", "max = 9223372036854775807",
		"n = 7.", "n = 7e0", "n = 70E-1", "n = .7e+1", "n = 7f", "n = 7D", "n = 07.0", "09.5 = 9.5", "09d = 9", "0x1.4p1 = d",
		"0.1f <> 0.1", "0.5f = 0.5", "4.9e-324 > 0", "0e9 = 0", "0x0p1 = 0", "0x.ap0 = 0.625", "n=7AND t",
		"'it''s' LIKE 'it_s'", "empty = ''", "'''' LIKE '_'", `'\' LIKE '_'`,
		// Arithmetic.
		"n / 2 = 3", "-n / 2 = -3", "n / 2.0 = 3.5", "n / 2 * 2.0 = 6", "n - 3 - 2 = 2", "1 + 2 * 3 = n", "(1 + 2) * 3 = 9",
		"n--1 = 8", "- -n = +n", "max + 1 = min", "-min = min", "min / -1 = min", "max - 1 <> max", "max - 1 = max + 0.0",
		"2147483647 + 1 > 0", "d / 0 > 1e308", "n / z > 1e308", "-n / z < -1e308", "-0.0 = 0", "nan <> nan",
		// Predicates.
		"n BETWEEN 7 AND 7", "d BETWEEN n - 5 AND 3", "n NOT BETWEEN 8 AND gone", "n NOT BETWEEN 9 AND 1",
		"s IN ('x', 'abc')", "s NOT IN ('ABC')", "empty IN ('')", "gone IS NULL", "f IS NOT NULL", "gone + 1 IS NULL", "bytes IS NULL",
		"s LIKE 'abc%'", "s LIKE '%%b%_'", "empty LIKE '%'", "plate LIKE '_B_7'", "plate LIKE '%😀_'", "n NOT LIKE '7'",
		"offer LIKE '5!%!_!!' ESCAPE '!'", "offer LIKE '5😀%%' ESCAPE '😀'", "offer LIKE '%!' ESCAPE '!'",
		"s LIKE 'abc' ESCAPE 'a'", "offer LIKE '5%%__!' ESCAPE '_'",
		// Names and white space.
		"速度 = 80", "größe = 1", "$_€1", "नाम = 'x'", "ın", "N IS NULL", "\uFEFF\tt\r\nAND\ft ",
		"JMSPriority = 4 AND JMSDeliveryMode = 'PERSISTENT'",
	},
	no: {
		"FALSE", "f AND gone", "gone AND f", "(t OR t) AND f", "NOT t AND f", "n", "s",
		"s = 7", "s <> 7", "n = '7'", "t = 1", "t <> 1", "1 = 'a'", "s > 1", "s < u", "s >= s", "t > f",
		"s BETWEEN 1 AND 3", "s NOT BETWEEN 1 AND 3", "n BETWEEN 8 AND gone", "n BETWEEN 9 AND 1",
		"z / z = 0", "z / z > 0", "nan = nan", "nan <= 1", "0.1 + 0.2 = 0.3", "empty IS NULL",
		"s IN ('a%')", "s LIKE 'b'", "s LIKE 'ab%bc'", "s LIKE '%____'", "s LIKE 'a.c'", "s LIKE 'ABC'", "s LIKE ''",
		"empty LIKE '_'", "n LIKE '7'", "s LIKE 'a!bc' ESCAPE '!'", "s LIKE 'a!%' ESCAPE '!'",
	},
	unknown: {
		"gone", "NOT gone", "t AND gone", "gone AND t", "f OR gone", "gone OR f", "gone AND gone", "gone OR gone",
		"gone = 1", "n = gone", "n <> gone", "gone = gone", "gone < 1", "gone + 1 = 1", "-gone < 0",
		"s + 1 = 1", "s + u = 'abcb'", "+s = s", "t * 1 = 1",
		"gone BETWEEN 1 AND 2", "n BETWEEN 1 AND gone", "gone NOT BETWEEN 1 AND 2",
		"gone IN ('a')", "gone NOT IN ('a')", "n IN ('7')", "gone LIKE '%'", "gone NOT LIKE '%'",
	},
}

var refusals = []struct {
	text   string
	column int
	cause  string
}{
	{"a == 1", 3, "write ="},
	{"a != 1", 3, "write <>"},
	{"a => 1", 3, "write >="},
	{"a && b", 3, "write AND"},
	{"a || b", 3, "write OR"},
	{"!a", 1, "write NOT"},
	{`a = "x"`, 5, "single quotes"},
	{"a = ‘x’", 5, "single quotes"},
	{"a % 2 = 0", 3, "remainder"},
	{"a.b = 1", 2, "a name holds only"},
	{"a /* why */", 3, "comment"},
	{"a\u00a0= 1", 2, "plain space"},
	{"a\u200b = 1", 2, "U+200B"},
	{"a = 1;", 6, "remove it"},
	{"a = '\xff'", 6, "UTF-8"},
	{"速度 = '快' 或", 10, "AND or OR"},
	{"a = 1\nb = 2", 7, `unexpected "b"`},
	{"a =", 4, "ends too soon"},
	{"a = 1 AND ", 11, "ends too soon"},
	{"= 1 == 2", 1, "a name or a value"},
	{"(a = 1", 7, "closing )"},
	{"a = 1)", 6, "closes nothing"},
	{"()", 2, "a name or a value"},
	{"a = 'x", 5, "never ends"},
	{"a = 'x''", 5, "never ends"},
	{"a = 09", 5, "octal"},
	{"a = 0x", 5, "neither a number"},
	{"a = 1e", 5, "neither a number"},
	{"a = 1_", 5, "neither a number"},
	{"a = 1.5L", 5, "neither a number"},
	{"2fast = 1", 1, "neither a number"},
	{"a = 9223372036854775808", 5, "64-bit"},
	{"a = 9223372036854775808L", 5, "64-bit"},
	{"a = -9223372036854775809", 6, "64-bit"},
	{"a = 1 - 9223372036854775808", 9, "64-bit"},
	{"a = 0xFFFFFFFFFFFFFFFF", 5, "64-bit"},
	{"a = 1e309", 5, "out of range"},
	{"a = 1e-400", 5, "out of range"},
	{"a = 1e39f", 5, "out of range"},
	{"a = NULL", 5, "IS NULL"},
	{"a NOT NULL", 7, "IS NOT NULL"},
	{"a IS TRUE", 6, "compare values with ="},
	{"a = NOT b", 5, "parentheses"},
	{"escape = 'x'", 1, "ESCAPE is a reserved word"},
	{"upper(a) = 'X'", 1, "no functions"},
	{"1 < a < 9", 7, "BETWEEN"},
	{"a BETWEEN 1 OR 2", 13, "AND between the bounds"},
	{"a BETWEEN 'a' AND 'z'", 11, "only numbers have an order"},
	{"a < 'x'", 5, "only numbers have an order"},
	{"TRUE > a", 1, "only numbers have an order"},
	{"a + 'x' = 1", 5, "arithmetic"},
	{"-TRUE = 1", 2, "arithmetic"},
	{"a + 1", 1, "a number where a condition belongs"},
	{"a = 'x' OR 'y'", 12, "a string where a condition belongs"},
	{"NOT 1", 5, "a number where a condition belongs"},
	{"a IN ()", 7, "a string"},
	{"a IN ('x',)", 11, "a string"},
	{"a IN ('x' 'y')", 11, "a comma"},
	{"a IN (1, 2)", 7, "only strings"},
	{"a IN 'x'", 6, "parentheses"},
	{"'x' IN ('x')", 1, "IN tests a name"},
	{"1 LIKE '1'", 1, "LIKE tests a name"},
	{"a LIKE b", 8, "a pattern in single quotes"},
	{"a LIKE 'x' ESCAPE ''", 19, "exactly one"},
	{"a LIKE 'x' ESCAPE 'ab'", 19, "exactly one"},
}

func mustCompile(t testing.TB, text string) *Selector {
	t.Helper()
	s, err := Compile(text)
	if err != nil {
		t.Fatalf("Compile(%s): %v", quote(text), err)
	}
	return s
}

// evaluate finds a selector's three-valued result as a user could: by also trying its negation.
func evaluate(t testing.TB, text string, m message) truth {
	t.Helper()
	switch {
	case mustCompile(t, text).Match(m.lookup):
		return yes
	case mustCompile(t, "NOT ("+strings.TrimPrefix(text, byteOrderMark)+")").Match(m.lookup):
		return no
	}
	return unknown
}

func (t truth) String() string { return [...]string{"false", "unknown", "true"}[t-no] }

func TestConditions(t *testing.T) {
	for want, texts := range conditions {
		for _, text := range texts {
			if got := evaluate(t, text, sample); got != want {
				t.Errorf("%q is %v, want %v", text, got, want)
			}
		}
	}
}

func wantRefusal(t *testing.T, text string, column int, cause string) {
	t.Helper()
	s, err := Compile(text)
	e, ok := errors.AsType[*Error](err)
	if s != nil || !ok || e.Column != column || !strings.Contains(e.Cause, cause) {
		t.Errorf("Compile(%s): %v; want column %d and %q", quote(text), err, column, cause)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range refusals {
		wantRefusal(t, c.text, c.column, c.cause)
	}
}

func TestBlankMatchesEverything(t *testing.T) {
	for _, text := range []string{"", " \t\r\n\f", byteOrderMark} {
		if s := mustCompile(t, text); s != nil || !s.Match(nil) || s.String() != "" {
			t.Errorf("Compile(%q) = %#v, want the nil selector", text, s)
		}
	}
}

func TestLengthLimit(t *testing.T) {
	longest := "t" + strings.Repeat(" ", MaxLength-1)
	mustCompile(t, longest)
	wantRefusal(t, longest+" ", MaxLength+1, "limit")
}

func TestDepthLimit(t *testing.T) {
	for _, c := range []struct{ opener, core, closer string }{{"(", "t", ")"}, {"NOT ", "t", ""}, {"-", "n = 7", ""}} {
		nest := func(depth int) string {
			return strings.Repeat(c.opener, depth) + c.core + strings.Repeat(c.closer, depth)
		}
		if !mustCompile(t, nest(MaxDepth)).Match(sample.lookup) {
			t.Errorf("%q nested to the limit does not match", c.opener)
		}
		wantRefusal(t, nest(MaxDepth+1), MaxDepth*len(c.opener)+1, "limit")
		wantRefusal(t, nest(50_000), MaxDepth*len(c.opener)+1, "limit")
	}
}

func TestLongChainsDoNotNest(t *testing.T) {
	const count = 20_000
	var list strings.Builder
	for i := range count {
		fmt.Fprintf(&list, "'%d', ", i)
	}
	for _, text := range []string{
		strings.Repeat("(s='x') OR ", count) + "n = 7",
		strings.Repeat("NOT f AND ", count) + "t",
		strings.Repeat("n+", count) + fmt.Sprint("0 = ", 7*count),
		"s IN (" + list.String() + "'abc')",
	} {
		if !mustCompile(t, text).Match(sample.lookup) {
			t.Errorf("%s does not match", quote(text))
		}
	}
}

// A matcher that backtracks would not finish these in a lifetime.
func TestLikeDoesNotBacktrack(t *testing.T) {
	text := strings.Repeat("a", 100_000)
	for _, piece := range []string{"%a", "%_", "%a_a", "%%"} {
		s := mustCompile(t, "s LIKE '"+strings.Repeat(piece, 1000)+"%b'")
		if s.Match(message{"s": text}.lookup) || !s.Match(message{"s": text + "b"}.lookup) {
			t.Errorf("wrong result for repeated %q", piece)
		}
	}
}

const typical = "JMSPriority > 3 AND s IN ('abc', 'x') AND n * 1000 + d BETWEEN 1 AND 1e6 AND plate LIKE '%B_7%' AND gone IS NULL"

func TestMatchDoesNotAllocate(t *testing.T) {
	s := mustCompile(t, typical)
	if allocs := testing.AllocsPerRun(100, func() { s.Match(sample.lookup) }); allocs != 0 {
		t.Errorf("Match allocates %v times", allocs)
	}
}

func TestConcurrentMatch(t *testing.T) {
	s := mustCompile(t, "n / 2 * 2 = n AND s LIKE '%b_'")
	var wg sync.WaitGroup
	for n := range int64(8) {
		wg.Go(func() {
			for range 1000 {
				if got := s.Match(message{"n": n, "s": "abc"}.lookup); got != (n%2 == 0) {
					t.Errorf("Match = %v for n = %d", got, n)
					return
				}
			}
		})
	}
	wg.Wait()
}

func BenchmarkMatch(b *testing.B) {
	s := mustCompile(b, typical)
	b.ReportAllocs()
	for b.Loop() {
		if !s.Match(sample.lookup) {
			b.Fatal("no match")
		}
	}
}

func BenchmarkCompile(b *testing.B) {
	for name, text := range map[string]string{"typical": typical, "densest": strings.Repeat("1+", MaxLength/2-2) + "1=n"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				mustCompile(b, text)
			}
		})
	}
}
