package console

import (
	"encoding/base64"
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
)

// A ticket signs in once, however it is spelt, and nothing else does.
func FuzzTicket(f *testing.F) {
	key, now := token.NewKey(), time.Now()
	link := Link(key, "", now)
	good := link[len("/#ticket="):]
	f.Add(uint8(0), uint8(0), "")
	f.Add(uint8(42), uint8(1), "A\r\n")
	f.Add(uint8(0), uint8(255), base64.RawURLEncoding.EncodeToString(make([]byte, ticketSize)))
	f.Fuzz(func(t *testing.T, at, cut uint8, inserted string) {
		from := min(int(at), len(good))
		edited := string(slices.Replace([]byte(good), from, min(from+int(cut), len(good)), []byte(inserted)...))
		checker := &ticketChecker{key: key, since: now, used: make(map[string]time.Time)}
		_, first := checker.redeem(now, edited)
		if _, second := checker.redeem(now, good); (first == nil) == (second == nil) {
			t.Errorf("%q: %v, and then the ticket itself: %v", edited, first, second)
		}
	})
}
