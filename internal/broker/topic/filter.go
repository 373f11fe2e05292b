// Package topic decides which subscriptions a topic's message is for. The broker uses it for its
// subscribers, and the queues for their durable subscriptions, so both follow the same rules.
package topic

import (
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/route"
)

// A Filter is the topics of one subscription. It is immutable.
//
// A pattern in it leaves out three kinds of topic: those that its subscriber has no grant for, the
// temporary ones and, if it starts with a wildcard, the servers' own. A topic that is named
// outright has been checked against the grants by whoever made the Filter.
type Filter struct {
	topics []string // sorted, and each once
	*patternSet
}

// A patternSet is the part of a Filter that only its patterns need. Most filters have none, and share noPatterns.
type patternSet struct {
	patterns  []*route.Pattern
	grants    []string
	wildcards int // in all the patterns
}

// noPatterns is shared, and must never change.
var noPatterns = new(patternSet)

// NewFilter returns the Filter of some topics and patterns. The grants are those of a token, where none means all.
func NewFilter(topics, grants []string) (*Filter, error) {
	f := &Filter{topics: slices.Compact(slices.Sorted(slices.Values(topics))), patternSet: noPatterns}
	for _, text := range f.topics {
		if err := name.CheckTopics(text); err != nil {
			return nil, err
		}
		if !name.IsPattern(text) {
			continue
		}
		p, err := route.Compile(text)
		if err != nil {
			return nil, err
		}
		if f.patternSet == noPatterns {
			f.patternSet = &patternSet{grants: grants}
		}
		f.patterns = append(f.patterns, p)
		f.wildcards += p.Wildcards()
	}
	return f, nil
}

// Topics returns the topics and the patterns, which the caller must not change.
func (f *Filter) Topics() []string { return f.topics }

// Grants returns the grants that limit the patterns. It is empty if there is no such limit, or no pattern.
func (f *Filter) Grants() []string { return f.grants }

// IsSingle reports whether the Filter is one topic, named outright.
func (f *Filter) IsSingle() bool { return len(f.topics) == 1 && len(f.patterns) == 0 }

// Patterns returns how many of its topics are patterns.
func (f *Filter) Patterns() int64 { return int64(len(f.patterns)) }

// Wildcards returns how many wildcards its patterns have together.
func (f *Filter) Wildcards() int { return f.wildcards }

// Weight returns what the Filter counts for in limits and quotas: one for each topic, and for each wildcard.
// So patterns that match nothing cannot cost a publisher more than as many subscriptions that match.
func (f *Filter) Weight() int { return len(f.topics) - len(f.patterns) + f.wildcards }

// String lists the topics and the patterns.
func (f *Filter) String() string { return strings.Join(f.topics, ", ") }

// Granted reports whether the grants cover a topic.
func (f *Filter) Granted(topic string) bool { return name.Granted(f.grants, topic) }

// Match reports whether the subscription takes a topic's messages.
func (f *Filter) Match(topic string) bool {
	if _, named := slices.BinarySearch(f.topics, topic); named {
		return true
	}
	return f.Granted(topic) && slices.ContainsFunc(f.patterns, func(p *route.Pattern) bool { return p.Match(topic) && reaches(p, topic) })
}

// scopesOf returns the prefixes of the grants that narrow one of the Filter's patterns, of which none starts with
// another. If the pattern's own prefix is as narrow as some grant's, the result is only the empty prefix.
func (f *Filter) scopesOf(p *route.Pattern) (scopes []string) {
	for _, grant := range f.grants {
		prefix, _, _ := strings.Cut(grant, "*")
		if strings.HasPrefix(p.Prefix(), prefix) {
			return []string{""}
		}
		if strings.HasPrefix(prefix, p.Prefix()) {
			scopes = append(scopes, prefix)
		}
	}
	if len(scopes) == 0 {
		return []string{""}
	}
	slices.Sort(scopes)
	widest := scopes[:1]
	for _, prefix := range scopes[1:] {
		if !strings.HasPrefix(prefix, widest[len(widest)-1]) {
			widest = append(widest, prefix)
		}
	}
	return widest
}

// reaches reports whether a pattern that matches a topic is allowed to stand for it, whatever the grants.
func reaches(p *route.Pattern, topic string) bool {
	if _, isFrames := name.TrackerOfFrames(topic); isFrames { // They may hold secrets, so each needs its own check of the grants.
		return false
	}
	if name.BelongsToServers(topic) && p.Prefix() == name.TopicPrefix { // The pattern starts with a wildcard.
		return false
	}
	return !name.IsTemporary(topic) && (!strings.HasPrefix(p.String(), mqttPattern) || reachesInMQTT(p, topic))
}

// Ungranted returns one of the patterns that match no topic within the grants, or "" if each can match some.
func (f *Filter) Ungranted() string {
	for _, p := range f.patterns {
		overlaps := func(grant string) bool {
			granted, err := route.Compile(grant)
			return err != nil || granted.Overlaps(p) // A grant may have more wildcards than a pattern can.
		}
		if len(f.grants) > 0 && !slices.ContainsFunc(f.grants, overlaps) {
			return p.String()
		}
	}
	return ""
}

// A Range is a run of topics in the order of their names: the one named Start or, with Prefix, all that start with it.
type Range struct {
	Start  string
	Prefix bool
}

// Contains reports whether a topic is in the Range.
func (r Range) Contains(topic string) bool {
	return topic == r.Start || r.Prefix && strings.HasPrefix(topic, r.Start)
}

// Ranges returns where, in a sorted list of topics, those that match can be. The ranges are in order, and do not overlap.
func (f *Filter) Ranges() (ranges []Range) {
	var all []Range
	for _, p := range f.patterns {
		all = append(all, Range{Start: p.Prefix(), Prefix: true})
	}
	for _, text := range f.topics {
		if !name.IsPattern(text) {
			all = append(all, Range{Start: text})
		}
	}
	slices.SortStableFunc(all, func(a, b Range) int { return strings.Compare(a.Start, b.Start) })
	for _, r := range all {
		if len(ranges) == 0 || !ranges[len(ranges)-1].Contains(r.Start) {
			ranges = append(ranges, r)
		}
	}
	return ranges
}
