package route

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxWildcards is the most wildcards that one pattern may have.
const MaxWildcards = 32

// ErrPattern is wrapped by every error of Compile.
var ErrPattern = errors.New("invalid pattern")

// A Pattern stands for a set of names. It is immutable, and safe for concurrent use.
//
// In a pattern's text, * stands for any run of characters, and nothing else is special:
//
//	topic:fleet/*/gps
//
// [MQTT] and [ActiveMQ] give the text for a pattern in the syntax of those brokers. The text of
// every pattern holds a *, which no name does, so both can be passed in the same string.
type Pattern struct {
	text string
	// A name matches if it matches one of the alternatives. No name matches two of them.
	alternatives [][]step
}

// A step matches one part of a name: its literal text or, if that is empty, whatever its wildcard stands for.
type step struct {
	literal  string
	wildcard wildcard
}

// A wildcard stands for a run of bytes, which may be empty.
type wildcard uint8

const (
	anyRun     wildcard = iota
	slashLevel          // a run without a slash
	dotLevel            // a run without a dot
	wildcards           // the number of kinds
)

// covers reports whether the wildcard's run may hold b.
func (w wildcard) covers(b byte) bool {
	return (w != slashLevel || b != '/') && (w != dotLevel || b != '.')
}

// A levelSyntax is another broker's way to write patterns, in which each wildcard is a whole level of the name.
type levelSyntax struct {
	marker    string // precedes the filter in a pattern's text
	separator string
	level     wildcard
	one, rest string // the wildcards for one level, and for all remaining levels
	reserved  string // the characters that may not be a part of a level
}

var (
	mqtt     = levelSyntax{marker: "**mqtt:", separator: "/", level: slashLevel, one: "+", rest: "#", reserved: "+#*"}
	activeMQ = levelSyntax{marker: "**activemq:", separator: ".", level: dotLevel, one: "*", rest: ">", reserved: "*"}
)

// MQTT returns the text for the names that start with prefix, and whose rest matches an MQTT topic filter.
// There, + stands for one level between slashes, and a last level of # for any number of levels, or none.
// If the filter has no wildcard, the result is a plain name.
func MQTT(prefix, filter string) string {
	if !strings.ContainsAny(filter, mqtt.reserved) {
		return prefix + filter
	}
	return prefix + mqtt.marker + filter
}

// ActiveMQ is like MQTT, for ActiveMQ's wildcards: * stands for one level between dots, and a last
// level of > for any number of levels, or none.
func ActiveMQ(prefix, filter string) string {
	if !strings.Contains(filter, activeMQ.one) && !strings.HasSuffix("."+filter, "."+activeMQ.rest) {
		return prefix + filter
	}
	return prefix + activeMQ.marker + filter
}

// Compile parses the text of a pattern. A text without a wildcard matches only itself.
func Compile(text string) (*Pattern, error) {
	p := &Pattern{text: text}
	var err error
	if syntax, prefix, filter := splitSyntax(text); syntax != nil {
		p.alternatives, err = syntax.parse(prefix, filter)
	} else {
		p.alternatives = [][]step{parseStars(text)}
	}
	if err != nil {
		return nil, err
	}
	if count := p.Wildcards(); count > MaxWildcards {
		return nil, fmt.Errorf("%w: it has %d wildcards, limit %d; use fewer", ErrPattern, count, MaxWildcards)
	}
	return p, nil
}

// Wildcards returns how many wildcards the pattern has. The time that a match can take grows with that.
func (p *Pattern) Wildcards() (count int) {
	for _, s := range p.alternatives[0] {
		if s.literal == "" {
			count++
		}
	}
	return count
}

// splitSyntax takes apart a text that MQTT or ActiveMQ has made. For any other text, the syntax is nil.
func splitSyntax(text string) (_ *levelSyntax, prefix, filter string) {
	star := max(strings.IndexByte(text, '*'), 0)
	for _, syntax := range []*levelSyntax{&mqtt, &activeMQ} {
		if filter, found := strings.CutPrefix(text[star:], syntax.marker); found {
			return syntax, text[:star], filter
		}
	}
	return nil, "", ""
}

func parseStars(text string) (steps []step) {
	for i, literal := range strings.Split(text, "*") {
		followsStar := len(steps) > 0 && steps[len(steps)-1].literal == ""
		if i > 0 && !followsStar {
			steps = append(steps, step{wildcard: anyRun})
		}
		steps = appendLiteral(steps, literal)
	}
	return steps
}

