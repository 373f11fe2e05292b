package name

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzNamesAndPatterns(f *testing.F) {
	f.Add("door/7", "a:b", "door/*")
	f.Add("queue", "~%3A", "*u*u*")
	f.Add("a/", "queue:a/~1/2", "queue:*/*")
	f.Fuzz(func(t *testing.T, who, other, pattern string) {
		if utf8.ValidString(pattern) && utf8.ValidString(other) && len(pattern) < 200 {
			plain := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(strings.ReplaceAll(pattern, "*", "\x00*")), "\x00\\*", ".*") + `$`)
			if got := Match(pattern, other); got != plain.MatchString(other) {
				t.Errorf("Match(%q, %q) = %v", pattern, other, got)
			}
		}
		if Check(who) != nil {
			return
		}
		instance := Instance(who, 7)
		if KindOf(instance) != Agent || Base(instance) != who || IsTemporary(who) || CheckDestination(who) != nil || CheckPattern(who) != nil {
			t.Errorf("the name %q and its instance %q are taken for something else", who, instance)
		}
		for _, dest := range []string{instance, Temporary(Queue, instance, 1), Temporary(Topic, instance, 1)} {
			if err := CheckDestination(dest); err != nil || Owner(dest) != instance {
				t.Errorf("%q belongs to %q: %v", dest, Owner(dest), err)
			}
		}
		if Check(other) == nil {
			dest := Subscription(who, other)
			if err := CheckDestination(dest); err != nil || IsTemporary(dest) || dest[:strings.LastIndexByte(dest, ':')] != durablePrefix+who {
				t.Errorf("the subscription %q of %q is %q: %v", other, who, dest, err)
			}
		}
	})
}
