package name

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/testkit/seeded"
)

func TestCheck(t *testing.T) {
	for _, good := range []string{"cam-1", "Cam 1", "aa:bb:cc", "门口/相机", "<b>x</b>", strings.Repeat("n", MaxLen)} {
		if err := Check(good); err != nil {
			t.Errorf("Check(%q) = %v", good, err)
		}
	}
	for _, bad := range []string{"", " a", "a\r", "\ufeffa", "a*", "queue:a", "a/~1", "\xff", strings.Repeat("n", MaxLen+1)} {
		if err := Check(bad); !errors.Is(err, ErrInvalid) {
			t.Errorf("Check(%q) = %v, want ErrInvalid", bad, err)
		}
	}
}

func TestDerivedNamesAreDestinations(t *testing.T) {
	long := strings.Repeat(":", MaxLen)
	instance := Instance(long, 7)
	for _, dest := range []string{instance, Temporary(Queue, instance, 1<<63), Subscription(long, long)} {
		if err := CheckDestination(dest); err != nil {
			t.Errorf("CheckDestination(%q) = %v", dest, err)
		}
	}
	if Subscription("a:b", "c") == Subscription("a", "b:c") {
		t.Error("two owners share a subscription's queue")
	}
	if Owner(Temporary(Topic, instance, 1)) != instance || Owner(instance) != instance || Owner("queue:a/b") != "" {
		t.Error("a temporary topic belongs to its instance alone")
	}
}

func TestMatchAgreesWithRegexp(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab*]{0,6}`).Draw(t, "pattern")
		dest := rapid.StringMatching(`[ab]{0,8}`).Draw(t, "dest")
		want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(dest)
		if got := Match(pattern, dest); got != want {
			t.Fatalf("Match(%q, %q) = %v", pattern, dest, got)
		}
	})
}