// parse returns the alternatives of a filter, the longest first.
func (s *levelSyntax) parse(prefix, filter string) ([][]step, error) {
	steps := appendLiteral(nil, prefix)
	levels := strings.Split(filter, s.separator)
	for i, level := range levels {
		parent := slices.Clone(steps)
		if i > 0 {
			steps = appendLiteral(steps, s.separator)
		}
		switch last := i == len(levels)-1; {
		case level == s.rest && last && i > 0:
			return [][]step{append(steps, step{wildcard: anyRun}), parent}, nil
		case level == s.rest && last:
			steps = append(steps, step{wildcard: anyRun})
		case level == s.one:
			steps = append(steps, step{wildcard: s.level})
		case strings.ContainsAny(level, s.reserved):
			return nil, fmt.Errorf("%w: the level %.40q; write %s as a whole level between %q, and %s as the last level",
				ErrPattern, level, s.one, s.separator, s.rest)
		default:
			steps = appendLiteral(steps, level)
		}
	}
	return [][]step{steps}, nil
}

// appendLiteral adds text to the steps, so that no two literals follow each other.
func appendLiteral(steps []step, text string) []step {
	last := len(steps) - 1
	switch {
	case text == "":
	case last >= 0 && steps[last].literal != "":
		steps[last].literal += text
	default:
		steps = append(steps, step{literal: text})
	}
	return steps
}

// String returns the text that was compiled.
func (p *Pattern) String() string { return p.text }

// Prefix returns the text before the first wildcard. Every name that matches starts with it.
func (p *Pattern) Prefix() string {
	shortest := p.alternatives[len(p.alternatives)-1]
	if len(shortest) == 0 {
		return ""
	}
	return shortest[0].literal
}

// Match reports whether the pattern covers all of name. To match a name against many patterns, use an [Index].
func (p *Pattern) Match(name string) bool {
	var buffer [offsetBuffer]int32
	for _, steps := range p.alternatives {
		at := append(buffer[:0], 0)
		for i := 0; i < len(steps) && len(at) > 0; i++ {
			at = steps[i].advance(name, at)
		}
		if reachesEnd(name, at) {
			return true
		}
	}
	return false
}

// offsetBuffer is how many offsets a match has room for before it allocates.
const offsetBuffer = 256

// advance is the matcher. It is given the rising offsets in name at which the step may start, and returns
// those at which the step may end. Carrying all of them along takes the place of backtracking, so
// the time is linear in the name and in the pattern. The result uses the spare capacity of starts.
func (s step) advance(name string, starts []int32) (ends []int32) {
	ends = starts[len(starts):]
	for _, start := range starts {
		if s.literal != "" {
			if strings.HasPrefix(name[start:], s.literal) {
				ends = append(ends, start+int32(len(s.literal)))
			}
			continue
		}
		if len(ends) > 0 && start <= ends[len(ends)-1] {
			continue // The run from an earlier start has covered this one.
		}
		ends = append(ends, start)
		for end := start; int(end) < len(name) && s.wildcard.covers(name[end]); end++ {
			ends = append(ends, end+1)
		}
	}
	return ends
}

func reachesEnd(name string, offsets []int32) bool {
	return len(offsets) > 0 && int(offsets[len(offsets)-1]) == len(name)
}

// Overlaps reports whether some name matches both patterns.
func (p *Pattern) Overlaps(other *Pattern) bool {
	for _, a := range p.alternatives {
		for _, b := range other.alternatives {
			if overlap(byteSteps(a), byteSteps(b)) {
				return true
			}
		}
	}
	return false
}

// byteSteps returns the steps with each literal cut into single bytes.
func byteSteps(steps []step) (cut []step) {
	for _, s := range steps {
		if s.literal == "" {
			cut = append(cut, s)
		}
		for i := range len(s.literal) {
			cut = append(cut, step{literal: s.literal[i : i+1]})
		}
	}
	return cut
}

// overlap fills a table, row by row. Its cell (i, j) says whether one text can take a to its step i, and b to its step j.
func overlap(a, b []step) bool {
	a = append(a, step{literal: "\x00"}) // Both patterns end in the same byte, which no name holds.
	b = append(b, step{literal: "\x00"})
	row, next := make([]bool, len(b)+1), make([]bool, len(b)+1)
	row[0] = true
	for _, x := range a {
		for j, y := range b {
			switch {
			case !row[j]:
			case x.literal != "" && y.literal != "":
				next[j+1] = next[j+1] || x.literal == y.literal
			default: // A wildcard may end here, or take the other side's byte.
				next[j] = next[j] || x.literal == "" || y.wildcard.covers(x.literal[0])
				row[j+1] = row[j+1] || y.literal == "" || x.wildcard.covers(y.literal[0])
			}
		}
		row, next = next, row
		clear(next)
	}
	return row[len(b)]
}
